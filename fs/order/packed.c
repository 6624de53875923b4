/* `pack`: the shuffled records' values are joined end to end and cut into rows of one length. */
#include <inttypes.h>

#include "fs/order/lanes.h"
#include "fs/order/tables.h"

/* An epoch's table has the total length so far at every so many records, its milestones. A mixture asks a
 * small source for few rows at a time, so there they lie closer. */
#define MILESTONE_RECORDS 128
#define CLOSE_MILESTONE_RECORDS 4
#define NEAR_MILESTONES 12
#define SMALL_SOURCE_RECORDS (1 << 20)

#define TASK_RECORDS (1 << 17) /* a few milliseconds' work; a smaller table is made when it is needed */

static uint64_t row_length(const struct order *order)
{
    return order->dataset->plan->lanes->length;
}

static uint64_t spacing(const struct order *order)
{
    return order->is_source && order->items <= SMALL_SOURCE_RECORDS ? CLOSE_MILESTONE_RECORDS
                                                                    : MILESTONE_RECORDS;
}

static void init(struct order *order)
{
    order->all_rows = order->dataset->total_length / row_length(order);
}

static int explain_no_rows(const struct order *order, struct text *cause)
{
    text_printf(cause, "its records have %" PRIu64 " values in all, and a row of `pack` takes %" PRIu64,
                order->dataset->total_length, row_length(order));
    return order->dataset->spec->pack.line;
}

/* Under `lanes`, the record in which a lane's first row begins. It ends the lane before, so it keeps its
 * place among the shuffled runs, and only the records between two seams are mixed. An epoch's table has the
 * seams after its milestones. */
struct seam {
    uint64_t item, total; /* its place, and the length of all before it */
};

/* The last is the epoch's end. */
static size_t seam_count(const struct order *order)
{
    return order_lanes(order) > 1 ? order_lanes(order) + 1 : 0;
}

static size_t milestone_count(const struct order *order)
{
    return divide_up(order->items, spacing(order));
}

static struct lane lane_between(const struct seam *seams, uint64_t number)
{
    return (struct lane){number, seams[number].item + 1, seams[number + 1].item};
}

/* For places that may lie in several lanes. */
static void permute_lanes(const struct order *order, const struct seam *seams, struct places places,
                          uint64_t *numbers)
{
    for (struct places some; places.count > 0; places.first += some.count, places.count -= some.count) {
        struct lane lane =
            lane_between(seams, last_not_above(seams, sizeof *seams, order_lanes(order), places.first));
        some = (struct places){places.epoch, places.first, min_u64(places.count, lane.end - places.first)};
        lane_permute(order, lane, some, numbers);
        numbers += some.count;
    }
}

/* How an epoch's records are ordered. Under `lanes` that takes the `seams`, or one `lane` between them;
 * with neither, the runs are not mixed. */
struct course {
    uint64_t epoch;
    const struct seam *seams;
    struct lane lane;
};

struct stretch {
    struct kept_record records[MILESTONE_RECORDS];
    uint32_t lengths[MILESTONE_RECORDS];
    size_t count;
};

/* As many of the epoch's records as fit, from `first` on and before `end`. */
static void list_stretch(const struct order *order, const struct course *course, uint64_t first, uint64_t end,
                         struct stretch *stretch)
{
    uint64_t numbers[MILESTONE_RECORDS];
    stretch->count = min_u64(MILESTONE_RECORDS, end - first);
    struct places places = {course->epoch, first, stretch->count};
    if (order_lanes(order) == 1)
        order->shuffle->permute(order, places, numbers);
    else if (course->seams)
        permute_lanes(order, course->seams, places, numbers);
    else
        lane_permute(order, course->lane, places, numbers);
    for (size_t i = 0; i < stretch->count; i++)
        stretch->records[i] = dataset_kept_record(order->dataset, numbers[i]);
    for (size_t i = 0; i < stretch->count; i++)
        stretch->lengths[i] = kept_record_length(stretch->records[i], order->dataset->plan->lanes->tensor);
}

struct measuring {
    const struct order_recipe *recipe;
    struct course course;
    uint64_t *sums; /* from each milestone to the next */
};

static feedfs_status measure_some(void *state, size_t task, unsigned thread, struct progress *progress,
                                  feedfs_error *err)
{
    (void)thread, (void)progress;
    const struct measuring *measuring = state;
    const struct order_recipe *recipe = measuring->recipe;
    const struct order *order = recipe->order;
    uint64_t first = task * TASK_RECORDS, end = min_u64(first + TASK_RECORDS, order->items),
             apart = spacing(order);
    struct stretch stretch;
    if (recipe->gives_up && *recipe->gives_up)
        return error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
    for (uint64_t *sum = measuring->sums + first / apart; first < end; first += stretch.count) {
        list_stretch(order, &measuring->course, first, end, &stretch);
        for (size_t i = 0; i < stretch.count; sum++) {
            *sum = 0;
            for (size_t stop = min_u64(i + apart, stretch.count); i < stop; i++)
                *sum += stretch.lengths[i];
        }
    }
    return FEEDFS_OK;
}

static bool find_milestones(const struct order_recipe *recipe, const struct seam *seams, uint64_t *totals)
{
    struct measuring measuring = {recipe, {.epoch = recipe->epoch, .seams = seams}, totals};
    struct parallel_work work = {measure_some, &measuring, divide_up(recipe->order->items, TASK_RECORDS),
                                 .threads = recipe->order->tables->threads};
    feedfs_error err;
    if (work.tasks == 1 || parallel_run(&work, &err) != FEEDFS_OK) { /* as when no thread could be started */
        for (size_t task = 0; task < work.tasks; task++) {
            if (measure_some(&measuring, task, 0, NULL, NULL) != FEEDFS_OK)
                return false;
        }
    }
    for (uint64_t milestone = 0, total = 0; milestone < milestone_count(recipe->order); milestone++) {
        uint64_t sum = totals[milestone];
        totals[milestone] = total;
        total += sum;
    }
    return true;
}

/* The seam at a place among the values, given the milestones of the unmixed runs. */
static struct seam find_seam(const struct order *order, uint64_t epoch, const uint64_t *totals,
                             uint64_t place)
{
    size_t milestone = last_not_above(totals, sizeof *totals, milestone_count(order), place);
    struct seam seam = {milestone * spacing(order), totals[milestone]};
    struct stretch stretch;
    list_stretch(order, &(struct course){.epoch = epoch}, seam.item,
                 min_u64(seam.item + spacing(order), order->items), &stretch);
    for (size_t i = 0; i + 1 < stretch.count && seam.total + stretch.lengths[i] <= place; i++, seam.item++)
        seam.total += stretch.lengths[i];
    return seam;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the recipe's */
static bool measure_epoch(const struct order_recipe *recipe, uint64_t *totals, uint64_t *spare)
{
    (void)spare;
    const struct order *order = recipe->order;
    uint64_t lanes = order_lanes(order);
    if (!find_milestones(recipe, NULL, totals))
        return false;
    if (lanes == 1)
        return true;
    struct seam *seams = (struct seam *)(totals + milestone_count(order));
    seams[0] = (struct seam){0, 0};
    for (uint64_t lane = 1; lane < lanes; lane++)
        seams[lane] = find_seam(order, recipe->epoch, totals, lane_start(order, lane) * row_length(order));
    seams[lanes] = (struct seam){order->items, order->dataset->total_length};
    return find_milestones(recipe, seams, totals);
}

static struct order_recipe milestones_recipe(const struct order *order, uint64_t epoch)
{
    return (struct order_recipe){.order = order,
                                 .epoch = order->shuffle->is_random ? epoch : 0,
                                 .count = milestone_count(order) +
                                          seam_count(order) * sizeof(struct seam) / sizeof(uint64_t),
                                 .moves_on = order->is_source,
                                 .fill = measure_epoch};
}

static void prepare_epoch(const struct order *order, uint64_t epoch)
{
    struct order_recipe recipe = milestones_recipe(order, epoch);
    if (order->items > TASK_RECORDS)
        order_tables_prepare(order->tables, &recipe);
}

static feedfs_status open_order(struct order *order, struct opening *opening, feedfs_error *err)
{
    (void)err;
    struct order_recipe recipe = milestones_recipe(order, 0);
    opening->table_room += order_recipe_room(&recipe, order->shuffle->is_random ? 1 : 0);
    opening->purpose = "packing";
    return FEEDFS_OK;
}

static void start(const struct order *order)
{
    prepare_epoch(order, 0);
}

/* Where a listing is along the epoch's values. */
struct cutter {
    uint64_t begin, end, place;
    uint64_t row;     /* where `begin` is among the listed rows */
    uint32_t segment; /* the id of the last piece in the row where it ends */
};

static void cut_stretch(const struct order *order, struct cutter *cutter, const struct stretch *stretch,
                        uint64_t key, struct record_list *list)
{
    uint64_t row = row_length(order);
    for (size_t i = 0; i < stretch->count; cutter->place += stretch->lengths[i++]) {
        uint64_t from = max_u64(cutter->place, cutter->begin);
        uint64_t to = min_u64(cutter->place + stretch->lengths[i], cutter->end);
        if (from >= to)
            continue;
        uint64_t column = (from - cutter->begin) % row;
        uint32_t segment = column == 0 ? 1 : cutter->segment + 1;
        cutter->segment = column + (to - from) > row ? 1 : segment;
        list->pieces[list->count] = (struct piece){cutter->row + (from - cutter->begin) / row,
                                                   column,
                                                   stretch->lengths[i],
                                                   from - cutter->place,
                                                   to - from,
                                                   segment,
                                                   0};
        list->draw_keys[list->count] = random_derive(key, kept_record_number(stretch->records[i]));
        list->records[list->count++] = stretch->records[i];
    }
}

/* Shuffled lengths add up evenly, so a guess is close, and touches little of a table that is not in the CPU's
 * cache. */
static uint64_t milestone_before(const struct order *order, const uint64_t *totals, size_t count,
                                 uint64_t place)
{
    uint64_t guess = (unsigned __int128)place * count / order->dataset->total_length;
    uint64_t low = saturating_difference(guess, NEAR_MILESTONES),
             end = min_u64(guess + NEAR_MILESTONES, count);
    if (totals[low] > place || (end < count && totals[end] <= place))
        low = 0, end = count;
    return low + last_not_above(totals + low, sizeof *totals, end - low, place);
}

/* Finds some places of records that hold the cutter's values, and moves it to the first. */
static struct places find_records(const struct order *order, const uint64_t *totals, uint64_t lane,
                                  struct course *course, struct cutter *cutter)
{
    size_t milestones = milestone_count(order);
    uint64_t first = milestone_before(order, totals, milestones, cutter->begin), last = first;
    while (last + 1 < milestones && totals[last + 1] < cutter->end)
        last++;
    struct seam start = {first * spacing(order), totals[first]};
    uint64_t end = min_u64((last + 1) * spacing(order), order->items);
    if (order_lanes(order) > 1) {
        const struct seam *seams = (const struct seam *)(totals + milestones);
        course->lane = lane_between(seams, lane);
        start = seams[lane].item > start.item ? seams[lane] : start;
        end = min_u64(end, course->lane.end + 1);
    }
    cutter->place = start.total;
    return (struct places){course->epoch, start.item, end - start.item};
}

static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    uint64_t row = row_length(order), key = epoch_key(order, rows.epoch, PURPOSE_STEPS);
    struct cutter cutter = {.begin = rows.first * row, .end = (rows.first + rows.count) * row};
    struct lane lane = lane_at(order, rows.first);
    struct course course = {.epoch = rows.epoch};
    struct order_recipe recipe = milestones_recipe(order, rows.epoch);
    const uint64_t *totals = order_tables_lock(order->tables, &recipe);
    if (!totals)
        return error_nomem(lister->err);
    struct places records = find_records(order, totals, lane.number, &course, &cutter);
    order_tables_unlock(order->tables);

    /* The next epoch's table is made from the middle of this one on. */
    uint64_t used_rows = (lane.end - lane.first) / max_u64(order->dataset->spec->echo, 1);
    if (order->shuffle->is_random && 2 * (rows.first - lane.first + rows.count) > used_rows)
        prepare_epoch(order, rows.epoch + 1);

    struct stretch stretch;
    cutter.row = lister_add_rows(lister, slots, rows.count);
    for (uint64_t next = records.first, end = next + records.count; next < end; next += stretch.count) {
        list_stretch(order, &course, next, end, &stretch);
        TRY(lister_reserve(lister, stretch.count));
        cut_stretch(order, &cutter, &stretch, key, &lister->list);
    }
    return lister_note_span(lister, order, records, course.lane);
}

const struct order_type packed_order = {
    .init = init, .open = open_order, .start = start, .list = list, .explain_no_rows = explain_no_rows};
