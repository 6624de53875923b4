/* The engine without a mount: sharing, prefetch, slots, failures, and all of it from many threads. */
#include "tests/unit/engine_rig.h"

#include <semaphore.h>
#include <sys/mman.h>

#include "fs/handoff/handoff.h"
#include "fs/handoff/protocol.h"
#include "fs/source/state.h"
#include "tools/client/channel.h"

static bool is_prefetched(struct engine *engine, uint64_t epoch, uint64_t number)
{
    struct batch_name name = {engine_view_at(engine, 0), epoch, number};
    bool found = false;
    pthread_mutex_lock(&engine->lock);
    for (size_t s = 0; s < engine->streams.count; s++) {
        for (size_t i = 0; i < engine->streams.all[s].ahead_count; i++)
            found |= batch_name_equal(engine->streams.all[s].ahead[i]->name, name);
    }
    pthread_mutex_unlock(&engine->lock);
    return found;
}

static void a_batch_is_built_once_for_all_its_readers(void **state)
{
    struct engine *engine = open_engine(*state, true);
    for (uint64_t reader = 0; reader < 8; reader++)
        read_batch(engine, reader, 0, 7);
    assert_int_equal(built_once_idle(engine), 1);
    engine_close(engine);
}

static void prefetch_follows_a_stride_into_the_next_epoch(void **state)
{
    struct engine *engine = open_engine(*state, true);
    uint64_t reads = 0;
    for (uint64_t epoch = 0; epoch < 2; epoch++) {
        for (uint64_t number = 2; number < BATCHES; number += 7) {
            assert_true(reads++ < 2 || is_prefetched(engine, epoch, number));
            read_batch(engine, 1, epoch, number);
            built_once_idle(engine);
        }
    }
    assert_int_equal(built_once_idle(engine), reads + 2);
    engine_forget_reader(engine, 1);
    assert_false(is_prefetched(engine, 2, 2));
    engine_close(engine);
}

static void prefetch_follows_a_process_for_each_batch_and_a_change_of_stride(void **state)
{
    struct engine *engine = open_engine(*state, true);
    for (uint64_t number = 0; number < 5; number++)
        read_batch(engine, 100 + number, 0, number);
    assert_true(is_prefetched(engine, 0, 5));
    for (uint64_t number = 6; number <= 12; number += 2)
        read_batch(engine, 104, 0, number);
    assert_true(is_prefetched(engine, 0, 14));
    assert_false(is_prefetched(engine, 0, 13));
    engine_close(engine);
}

static void random_reads_waste_little(void **state)
{
    struct engine *engine = open_engine(*state, true);
    struct rng rng = {1};
    for (uint64_t epoch = 0; epoch < 200; epoch++)
        read_batch(engine, 1, epoch / 20, rng_below(&rng, BATCHES));
    assert_in_range(built_once_idle(engine), 150, 220);
    engine_close(engine);
}

/* Asks for each batch from the answer to the last, so a single worker never gets ahead of it. */
struct hasty_reader {
    struct request request;
    struct engine *engine;
    sem_t ended;
    uint64_t right, most_listed, most_slots;
};

static void ask_on_slow_storage(struct request *request, struct batch *batch, const feedfs_error *err)
{
    struct hasty_reader *reader = (struct hasty_reader *)request;
    struct engine *engine = reader->engine;
    reader->right += !err && holds_batch(batch_bytes(batch).data, request->name.batch);
    batch_release(batch);

    uint64_t listed = 0, slots = 0;
    pthread_mutex_lock(&engine->lock);
    for (size_t i = 0; i < engine->streams.all[0].ahead_count; i++) {
        listed += engine->streams.all[0].ahead[i]->contents.list.count > 0;
        slots += engine->streams.all[0].ahead[i]->slot != NULL;
    }
    pthread_mutex_unlock(&engine->lock);
    reader->most_listed = max_u64(reader->most_listed, listed);
    reader->most_slots = max_u64(reader->most_slots, slots);

    ((struct pace *)ahead_pace(engine->source->shared.ahead))->credit_ns = INT32_MAX;
    if (++request->name.batch < BATCHES)
        engine_request(engine, request);
    else
        sem_post(&reader->ended);
}

static void reading_far_ahead_takes_no_slots(void **state)
{
    struct engine *engine = open_with_threads(*state, true, 1);
    struct hasty_reader reader = {
        .request = {.name.view = engine_view_at(engine, 0), .done = ask_on_slow_storage}, .engine = engine};
    sem_init(&reader.ended, 0, 0);
    engine_request(engine, &reader.request);
    sem_wait(&reader.ended);
    engine_close(engine);
    sem_destroy(&reader.ended);
    assert_int_equal(reader.right, BATCHES);
    assert_int_equal(reader.most_listed, AMPLE_PREFETCH);
    assert_int_equal(reader.most_slots, 0);
}

/* Keeps an engine's only worker inside a `done`, so that the queues stand still. */
struct barrier {
    struct request request;
    sem_t reached, opened;
};

static void wait_at_gate(struct request *request, struct batch *batch, const feedfs_error *err)
{
    struct barrier *gate = (struct barrier *)request;
    (void)err;
    batch_release(batch);
    sem_post(&gate->reached);
    sem_wait(&gate->opened);
}

static void release_at_once(struct request *request, struct batch *batch, const feedfs_error *err)
{
    (void)request, (void)err;
    batch_release(batch);
}

static bool is_requested(struct batch *batch, uint64_t number)
{
    return batch->name.batch == number && batch->requests;
}

/* Waits until a request for batch `number` is in `queue`. Returns how many batches come before it there. */
static size_t await_place(struct engine *engine, struct link *queue, uint64_t number)
{
    for (;; usleep(200)) {
        size_t place = 0;
        pthread_mutex_lock(&engine->lock);
        struct link *at = queue->next;
        for (; at != queue && !is_requested(LINK_OWNER(at, struct batch, link), number); at = at->next)
            place++;
        pthread_mutex_unlock(&engine->lock);
        if (at != queue)
            return place;
    }
}

static void connect_channel(struct channel *channel, struct handoff *server)
{
    int info;
    *channel = (struct channel){.socket = UNFORKED_NONE, .batches = BATCHES, .stride = 1};
    assert_int_equal(channel_open(channel, handoff_address(server), "", false, 0, &info, NULL), FEEDFS_OK);
    close(info);
}

static void early_requests_yield_until_their_reader_waits(void **state)
{
    struct rig *rig = *state;
    struct engine *engine = open_with_threads(rig, true, 1);
    struct view *view = engine_view_at(engine, 0);
    struct link *urgent = &engine->batches.urgent, *ahead = &engine->batches.ahead;
    struct barrier gate = {.request = {.name = {view, 0, 99}, .no_prefetch = true, .done = wait_at_gate}};
    struct handoff *server;
    struct channel reader, released;
    alarm(120); /* a batch that is in the wrong queue is awaited for ever */
    assert_int_equal(handoff_start(&server, engine, NULL), FEEDFS_OK);
    connect_channel(&reader, server);
    connect_channel(&released, server);
    sem_init(&gate.reached, 0, 0);
    sem_init(&gate.opened, 0, 0);
    engine_request(engine, &gate.request);
    sem_wait(&gate.reached);

    assert_false(channel_is_ready(&reader, 0, 10)); /* which asks for 10 and 11 */
    assert_int_equal(await_place(engine, ahead, 11), 1);
    struct request rank = {.name = {view, 0, 50}, .no_prefetch = true, .done = release_at_once};
    engine_request(engine, &rank);
    assert_int_equal(await_place(engine, urgent, 50), 0);

    struct delivery delivery;
    reader.timeout_ms = 1;
    assert_int_equal(channel_take(&reader, 0, 10, &delivery, &rig->err), FEEDFS_ERR_STOPPED);
    assert_int_equal(await_place(engine, urgent, 10), 1);
    assert_int_equal(await_place(engine, ahead, 11), 0);

    /* A client of release 0.1.0 never says that it has begun to wait, so nothing of its may yield. */
    struct handoff_ask ask = {.id = 1, .batch = 70, .count = 1, .flags = HANDOFF_RESTART};
    assert_int_equal(send(released.socket.fd, &ask, sizeof ask, 0), sizeof ask);
    assert_int_equal(await_place(engine, urgent, 70), 2);

    sem_post(&gate.opened);
    reader.timeout_ms = 0;
    for (uint64_t number = 10; number < 14; number++) {
        uint8_t file[1024];
        assert_int_equal(channel_take(&reader, 0, number, &delivery, &rig->err), FEEDFS_OK);
        assert_int_equal(pread(delivery.ticket, file, sizeof file, 0), delivery.size);
        assert_true(holds_batch(file, number));
        delivery_close(&delivery);
    }
    channel_close(&reader);
    channel_close(&released);
    handoff_stop(server);
    engine_close(engine);
    alarm(0);
}

static void a_release_that_frees_memory_wakes_a_worker_for_deferred_batches(void **state)
{
    struct engine *engine = open_engine(*state, true);
    struct batches *batches = &engine->batches;
    struct batch *read = take(engine, 1, 0, 0);
    pthread_mutex_lock(&engine->lock);
    batches->charged_bytes += engine->memory.slots; /* as if other batches had all the memory */
    struct batch *prefetched = batches_obtain(batches, (struct batch_name){engine_view_at(engine, 0), 0, 1});
    prefetched->holds++;
    engine_unlock(engine);
    assert_int_equal(built_once_idle(engine), 1);

    pthread_mutex_lock(&engine->lock);
    assert_ptr_equal(batches->deferred.next, &prefetched->link);
    batches->charged_bytes -= engine->memory.slots;
    batches->prefetch_bytes += engine->memory.slots; /* so that a released batch is not retired */
    pthread_mutex_unlock(&engine->lock);
    alarm(60); /* without a wake-up, the queue never empties */
    batch_release(read);
    assert_int_equal(built_once_idle(engine), 2);
    alarm(0);
    engine_close(engine);
}

struct watch {
    struct request request;
    _Atomic unsigned answers, batches;
};

static void count_answer(struct request *request, struct batch *batch, const feedfs_error *err)
{
    (void)err;
    ((struct watch *)request)->batches += batch && holds_batch(batch_bytes(batch).data, request->name.batch);
    batch_release(batch);
    ((struct watch *)request)->answers++;
}

static void a_watch_gets_only_what_is_prefetched_and_is_not_counted(void **state)
{
    struct rig *rig = *state;
    struct engine *engine = open_with_threads(rig, true, 1);
    struct view *view = engine_view_at(engine, 0);
    flip_bit(rig_path(rig, "a.tfrecord"),
             (uint64_t)2 * BATCH_SIZE * (FRAME_BYTES + RECORD_BYTES) + FRAME_HEADER_BYTES);
    struct barrier gate = {.request = {.name = {view, 0, 0}, .stride = 1, .done = wait_at_gate}};
    sem_init(&gate.reached, 0, 0);
    sem_init(&gate.opened, 0, 0);
    engine_request(engine, &gate.request);
    sem_wait(&gate.reached);
    struct watch watches[3]; /* of a good batch, a bad one, and one past the prefetch */
    for (uint64_t i = 0; i < COUNT_OF(watches); i++) {
        watches[i] = (struct watch){.request = {.name = {view, 0, 1 + i}, .done = count_answer}};
        engine_watch(engine, &watches[i].request);
        assert_int_equal(watches[i].answers, i == 2);
    }
    sem_post(&gate.opened);
    assert_int_equal(built_once_idle(engine), 2);
    for (uint64_t i = 0; i < COUNT_OF(watches); i++)
        assert_true(watches[i].answers == 1 && watches[i].batches == (i == 0));
    assert_true(engine->stats.batches_served == 1 && engine->stats.errors == 0 && engine->errors.size == 0);
    engine_close(engine);
}

static void workers_that_lingered_for_a_fast_reader_go_to_sleep(void **state)
{
    struct engine *engine = open_engine(*state, true);
    for (uint64_t i = 0; i < (uint64_t)10 * BATCHES; i++)
        read_batch(engine, 1, i / BATCHES, i % BATCHES);
    built_once_idle(engine);
    uint64_t used_ns = UINT64_MAX;
    for (int tries = 0; tries < 100 && used_ns > 0; tries++) {
        used_ns = 0;
        for (unsigned i = 0; i < engine->memory.threads; i++) {
            clockid_t clock;
            assert_int_equal(pthread_getcpuclockid(engine->workers.all[i].thread, &clock), 0);
            uint64_t before = clock_read_ns(clock);
            usleep(20000);
            used_ns += clock_read_ns(clock) - before;
        }
    }
    engine_close(engine);
    assert_int_equal(used_ns, 0);
}

static void a_failure_is_not_remembered(void **state)
{
    struct rig *rig = *state;
    struct engine *engine = open_engine(rig, false);
    uint64_t offset = (uint64_t)(3 * BATCH_SIZE + 5) * (FRAME_BYTES + RECORD_BYTES) + FRAME_HEADER_BYTES + 13;
    flip_bit(rig_path(rig, "a.tfrecord"), offset);
    for (uint64_t number = 0; number < 3; number++)
        read_batch(engine, 1, 0, number);
    assert_null(take(engine, 1, 0, 3));
    read_batch(engine, 1, 0, 4);
    struct text log = {0};
    engine_describe_errors(engine, &log);
    expect_words(text_string(&log), "all/epoch-0/00000003.safetensors: a.tfrecord: record 65 at byte 2080: ");
    assert_ptr_equal(strchr(log.data, '\n'), log.data + log.size - 1);
    text_free(&log);
    flip_bit(rig_path(rig, "a.tfrecord"), offset);
    read_batch(engine, 1, 0, 3);
    assert_null(take(engine, 1, 0, BATCHES));
    engine_close(engine);
}

static const uint8_t *map_batch(struct batch *batch)
{
    int ticket = -1;
    void *mapping = MAP_FAILED;
    if (batch && batch_ticket(batch, &ticket, NULL) == FEEDFS_OK)
        mapping = mmap(NULL, batch_bytes(batch).size, PROT_READ, MAP_PRIVATE, ticket, 0);
    close(ticket);
    batch_release(batch);
    return mapping == MAP_FAILED ? NULL : mapping;
}

static void mappings_outlast_reuse_hoarding_and_the_engine(void **state)
{
    struct engine *engine = open_engine(*state, false);
    const uint8_t *kept[6 * BATCHES];
    for (uint64_t i = 0; i < COUNT_OF(kept); i++)
        assert_non_null(kept[i] = map_batch(take(engine, 1, i / BATCHES, i % BATCHES)));
    for (uint64_t i = 0; i < (uint64_t)20 * BATCHES; i++)
        read_batch(engine, 1, 10 + i / BATCHES, i % BATCHES);
    struct slot_counts counts = slot_pool_counts(&engine->batches.slots);
    assert_true(counts.reuses > 1500 && counts.forgotten > 300 && counts.slots < 400);
    engine_close(engine);
    for (uint64_t i = 0; i < COUNT_OF(kept); i++) {
        assert_true(holds_batch(kept[i], i % BATCHES));
        munmap((void *)kept[i], 1);
    }
}

struct crowd {
    struct engine *engine;
    _Atomic uint64_t readers, wrong;
};

struct abandoned {
    struct request request;
    struct crowd *crowd;
    _Atomic bool answered;
};

static void answer_abandoned(struct request *request, struct batch *batch, const feedfs_error *err)
{
    struct abandoned *abandoned = (struct abandoned *)request;
    abandoned->crowd->wrong += err != NULL;
    batch_release(batch);
    abandoned->answered = true;
}

static void *read_in_a_crowd(void *argument)
{
    struct crowd *crowd = argument;
    uint64_t reader = crowd->readers++, stride = 1 + reader % 3;
    for (uint64_t i = 0; i < 300; i++) {
        uint64_t epoch = i * stride / BATCHES, number = i * stride % BATCHES;
        const uint8_t *file = map_batch(take(crowd->engine, reader, epoch, number));
        struct abandoned other = {{.name = {engine_view_at(crowd->engine, 0), 9, number},
                                   .no_prefetch = true,
                                   .done = answer_abandoned},
                                  crowd,
                                  false};
        engine_request(crowd->engine, &other.request);
        if (engine_cancel(crowd->engine, &other.request))
            other.answered = true;
        while (!other.answered)
            sched_yield();
        crowd->wrong += !file || !holds_batch(file, number);
        munmap((void *)file, 1);
    }
    return NULL;
}

static void run_crowd(struct engine *engine)
{
    struct crowd crowd = {.engine = engine};
    pthread_t threads[12];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_in_a_crowd, &crowd), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(crowd.wrong, 0);
    built_once_idle(engine);
}

static void many_readers_that_also_cancel_get_the_right_batches(void **state)
{
    struct engine *engine = open_engine(*state, false);
    run_crowd(engine);
    assert_int_equal(engine->stats.work.decoded, RECORDS);
    engine_close(engine);
}

static void batches_that_cannot_be_kept_are_freed_before_the_engine_sleeps(void **state)
{
    struct engine *engine = open_engine(*state, true);
    pthread_mutex_lock(&engine->lock);
    engine->batches.unused_bytes = engine->memory.total; /* as if there were no room for another arena */
    pthread_mutex_unlock(&engine->lock);
    run_crowd(engine);
    assert_null(engine->batches.unused);
    assert_null(engine->batches.discarded);
    engine_close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_batch_is_built_once_for_all_its_readers),
        RIG_TEST(prefetch_follows_a_stride_into_the_next_epoch),
        RIG_TEST(prefetch_follows_a_process_for_each_batch_and_a_change_of_stride),
        RIG_TEST(random_reads_waste_little),
        RIG_TEST(reading_far_ahead_takes_no_slots),
        RIG_TEST(early_requests_yield_until_their_reader_waits),
        RIG_TEST(a_release_that_frees_memory_wakes_a_worker_for_deferred_batches),
        RIG_TEST(a_watch_gets_only_what_is_prefetched_and_is_not_counted),
        RIG_TEST(workers_that_lingered_for_a_fast_reader_go_to_sleep),
        RIG_TEST(a_failure_is_not_remembered),
        RIG_TEST(mappings_outlast_reuse_hoarding_and_the_engine),
        RIG_TEST(many_readers_that_also_cancel_get_the_right_batches),
        RIG_TEST(batches_that_cannot_be_kept_are_freed_before_the_engine_sleeps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
