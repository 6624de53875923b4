/* Reading ahead, with the storage declared slow. tests/python/test_slow_source.py has storage that is. */
#include "tests/unit/source_rig.h"

#define USUAL 300
#define RECORDS 6000
#define RUN 500
#define THREADS 4

static void announce(struct rig *rig, struct shard *shard, uint64_t first, uint64_t count, bool again)
{
    struct pace *pace = (struct pace *)ahead_pace(rig->source->shared.ahead);
    do { /* quick reads may use the credit up before it is looked at */
        pace->credit_ns = INT32_MAX;
        source_read_ahead(rig->source, shard, first, count, again ? ANNOUNCE_AGAIN : ANNOUNCE_RUN);
    } while (!source_is_slow(rig->source));
}

static void announced_records_are_read_from_memory_and_then_freed(void **state)
{
    struct rig *rig = *state;
    struct slice payload;
    rig->map_limit = 0;
    rig_write(rig, "a", RUN, USUAL, COMPRESSION_NONE);
    rig_open(rig, NULL);
    struct shard *shard = rig->list.shards[0];
    announce(rig, shard, 100, 200, false);
    announce(rig, shard, 0, RUN, true);
    assert_int_equal(shard->state->spans.count, 3);
    const uint64_t firsts[] = {0, 100, 300};
    for (size_t i = 0; i < COUNT_OF(firsts); i++)
        assert_int_equal(reader_read(rig->reader, shard, firsts[i], 0, &payload, NULL), FEEDFS_OK);
    assert_int_equal(truncate(rig_path(rig, "a"), 0), 0);
    for (uint64_t record = RUN; record-- > 0;) {
        if (record == 0 || record == 100 || record == 300)
            continue;
        assert_int_equal(reader_read(rig->reader, shard, record, 0, &payload, NULL), FEEDFS_OK);
        assert_true(is_record(payload, record, USUAL));
    }
    assert_int_equal(shard->state->spans.count, 0);
}

static void records_announced_twice_stay_for_both_readers(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "a", RUN, USUAL, COMPRESSION_NONE);
    rig_open(rig, NULL);
    struct shard *shard = rig->list.shards[0];
    announce(rig, shard, 0, RUN, false);
    announce(rig, shard, 0, RUN, false);
    expect_records(rig, shard, USUAL, false);
    assert_int_equal(shard->state->spans.count, 1);
    struct reader *first = rig->reader;
    rig->reader = source_new_reader(rig->source, NULL);
    reader_free(first);
    expect_records(rig, shard, USUAL, true);
    assert_int_equal(shard->state->spans.count, 0);
}

static void a_failed_read_ahead_is_explained_by_the_reader(void **state)
{
    struct rig *rig = *state;
    struct slice payload;
    rig_write(rig, "a", RUN, USUAL, COMPRESSION_NONE);
    rig_open(rig, NULL);
    assert_int_equal(unlink(rig_path(rig, "a")), 0);
    announce(rig, rig->list.shards[0], 0, RUN, false);
    assert_int_equal(reader_read(rig->reader, rig->list.shards[0], 7, 0, &payload, &rig->err), FEEDFS_ERR_IO);
    expect_words(rig->err.message, "vanished");
}

static _Thread_local struct rig *to_interrupt;

int __real_pthread_mutex_unlock(pthread_mutex_t *lock);

/* Stalls a reader that has just taken its shard's last span out of the set, and lets memory run short. */
int __wrap_pthread_mutex_unlock(pthread_mutex_t *lock)
{
    int result = __real_pthread_mutex_unlock(lock);
    struct rig *rig = to_interrupt;
    if (rig && rig->list.shards[0]->state->spans.count == 0) {
        to_interrupt = NULL;
        usleep(100000);
        rig->memory.limit = rig->memory.used;
        announce(rig, rig->list.shards[0], RUN, RUN, false);
    }
    return result;
}

static void a_span_that_its_reader_is_freeing_is_not_evicted(void **state)
{
    struct rig *rig = *state;
    struct slice payload;
    rig->map_limit = 0;
    rig_write(rig, "a", 2 * RUN, USUAL, COMPRESSION_NONE);
    rig_open(rig, NULL);
    struct shard *shard = rig->list.shards[0];
    announce(rig, shard, 0, 1, false);
    to_interrupt = rig;
    assert_int_equal(reader_read(rig->reader, shard, 0, 0, &payload, NULL), FEEDFS_OK);
    assert_true(is_record(payload, 0, USUAL));
    assert_null(to_interrupt);
    assert_int_equal(shard->state->spans.count, 0);
}

static feedfs_status read_one_run(void *context, size_t task, unsigned thread, struct progress *progress,
                                  feedfs_error *err)
{
    (void)thread, (void)progress;
    struct rig *rig = context;
    struct shard *shard = rig->list.shards[task % 2];
    struct reader *reader = source_new_reader(rig->source, NULL);
    uint64_t first = task * 331 % (RECORDS - RUN);
    feedfs_status status = FEEDFS_OK;
    announce(rig, shard, first, RUN, false);
    for (uint64_t i = 0; i < RUN - task % 3 && status == FEEDFS_OK; i++) {
        bool in_order = task % 5 == 0;
        uint64_t record = first + (in_order ? i : i * 7 % RUN);
        struct slice payload;
        if (i % 50 == 0)
            announce(rig, shard, record, 1, true);
        status = reader_read(reader, shard, record, in_order ? RUN - i - 1 : 0, &payload, err);
        if (status == FEEDFS_OK && !is_record(payload, record, USUAL))
            status = FEEDFS_ERR_DATA;
    }
    reader_free(reader);
    return status;
}

static void overlapping_readers_get_their_records_within_any_budget(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "a", RECORDS, USUAL, COMPRESSION_NONE);
    rig_write(rig, "b", RECORDS, USUAL, COMPRESSION_GZIP);
    for (unsigned shift = 16; shift <= 24; shift += 4) {
        rig->memory.limit = UINT64_C(1) << shift;
        rig_open(rig, NULL);
        struct parallel_work work = {.task = read_one_run, .context = rig, .tasks = 60, .threads = THREADS};
        assert_int_equal(parallel_run(&work, NULL), FEEDFS_OK);
        assert_in_range(rig->memory.used, 0, rig->memory.limit);
        assert_int_equal(source_usage(rig->source).repairs, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(announced_records_are_read_from_memory_and_then_freed),
        RIG_TEST(records_announced_twice_stay_for_both_readers),
        RIG_TEST(a_failed_read_ahead_is_explained_by_the_reader),
        RIG_TEST(a_span_that_its_reader_is_freeing_is_not_evicted),
        RIG_TEST(overlapping_readers_get_their_records_within_any_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
