/* The sample cache when nothing goes wrong: hits, keys, budgets and threads. */
#include "tests/unit/samples_model.h"

#include <pthread.h>

#include "cache/samples/worker.h"

static const struct data ROWS = {.recipe = 1, .contents = 10, .records = 2000, .size = 268};
static const struct data MIXED = {.recipe = 2, .contents = 10, .records = 40, .spread = 70000};

static void size_codes_bound_the_size_closely(void **state)
{
    (void)state;
    for (uint64_t size = 0; size < UINT64_C(1) << 31; size += 1 + size / 5000) {
        uint64_t location =
            location_on_disk(LOCATION_SEGMENT_LIMIT - 1, LOCATION_OFFSET_LIMIT - 8, (uint32_t)size);
        assert_in_range(location_stored_bound(location), size, size + size / 256);
        assert_int_equal(location & (LOCATION_UNSAVED | LOCATION_UNCONFIRMED), 0);
        assert_int_equal(location_segment(location), LOCATION_SEGMENT_LIMIT - 1);
        assert_int_equal(location_offset(location), LOCATION_OFFSET_LIMIT - 8);
    }
}

static void every_size_comes_back_from_every_tier(void **state)
{
    static const size_t edges[] = {0, 16380, 32764};
    for (size_t i = 0; i <= COUNT_OF(edges); i++) {
        struct data data = MIXED;
        if (i < COUNT_OF(edges))
            data = (struct data){.recipe = 10 + i, .records = 40, .size = edges[i], .spread = 9};
        struct user *user = user_open(*state, data, 64 * MIB, 64 * MIB);
        assert_int_equal(user_epoch(user, 0).made, 120);
        assert_int_equal(user_epoch(user, 1).hits, 120);
        user_close(user);

        assert_int_equal(run_once(*state, data, 0, 64 * MIB).hits, 120);
        user = user_open(*state, data, 64 * MIB, 64 * MIB);
        assert_int_equal(user_epoch(user, 2).hits, 120);
        remove_tree(*state);
        assert_int_equal(user_epoch(user, 3).hits, 120);
        assert_int_equal(samples_usage(user->samples).faults, 0);
        user_close(user);
    }
}

static void a_writer_reads_what_it_has_not_published(void **state)
{
    struct user *writer = user_open(*state, ROWS, 0, 64 * MIB), *other = user_open(*state, ROWS, 0, 64 * MIB);
    assert_int_equal(user_epoch(writer, 0).made, 6000);
    assert_int_equal(user_epoch(writer, 1).hits, 6000);
    samples_sync(other->samples);
    assert_false(sample_on_disk(other->shards[2], 1999));
    samples_sync(writer->samples);
    samples_sync(other->samples);
    assert_true(sample_on_disk(other->shards[2], 1999));
    assert_int_equal(user_epoch(other, 2).hits, 6000);
    assert_int_equal(user_epoch(writer, 3).hits, 6000);
    user_close(writer);
    user_close(other);
}

static void samples_follow_recipe_and_contents(void **state)
{
    run_once(*state, ROWS, 0, 64 * MIB);
    struct data other = ROWS;
    other.recipe++;
    assert_int_equal(run_once(*state, other, 0, 64 * MIB).hits, 0);
    other = ROWS;
    other.contents++; /* one shard leaves and one joins */
    struct tally tally = run_once(*state, other, 64 * MIB, 64 * MIB);
    assert_int_equal(tally.hits, 4000);
    assert_int_equal(tally.unconfirmed, 0);
    assert_int_equal(run_once(*state, other, 0, 64 * MIB).hits, 6000);
}

static void views_share_the_shards_that_they_have_in_common(void **state)
{
    struct user *user = user_open(*state, ROWS, 64 * MIB, 64 * MIB);
    user_epoch(user, 0);
    struct data other = ROWS;
    other.contents += 2;
    user_attach(user, other);
    assert_int_equal(user_epoch(user, 0).hits, 2000);
    user_close(user);
    assert_int_equal(run_once(*state, other, 0, 64 * MIB).hits, 6000);
}

static void another_stamp_asks_for_one_check(void **state)
{
    run_once(*state, ROWS, 0, 64 * MIB);
    struct data touched = ROWS;
    touched.stamp++;
    for (uint64_t memory = 0; memory <= 64 * MIB; memory += 64 * MIB) {
        struct user *user = user_open(*state, touched, memory, 64 * MIB);
        assert_false(sample_prefetch(user->shards[0], 0));
        assert_int_equal(user_epoch(user, 1).unconfirmed, 6000);
        struct tally again = user_epoch(user, 2);
        assert_int_equal(again.hits, 6000);
        assert_int_equal(again.unconfirmed, 0);
        user_close(user);
    }
}

static void a_small_cache_keeps_what_it_has(void **state)
{
    const struct data sets[] = {ROWS, {.recipe = 3, .records = 50, .size = 40000}};
    for (size_t i = 0; i < 2 * COUNT_OF(sets); i++) {
        struct data data = sets[i / 2];
        uint64_t count = SHARDS * data.records, room = count * data.size * 4 / 10;
        struct user *user = i % 2 ? user_open(*state, data, room, 0) : user_open(*state, data, 0, room);
        user_epoch(user, 0);
        for (uint64_t epoch = 1; epoch < 4; epoch++)
            assert_in_range(user_epoch(user, epoch).hits, count * 35 / 100, count * 40 / 100);
        struct samples_usage usage = samples_usage(user->samples);
        assert_true(i % 2 ? usage.memory_full : usage.disk_full);
        assert_in_range(i % 2 ? usage.memory_bytes : usage.disk_bytes, room * 9 / 10, room);
        user_close(user);
        remove_tree(*state);
    }
}

static void the_disk_takes_what_memory_cannot(void **state)
{
    struct user *user = user_open(*state, ROWS, 500 * KIB, 64 * MIB);
    assert_int_equal(user_epoch(user, 0).made, 6000);
    assert_int_equal(user_epoch(user, 1).hits, 6000);
    user_close(user);
    assert_int_equal(run_once(*state, ROWS, 500 * KIB, 64 * MIB).hits, 6000);
}

static void shards_without_room_for_locations_are_left_out(void **state)
{
    struct user *user = user_open(*state, ROWS, 80 * KIB, 64 * MIB);
    assert_int_equal(user_epoch(user, 0).refused, 2000);
    assert_int_equal(user_epoch(user, 1).hits, 4000);
    user_close(user);
    assert_int_equal(run_once(*state, ROWS, 1, 64 * MIB).refused, 6000);
}

static void abandoned_room_is_used_again(void **state)
{
    struct user *user = user_open(*state, MIXED, MIB, 0);
    struct sample_worker *worker = sample_worker_new(user->samples, NULL);
    struct slice sample;
    for (size_t i = 0; i < 20000; i++) {
        assert_int_equal(sample_find(worker, user->shards[0], 0, NULL, &sample), SAMPLE_WANTED);
        assert_non_null(sample_reserve(worker, i % 2 ? 100 : 100001));
        sample_abandon(worker);
    }
    sample_worker_free(worker);
    user_close(user);
}

static void only_samples_that_shrink_are_compressed(void **state)
{
    struct data flat = {.recipe = 4, .records = 10, .size = 300000, .flat = true};
    struct user *user = user_open(*state, flat, 0, 64 * MIB);
    user_epoch(user, 0);
    assert_in_range(samples_usage(user->samples).disk_bytes, 1, 30 * 300000 / 2);
    assert_int_equal(user_epoch(user, 1).hits, 30);
    user_close(user);
    assert_int_equal(run_once(*state, flat, 64 * MIB, 64 * MIB).hits, 30);
}

static void a_stalled_disk_is_passed_over_and_caught_up_with(void **state)
{
    struct user *user = user_open(*state, ROWS, 64 * MIB, 64 * MIB);
    struct sample_worker *worker = sample_worker_new(user->samples, NULL);
    worker->buffer.now_ns = clock_ns();
    worker->buffer.stalled_ns = UINT64_C(1000) * 1000000000;
    struct arena scratch = {0};
    struct tally tally = {0};
    for (uint64_t i = 0; i < 6000; i++)
        user_visit(user, worker, &scratch, i, &tally);
    sample_worker_free(worker);
    arena_free(&scratch);
    assert_int_equal(tally.made, 6000);
    assert_false(sample_on_disk(user->shards[2], 1999));

    assert_int_equal(user_epoch(user, 1).hits, 6000);
    user_close(user);
    assert_int_equal(run_once(*state, ROWS, 0, 64 * MIB).hits, 6000);
}

static void a_large_set_is_loaded_by_several_threads(void **state)
{
    struct data large = {.recipe = 5, .records = 1500000, .size = 8};
    for (uint64_t round = 0; round < 9; round++) {
        struct user *user = user_open(*state, large, 128 * MIB, 64 * MIB);
        user->data.records = 100 * (round + 1);
        assert_int_equal(user_epoch(user, round).hits, 300 * round);
        user_close(user);
    }
}

struct trial {
    pthread_t thread;
    struct user *user;
    uint64_t seed;
    struct tally tally;
};

static void *run_trial(void *argument)
{
    struct trial *trial = argument;
    trial->tally = user_tally(trial->user, trial->seed);
    samples_sync(trial->user->samples);
    return NULL;
}

static uint64_t made_by_many_threads(const char *folder, struct data data, uint64_t memory)
{
    struct user *user = user_open(folder, data, memory, 64 * MIB);
    struct trial trials[12];
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        trials[i] = (struct trial){.user = user, .seed = i / 2};
        assert_int_equal(pthread_create(&trials[i].thread, NULL, run_trial, &trials[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        pthread_join(trials[i].thread, NULL);
    uint64_t made = 0;
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        assert_int_equal(trials[i].tally.wrong + trials[i].tally.refused, 0);
        made += trials[i].tally.made;
    }
    assert_int_equal(samples_usage(user->samples).faults, 0);
    user_close(user);
    return made;
}

static void threads_make_each_sample_once(void **state)
{
    const uint64_t memories[] = {0, MIB, 64 * MIB};
    for (size_t i = 0; i < 2 * COUNT_OF(memories); i++) {
        struct data data = i % 2 ? ROWS : MIXED;
        assert_int_equal(made_by_many_threads(*state, data, memories[i / 2]), SHARDS * data.records);
        assert_int_equal(made_by_many_threads(*state, data, memories[i / 2]), 0);
        remove_tree(*state);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(size_codes_bound_the_size_closely),
        SCRATCH_TEST(every_size_comes_back_from_every_tier),
        SCRATCH_TEST(a_writer_reads_what_it_has_not_published),
        SCRATCH_TEST(samples_follow_recipe_and_contents),
        SCRATCH_TEST(views_share_the_shards_that_they_have_in_common),
        SCRATCH_TEST(another_stamp_asks_for_one_check),
        SCRATCH_TEST(a_small_cache_keeps_what_it_has),
        SCRATCH_TEST(the_disk_takes_what_memory_cannot),
        SCRATCH_TEST(shards_without_room_for_locations_are_left_out),
        SCRATCH_TEST(abandoned_room_is_used_again),
        SCRATCH_TEST(only_samples_that_shrink_are_compressed),
        SCRATCH_TEST(a_stalled_disk_is_passed_over_and_caught_up_with),
        SCRATCH_TEST(a_large_set_is_loaded_by_several_threads),
        SCRATCH_TEST(threads_make_each_sample_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
