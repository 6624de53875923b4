/* The shuffle under `lanes`: each lane takes a stretch of the shuffled runs, and mixes it in windows of its
 * own. So no window reaches into another lane. */
#include "fs/order/lanes.h"
#include "fs/order/runs.h"

/* More runs in a window mix better, and cost little while each is still one large read. */
#define MOST_RUNS_IN_WINDOW 256
#define AMPLE_RUN_BYTES (4 << 20)

/* Where two lanes meet in a shard, both fetch the page there, under `unroll` the record, and through a mount
 * of a store several megabytes. So runs are dealt in *bundles* of neighbours, which a lane takes apart again.
 */
#define AMPLE_BUNDLE_BYTES (128 << 20)
#define AMPLE_BUNDLE_EPISODES 16
#define FEWEST_BUNDLES_IN_LANE 32

/* Reading into the next epoch may add this part to an epoch's reads. */
#define AHEAD_DIVISOR 16

static void init(struct order *order)
{
    order->window_items = order->dataset->spec->shuffle_window;
}

/* A lane's runs in one epoch. */
struct lane_runs {
    struct runs bundles;
    uint64_t length;
    uint64_t first;           /* the first run that is all in the lane */
    struct permutation apart; /* of those that are; none if each bundle is one run */
};

/* A lane that is shorter than a window still has as many runs. Steps keep long runs, since each run reads all
 * of the records that it cuts. */
static uint64_t run_length(const struct order *order, uint64_t lane_items, uint64_t record_bytes)
{
    uint64_t window = min_u64(order->window_items, lane_items);
    uint64_t longest = divide_up(window, RUNS_IN_WINDOW), shortest = divide_up(window, MOST_RUNS_IN_WINDOW);
    if (order->dataset->plan->unrolled)
        return longest;
    return min_u64(max_u64(divide_up(AMPLE_RUN_BYTES, record_bytes), shortest), longest);
}

static uint64_t ample_bundle_items(const struct order *order, uint64_t record_bytes)
{
    uint64_t records = divide_up(AMPLE_BUNDLE_BYTES, record_bytes);
    if (!order->dataset->plan->unrolled)
        return records;
    return max_u64(records, AMPLE_BUNDLE_EPISODES) * divide_up(order->items, order->dataset->kept);
}

static void find_runs(struct lane_runs *runs, const struct order *order, uint64_t epoch, struct lane lane)
{
    uint64_t lane_items = divide_up(order->items, order_lanes(order));
    uint64_t record_bytes = order->dataset->bytes / order->dataset->all_records;
    uint64_t length = run_length(order, lane_items, record_bytes);
    uint64_t bundled = min_u64(divide_up(ample_bundle_items(order, record_bytes), length),
                               lane_items / FEWEST_BUNDLES_IN_LANE / length);
    runs_init(&runs->bundles, order, epoch, max_u64(bundled, 1) * length);
    runs->length = length;
    runs->first = divide_up(lane.first, length);
    runs->apart.size = bundled > 1 ? saturating_difference(lane.end / length, runs->first) : 0;
    if (runs->apart.size > 0)
        permutation_init(&runs->apart, runs->apart.size,
                         random_derive(epoch_key(order, epoch, PURPOSE_LANE), lane.number));
}

/* Replaces places among a lane's shuffled runs by places among the bundles. */
static void find_in_bundles(const struct lane_runs *runs, uint64_t *places, size_t count)
{
    uint64_t length = runs->length, size = runs->apart.size, moved[64];
    for (size_t some; size > 0 && count > 0; places += some, count -= some) {
        some = min_u64(count, COUNT_OF(moved));
        for (size_t i = 0; i < some; i++)
            moved[i] = min_u64(places[i] / length - runs->first, size - 1);
        permutation_apply(&runs->apart, moved, some);
        for (size_t i = 0; i < some; i++) {
            bool is_whole = places[i] / length - runs->first < size; /* one before the first wraps around */
            places[i] = is_whole ? (runs->first + moved[i]) * length + places[i] % length : places[i];
        }
    }
}

/* A lane's windows are about equal, since a short last one would hold too few runs to mix. */
static uint64_t window_size(const struct order *order, struct lane lane)
{
    return divide_up(lane.end - lane.first, divide_up(lane.end - lane.first, order->window_items));
}

/* Mixes neighbouring places of a lane. */
static void mix_windows(const struct order *order, struct lane lane, struct places places, uint64_t *mixed)
{
    uint64_t size = window_size(order, lane);
    uint64_t key = random_derive(epoch_key(order, places.epoch, PURPOSE_WINDOW), lane.number);
    for (size_t taken; places.count > 0; mixed += taken, places.first += taken, places.count -= taken) {
        uint64_t window = (places.first - lane.first) / size, start = lane.first + window * size;
        struct permutation mix;
        permutation_init(&mix, min_u64(size, lane.end - start), random_derive(key, window));
        taken = min_u64(places.count, start + mix.size - places.first);
        for (size_t i = 0; i < taken; i++)
            mixed[i] -= start;
        permutation_apply(&mix, mixed, taken);
        for (size_t i = 0; i < taken; i++)
            mixed[i] += start;
    }
}

static struct places within(struct lane lane, struct places places)
{
    uint64_t first = max_u64(places.first, lane.first), end = min_u64(places.first + places.count, lane.end);
    return (struct places){places.epoch, first, saturating_difference(end, first)};
}

void lane_permute(const struct order *order, struct lane lane, struct places places, uint64_t *numbers)
{
    struct places inside = within(lane, places);
    struct lane_runs runs;
    plain_order.permute(order, places, numbers);
    if (inside.count > 0)
        mix_windows(order, lane, inside, numbers + (inside.first - places.first));
    find_runs(&runs, order, places.epoch, lane);
    find_in_bundles(&runs, numbers, places.count);
    runs_find_items(&runs.bundles, numbers, places.count);
}

/* For an order whose rows are its items. `pack` finds its lanes' items itself. */
static void permute(const struct order *order, struct places places, uint64_t *numbers)
{
    for (struct places some; places.count > 0; places.first += some.count, places.count -= some.count) {
        struct lane lane = lane_at(order, places.first);
        some = within(lane, places);
        lane_permute(order, lane, some, numbers);
        numbers += some.count;
    }
}

static void visit_runs(const struct listed_span *span, uint64_t first, uint64_t end,
                       const struct window_visitor *visitor)
{
    struct lane_runs runs;
    find_runs(&runs, span->order, span->items.epoch, span->lane);
    for (uint64_t count; first < end; first += count) {
        uint64_t place = first;
        count = min_u64(end - first, runs.length - first % runs.length);
        find_in_bundles(&runs, &place, 1);
        uint64_t start = place - place % runs.bundles.length;
        if (visitor->wants_bundles)
            runs_visit(&runs.bundles, max_u64(start, span->lane.first),
                       min_u64(start + runs.bundles.length, span->lane.end), visitor);
        else
            runs_visit(&runs.bundles, place, place + count, visitor);
    }
}

/* A lane's last window has no next: the reader's lane in the next epoch is not known here. */
static void visit_windows(const struct listed_span *span, const struct window_visitor *visitor)
{
    struct lane lane = span->lane;
    struct places items = within(lane, span->items);
    if (items.count == 0)
        return;
    uint64_t size = window_size(span->order, lane), first = items.first - lane.first;
    uint64_t end = min_u64((first + items.count - 1) / size + 2, divide_up(lane.end - lane.first, size));
    for (uint64_t window = first / size; window < end; window++) {
        uint64_t start = lane.first + window * size;
        if (visitor->enter(visitor->state, items.epoch, window))
            visit_runs(span, start, min_u64(start + size, lane.end), visitor);
    }
}

/* The rows of which a lane's first batch starts the reading: two windows of each shuffle. */
static uint64_t rows_read_at_once(const struct order *order)
{
    uint64_t rows = 0;
    for (size_t i = 0; order->sources && i < order->dataset->spec->mix.count; i++)
        rows += rows_read_at_once(&order->sources[i]);
    if (order->window_items) {
        uint64_t items = min_u64(order->window_items, order->items) * max_u64(order->dataset->spec->echo, 1);
        rows = min_u64((unsigned __int128)2 * items * order->all_rows / order->items, MAX_EPOCH_ROWS);
    }
    return rows;
}

uint64_t order_batches_ahead(const struct order *order)
{
    uint64_t lanes = order_lanes(order);
    if (lanes == 1 || order->batches == 0)
        return order->batches;
    uint64_t rows = saturating_difference(order->rows / lanes / AHEAD_DIVISOR, rows_read_at_once(order));
    return rows / order->batch_size * lanes;
}

const struct order_type laned_order = {.is_random = true,
                                       .init = init,
                                       .list = order_list_shuffled,
                                       .permute = permute,
                                       .visit_windows = visit_windows};
