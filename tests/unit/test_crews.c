/* How work is spread over many workers. Here a row takes long because it sleeps, so it needs no core. */
#include "tests/unit/engine_rig.h"

#define THREADS 64
#define ROW_MICROSECONDS 20000

/* Batches of a megabyte, which are too large to be prefetched deeply against jitter alone. */
#define LARGE_SPEC "{version: 1, batch_size: 2, tensors: {x: {shape: [-1], pad: 65536}}}"

static _Atomic unsigned at_work;
static _Atomic bool all_worked;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
feedfs_status __real_decoder_fill(struct decoder *decoder, const struct chunk *chunk, feedfs_error *err);

feedfs_status __wrap_decoder_fill(struct decoder *decoder, const struct chunk *chunk, feedfs_error *err)
{
    feedfs_status status = __real_decoder_fill(decoder, chunk, err);
    if (++at_work == THREADS)
        all_worked = true;
    usleep(ROW_MICROSECONDS * (chunk->end - chunk->first));
    at_work--;
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void one_reader_of_large_batches_comes_to_keep_every_worker_busy(void **state)
{
    struct engine *engine = open_with_spec(*state, LARGE_SPEC, true, THREADS);
    uint64_t batches = view_info(engine_view_at(engine, 0))->batches;
    for (uint64_t i = 0; i < 3 * batches && !all_worked; i++)
        batch_release(take(engine, 1, i / batches, i % batches));
    engine_close(engine);
    assert_true(all_worked);
}

/* The tests below hold the lock throughout, so the workers never see their batches. */
static struct engine *lock_idle_engine(struct rig *rig, uint64_t batch_ns)
{
    struct engine *engine = open_with_threads(rig, true, 16);
    built_once_idle(engine);
    pthread_mutex_lock(&engine->lock);
    engine_view_at(engine, 0)->row_ns = batch_ns / BATCH_SIZE;
    return engine;
}

static void unlock_and_close(struct engine *engine)
{
    engine->workers.are_stopping = true;
    pthread_mutex_unlock(&engine->lock);
    engine_close(engine);
}

static struct batch *queue(struct engine *engine, uint64_t number)
{
    return batches_obtain(&engine->batches, (struct batch_name){engine_view_at(engine, 0), 0, number});
}

static struct batch *queue_begun(struct engine *engine, uint64_t number, unsigned workers, unsigned node)
{
    struct batch *batch = queue(engine, number);
    assert_int_equal(slot_take(&engine->batches.slots, 1, true, UINT64_MAX, &batch->slot, NULL), FEEDFS_OK);
    batch->slot->node = node;
    batch->state = BATCH_FILLING;
    batch->contents.list.count = BATCH_SIZE;
    batch->workers = workers;
    return batch;
}

static void a_little_prefetch_wakes_one_worker_and_only_if_none_is_awake(void **state)
{
    struct engine *engine = lock_idle_engine(*state, 100000);
    assert_int_equal(crew_wanted(engine, 8), 0);
    queue(engine, 0);
    queue(engine, 1);
    assert_int_equal(crew_wanted(engine, 8), 1);
    engine->workers.idle--;
    assert_int_equal(crew_wanted(engine, 8), 0);
    queue(engine, 1)->requests = &(struct request){0};
    assert_int_equal(crew_wanted(engine, 8), 1);
    engine->workers.idle++;
    unlock_and_close(engine);
}

static void much_work_wakes_many_at_once(void **state)
{
    struct engine *engine = lock_idle_engine(*state, 20000000);
    for (uint64_t number = 0; number < 3; number++)
        queue(engine, number);
    assert_int_equal(crew_wanted(engine, 100), 3); /* one worker lists a batch */
    queue_begun(engine, 3, 1, 0)->next_entry = 5;
    assert_int_equal(crew_wanted(engine, 100), 3 + BATCH_SIZE - 5);
    assert_int_equal(crew_wanted(engine, 4), 4);
    unlock_and_close(engine);
}

static void a_worker_joins_a_short_crew_near_it_or_else_the_smallest(void **state)
{
    struct engine *engine = lock_idle_engine(*state, 6000000);
    struct batch *full = queue_begun(engine, 0, 4, 0), *far = queue_begun(engine, 1, 1, 1),
                 *near = queue_begun(engine, 2, 2, 0);
    assert_ptr_equal(crew_choose(engine, 0), near);
    assert_ptr_equal(crew_choose(engine, 1), far);
    near->workers = 3;
    assert_ptr_equal(crew_choose(engine, 0), far);
    full->workers = 2;
    assert_ptr_equal(crew_choose(engine, 0), full);
    unlock_and_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(one_reader_of_large_batches_comes_to_keep_every_worker_busy),
        RIG_TEST(a_little_prefetch_wakes_one_worker_and_only_if_none_is_awake),
        RIG_TEST(much_work_wakes_many_at_once),
        RIG_TEST(a_worker_joins_a_short_crew_near_it_or_else_the_smallest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
