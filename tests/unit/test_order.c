/* The contract of fs/order/order.h, and the tables that orders share. */
#include "tests/unit/source_rig.h"

#include <semaphore.h>

#include "fs/engine/view.h"
#include "fs/order/lanes.h"
#include "fs/order/tables.h"

#define RECORDS 700
#define LONGEST 9
#define MOST_CELLS (RECORDS * LONGEST)

/* The orders in which an epoch has each value once. tests/python/test_rows.py has the others. */
static const struct example {
    const char *keys;
    const struct order_type *type, *shuffle;
} examples[] = {
    {"shuffle: false", &plain_order, &plain_order},
    {"shuffle: true", &shuffled_order, &shuffled_order},
    {"shuffle: {window: 100}", &windowed_order, &windowed_order},
    {"shuffle: {window: 5000}", &windowed_order, &windowed_order},
    {"bucket: {by: x, window: 4}", &bucketed_order, &plain_order},
    {"bucket: {by: x, window: 4}, shuffle: true", &bucketed_order, &shuffled_order},
    {"bucket: {by: x, window: 4}, shuffle: {window: 64}", &bucketed_order, &windowed_order},
    {"pack: {length: 7}", &packed_order, &plain_order},
    {"pack: {length: 2}, shuffle: true", &packed_order, &shuffled_order},
    {"pack: {length: 50}, shuffle: {window: 64}", &packed_order, &windowed_order},
    {"shuffle: {window: 50, lanes: 4}", &dealt_order, &laned_order},
    {"shuffle: {window: 35, lanes: 2}", &dealt_order, &laned_order},
    {"shuffle: {window: 5000, lanes: 99}", &dealt_order, &laned_order},
    {"bucket: {by: x, window: 4}, shuffle: {window: 64, lanes: 3}", &bucketed_order, &laned_order},
};

static unsigned length_of(uint64_t record)
{
    return 1 + random_mix(record) % LONGEST;
}

/* Each record is the Example {x: [1, 1, ...]}. */
static void write_shard(const struct rig *rig, const char *name, unsigned first, unsigned end)
{
    struct text file = {0};
    for (unsigned i = first; i < end; i++) {
        uint8_t frame[FRAME_BYTES + 13 + LONGEST], *payload = frame + FRAME_HEADER_BYTES, n = length_of(i);
        memcpy(payload, (uint8_t[]){10, n + 11, 10, n + 9, 10, 1, 'x', 18, n + 4, 26, n + 2, 10, n}, 13);
        memset(payload + 13, 1, n);
        frame_write_header(kernels_best(), frame, 13 + n);
        store_u32(payload + 13 + n, frame_checksum(kernels_best(), payload, 13 + n));
        text_append(&file, frame, FRAME_BYTES + 13 + n);
    }
    write_file(rig_path(rig, name), text_slice(&file));
    text_free(&file);
}

/* A whole row, or one value of a row that is made of pieces. */
struct cell {
    uint64_t record, value, draw_key;
};

struct epoch {
    struct cell cells[MOST_CELLS];
    size_t count;
};

/* Of a row that is made of pieces, or else 0. */
static uint64_t row_length(const struct order *order)
{
    return order->dataset->spec->pack.length;
}

static void add_list(struct epoch *epoch, const struct order *order, struct places rows,
                     const struct record_list *list)
{
    size_t start = epoch->count;
    assert_int_equal(list->pieces != NULL, row_length(order) > 0);
    for (size_t i = 0; i < list->count; i++) {
        uint64_t record = kept_record_number(list->records[i]);
        struct piece piece =
            list->pieces ? list->pieces[i] : (struct piece){i, 0, length_of(record), .take = 1};
        uint64_t row = list->pieces ? list->row_of[piece.row] : i;
        assert_int_equal(row * max_u64(row_length(order), 1) + piece.column, epoch->count - start);
        assert_int_equal(piece.length, length_of(record));
        assert_in_range(piece.take, 1, piece.length - piece.skip);
        for (uint64_t value = piece.skip; value < piece.skip + piece.take; value++)
            epoch->cells[epoch->count++] = (struct cell){record, value, list->draw_keys[i]};
    }
    assert_int_equal(epoch->count - start, rows.count * max_u64(row_length(order), 1));
}

static struct epoch *list_epoch(const struct order *order, uint64_t number)
{
    struct epoch *epoch = calloc(1, sizeof *epoch);
    struct arena memory = {0};
    uint64_t listed = 0;
    for (uint64_t batch = 0; batch < order->batches; batch++) {
        struct places rows = order_batch_rows(order, number, batch);
        struct record_list list = {0};
        assert_int_equal(rows.first, listed);
        assert_in_range(rows.count, 1, order->batch_size);
        assert_int_equal(order_list(order, rows, &memory, &list, NULL), FEEDFS_OK);
        add_list(epoch, order, rows, &list);
        listed += rows.count;
    }
    assert_int_equal(listed, order->rows);
    assert_int_equal(order_batch_rows(order, number, order->batches).count, 0);
    assert_int_equal(order_batch_rows(order, number, UINT64_MAX).count, 0);
    arena_free(&memory);
    return epoch;
}

/* Whether the shorter is the start of the longer. Frees both. */
static bool start_alike(struct epoch *a, struct epoch *b, bool with_draws)
{
    bool alike = true;
    for (size_t i = 0; i < min_u64(a->count, b->count); i++) {
        alike &= a->cells[i].record == b->cells[i].record && a->cells[i].value == b->cells[i].value;
        alike &= !with_draws || a->cells[i].draw_key == b->cells[i].draw_key;
    }
    free(a);
    free(b);
    return alike;
}

static const struct order *find_order(struct engine *engine, const char *name)
{
    struct view *view;
    assert_int_equal(engine_find_view(engine, name, DEFER_NOTHING, &view, NULL), FEEDFS_OK);
    return &view->order;
}

static void for_each_order(struct rig *rig, void (*check)(struct engine *engine))
{
    write_shard(rig, "a.tfrecord", 0, 300);
    write_shard(rig, "b.tfrecord", 300, RECORDS);
    for (size_t i = 0; i < 2 * COUNT_OF(examples); i++) {
        const struct example *example = &examples[i / 2];
        char spec[300];
        snprintf(spec, sizeof spec,
                 "{version: 1, batch_size: 12, tensors: {x: {shape: [-1]}}, views: {v: {%s, %s}}}",
                 example->keys,
                 i % 2 ? "last_batch: drop, filter: [{tensor: x, min_length: 2}]" : "last_batch: keep");
        struct engine_options options = {
            .source = rig->data, .spec_text = spec, .threads = 1, .cache_dir = rig->cache, .no_cache = true};
        struct engine *engine;
        if (engine_open(&engine, &options, &rig->err) != FEEDFS_OK)
            fail_msg("%s: %s", spec, rig->err.message);
        assert_ptr_equal(find_order(engine, "v")->type, example->type);
        assert_ptr_equal(find_order(engine, "v")->shuffle, example->shuffle);
        check(engine);
        engine_close(engine);
    }
}

static void check_nothing_comes_twice(struct engine *engine)
{
    const struct order *order = find_order(engine, "v");
    struct epoch *epoch = list_epoch(order, 3);
    uint64_t seen[RECORDS] = {0};
    for (const struct cell *cell = epoch->cells; cell < epoch->cells + epoch->count; cell++) {
        assert_int_equal(cell->value, seen[cell->record]++);
        assert_true(order->dataset->spec->filter_count == 0 || length_of(cell->record) >= 2);
    }
    assert_int_equal(order->all_rows, row_length(order) ? order->dataset->total_length / row_length(order)
                                                        : order->dataset->kept);
    assert_in_range(order->all_rows - order->rows, 0, order->batch_size - 1);
    free(epoch);
}

static void an_epoch_has_each_kept_value_once(void **state)
{
    for_each_order(*state, check_nothing_comes_twice);
}

static void check_what_it_depends_on(struct engine *engine)
{
    const struct order *order = find_order(engine, "v"), *resized = find_order(engine, "v@batch_size=5");
    struct epoch *first = list_epoch(order, 0);
    for (uint64_t epoch = 1; epoch < 12; epoch++) /* so that its tables are dropped */
        free(list_epoch(order, epoch));
    assert_true(start_alike(first, list_epoch(order, 0), true));
    assert_int_equal(start_alike(list_epoch(order, 1), list_epoch(resized, 1), true),
                     !order->type->depends_on_batch_size);
    bool is_fixed = !order->shuffle->is_random && !order->type->depends_on_batch_size;
    assert_int_equal(start_alike(list_epoch(order, 0), list_epoch(order, 1), false), is_fixed);
    assert_int_equal(start_alike(list_epoch(order, 0), list_epoch(find_order(engine, "v@seed=9"), 0), false),
                     is_fixed);
}

static void an_order_depends_on_only_what_it_says(void **state)
{
    for_each_order(*state, check_what_it_depends_on);
}

static void check_draw_keys(struct engine *engine)
{
    struct epoch *epoch = list_epoch(find_order(engine, "v@seed=9"), 4);
    uint64_t key = random_derive(random_derive(9, 4), PURPOSE_STEPS);
    for (const struct cell *cell = epoch->cells; cell < epoch->cells + epoch->count; cell++)
        assert_int_equal(cell->draw_key, random_derive(key, cell->record));
    free(epoch);
}

static void draws_follow_from_the_seed_the_epoch_and_the_record(void **state)
{
    for_each_order(*state, check_draw_keys);
}

static void check_permutation(struct engine *engine)
{
    const struct order *order = find_order(engine, "v");
    uint64_t all[RECORDS], one;
    bool seen[RECORDS] = {0};
    order->shuffle->permute(order, (struct places){2, 0, order->items}, all);
    for (uint64_t place = 0; place < order->items; place++) {
        order->shuffle->permute(order, (struct places){2, place, 1}, &one);
        assert_int_equal(one, all[place]);
        assert_true(one < order->items && !seen[one]);
        seen[one] = true;
    }
}

static void a_shuffle_is_one_permutation_however_it_is_asked_for(void **state)
{
    for_each_order(*state, check_permutation);
}

static bool enter_epoch_2(void *shown, uint64_t epoch, uint64_t window)
{
    (void)shown, (void)window;
    assert_in_range(epoch, 2, 3);
    return epoch == 2;
}

static void mark_run(void *shown, uint64_t first, uint64_t count)
{
    assert_in_range(count, 1, RECORDS - first);
    memset((bool *)shown + first, true, count);
}

/* A batch shows its own records, and only records of its lane. Under `bucket` its own may come later. */
static void check_lanes_windows(const struct order *order)
{
    uint64_t lanes = order_lanes(order), lane_of[RECORDS], numbers[RECORDS];
    order->shuffle->permute(order, (struct places){2, 0, order->items}, numbers);
    for (uint64_t place = 0; place < order->items; place++)
        lane_of[numbers[place]] = lane_at(order, place).number;
    for (uint64_t batch = 0; batch < order->batches; batch++) {
        bool shown[RECORDS] = {0};
        struct arena memory = {0};
        struct record_list list;
        assert_int_equal(order_list(order, order_batch_rows(order, 2, batch), &memory, &list, NULL),
                         FEEDFS_OK);
        order_visit_windows(list.spans, &(struct window_visitor){enter_epoch_2, mark_run, shown, false});
        for (size_t i = 0; i < list.count; i++) {
            uint64_t kept = list.records[i].part->kept_start + list.records[i].row;
            assert_int_equal(lane_of[kept], batch % lanes);
            assert_true(shown[kept] || order->type == &bucketed_order);
        }
        for (uint64_t kept = 0; kept < order->items; kept++)
            assert_true(!shown[kept] || lane_of[kept] == batch % lanes);
        arena_free(&memory);
    }
}

static void check_windows(struct engine *engine)
{
    const struct order *order = find_order(engine, "v");
    if (order_lanes(order) > 1) {
        check_lanes_windows(order);
        return;
    }
    uint64_t numbers[RECORDS], place_of[RECORDS];
    order->shuffle->permute(order, (struct places){2, 0, order->items}, numbers);
    for (uint64_t place = 0; place < order->items; place++)
        place_of[kept_record_number(dataset_kept_record(order->dataset, numbers[place]))] = place;
    for (uint64_t batch = 0; order->window_items > 0 && batch < order->batches; batch++) {
        bool shown[RECORDS] = {0};
        struct arena memory = {0};
        struct record_list list;
        struct places rows = order_batch_rows(order, 2, batch);
        assert_int_equal(order_list(order, rows, &memory, &list, NULL), FEEDFS_OK);
        order_visit_windows(list.spans, &(struct window_visitor){enter_epoch_2, mark_run, shown, false});
        if (row_length(order)) {
            rows.first = place_of[kept_record_number(list.records[0])];
            rows.count = list.count;
        }
        for (uint64_t place = rows.first;
             place < min_u64(rows.first + rows.count + order->window_items, order->items); place++)
            assert_true(shown[numbers[place]]);
        arena_free(&memory);
    }
}

static void windows_hold_the_records_of_a_batch_and_those_after_it(void **state)
{
    for_each_order(*state, check_windows);
}

static void note_longest(void *longest, uint64_t first, uint64_t count)
{
    (void)first;
    *(uint64_t *)longest = max_u64(*(uint64_t *)longest, count);
}

/* Only the counts of the records are needed, so they may be any. The runs' lengths are part of the format. */
static void lanes_of_a_huge_set_have_runs_that_suit_its_records(void **state)
{
    (void)state;
    static const struct {
        uint64_t record_bytes, run, bundle;
    } cases[] = {{100, 313, 1342457}, {13000, 313, 10329}, {110000, 39, 1248}, {1 << 20, 20, 140}};
    const struct spec_view spec = {.shuffle = true, .shuffle_window = 5000, .shuffle_lanes = 96};
    const struct plan plan = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t records = (UINT64_C(1) << 40) + 12345, longest = 0, bundle = 0, numbers[256];
        struct dataset dataset = {.spec = &spec,
                                  .plan = &plan,
                                  .kept = records,
                                  .all_records = records,
                                  .bytes = records * cases[i].record_bytes};
        struct order order;
        order_init(&order, &dataset, 256, 7);
        for (uint64_t batch = order.batches - 100; batch < order.batches; batch++) {
            struct places rows = order_batch_rows(&order, 2, batch), places = lanes_locate(&order, rows);
            struct listed_span span = {&order, places, lane_at(&order, places.first), NULL};
            assert_int_equal(places.count, rows.count);
            assert_int_equal(span.lane.number, batch % 96);
            assert_int_equal(places.first + places.count == span.lane.end, batch + 96 >= order.batches);
            order.shuffle->permute(&order, places, numbers);
            qsort(numbers, places.count, sizeof *numbers, compare_u64);
            for (size_t row = 1; row < places.count; row++)
                assert_in_range(numbers[row], numbers[row - 1] + 1, records - 1);
            order_visit_windows(&span,
                                &(struct window_visitor){enter_epoch_2, note_longest, &longest, false});
            order_visit_windows(&span, &(struct window_visitor){enter_epoch_2, note_longest, &bundle, true});
        }
        assert_int_equal(longest, cases[i].run);
        assert_int_equal(bundle, cases[i].bundle);
    }
}

static void check_emptiness(struct engine *engine)
{
    feedfs_error why;
    assert_false(order_is_empty(find_order(engine, "v"), &why));
    const struct order *large = find_order(engine, "v@batch_size=100000");
    bool drops = large->dataset->spec->last_batch == LAST_BATCH_DROP;
    assert_int_equal(order_is_empty(large, &why), drops);
    if (drops)
        expect_words(why.message, "`last_batch: drop` leaves those out");

    struct dataset tiny = *large->dataset;
    tiny.kept = tiny.total_length = 1;
    struct order order;
    order_init(&order, &tiny, 1, 0);
    assert_int_equal(order_is_empty(&order, &why), row_length(&order) > 0);
}

static void an_empty_order_says_why(void **state)
{
    for_each_order(*state, check_emptiness);
}

static void ranks_share_the_batches_as_last_batch_says(void **state)
{
    (void)state;
    for (uint64_t batches = 0; batches < 12; batches++) {
        for (uint64_t rank = 0; rank < 5; rank++) {
            uint64_t own = 0, rounds = 0;
            for (uint64_t batch = rank; batch < batches; batch += 5)
                own++;
            while (rounds * 5 < batches)
                rounds++;
            assert_int_equal(rank_steps(batches, LAST_BATCH_KEEP, rank, 5), own);
            assert_int_equal(rank_steps(batches, LAST_BATCH_PAD, rank, 5), rounds);
            assert_int_equal(rank_steps(batches, LAST_BATCH_DROP, rank, 5), rounds - (batches % 5 > 0));
        }
    }
}

static struct order_tables tables;
static const struct order owner;
static sem_t began, may_end;
static _Atomic unsigned fills;

/* The table of epoch 0 is not finished until the test says so. */
static bool fill_slowly(const struct order_recipe *recipe, uint64_t *numbers, uint64_t *spare)
{
    fills++;
    if (recipe->epoch == 0) {
        sem_post(&began);
        sem_wait(&may_end);
    }
    for (size_t i = 0; i < recipe->count; i++)
        numbers[i] = spare[i] = recipe->epoch + i;
    return true;
}

static bool gives_table(uint64_t epoch)
{
    struct order_recipe recipe = {&owner, epoch, .count = 1000, .needs_spare = true, .fill = fill_slowly};
    const uint64_t *numbers = order_tables_lock(&tables, &recipe);
    bool is_right = numbers[999] == epoch + 999;
    order_tables_unlock(&tables);
    return is_right && order_tables_bytes(&tables) <= tables.limit;
}

static void *ask_for_epoch_0(void *is_right)
{
    *(bool *)is_right = gives_table(0);
    return NULL;
}

static void a_table_is_made_once_and_holds_up_only_those_who_want_it(void **state)
{
    (void)state;
    order_tables_init(&tables, 1);
    tables.limit = 1 << 20;
    sem_init(&began, 0, 0);
    sem_init(&may_end, 0, 0);
    fills = 0;
    pthread_t threads[3];
    bool right[3];
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask_for_epoch_0, &right[i]), 0);
    sem_wait(&began);
    assert_true(gives_table(1));
    sem_post(&may_end);
    for (size_t i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        assert_true(right[i]);
    }
    assert_int_equal(fills, 2);
    order_tables_forget(&tables, &owner);
    assert_int_equal(order_tables_bytes(&tables), 0);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the recipe's */
static bool fill_until_given_up(const struct order_recipe *recipe, uint64_t *numbers, uint64_t *spare)
{
    (void)numbers, (void)spare;
    sem_post(&began);
    while (!*recipe->gives_up)
        sched_yield();
    return false;
}

static void a_table_is_made_ahead_and_given_up_with_its_order(void **state)
{
    (void)state;
    order_tables_init(&tables, 1);
    tables.limit = 1 << 20;
    sem_init(&began, 0, 0);
    sem_init(&may_end, 0, 1);
    fills = 0;
    struct order_recipe recipe = {&owner, 0, .count = 1000, .needs_spare = true, .fill = fill_slowly};
    order_tables_prepare(&tables, &recipe);
    sem_wait(&began);
    assert_true(gives_table(0));
    assert_int_equal(fills, 1);

    recipe.epoch = 1;
    recipe.fill = fill_until_given_up;
    order_tables_prepare(&tables, &recipe);
    sem_wait(&began);
    order_tables_forget(&tables, &owner);
    assert_int_equal(order_tables_bytes(&tables), 0);
    order_tables_close(&tables);
}

static void *ask_for_many(void *all_right)
{
    for (uint64_t i = 0; i < 2000; i++)
        *(bool *)all_right &= gives_table(1 + random_mix(i + (uintptr_t)all_right % 4) % 6);
    return NULL;
}

static void many_threads_stay_within_the_limit(void **state)
{
    (void)state;
    order_tables_init(&tables, 1);
    tables.limit = 41000; /* five tables */
    pthread_t threads[4];
    bool right[4] = {true, true, true, true};
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask_for_many, &right[i]), 0);
    for (size_t i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        assert_true(right[i]);
    }
    order_tables_forget(&tables, &owner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_epoch_has_each_kept_value_once),
        RIG_TEST(an_order_depends_on_only_what_it_says),
        RIG_TEST(draws_follow_from_the_seed_the_epoch_and_the_record),
        RIG_TEST(a_shuffle_is_one_permutation_however_it_is_asked_for),
        RIG_TEST(windows_hold_the_records_of_a_batch_and_those_after_it),
        cmocka_unit_test(lanes_of_a_huge_set_have_runs_that_suit_its_records),
        RIG_TEST(an_empty_order_says_why),
        cmocka_unit_test(ranks_share_the_batches_as_last_batch_says),
        cmocka_unit_test(a_table_is_made_once_and_holds_up_only_those_who_want_it),
        cmocka_unit_test(a_table_is_made_ahead_and_given_up_with_its_order),
        cmocka_unit_test(many_threads_stay_within_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
