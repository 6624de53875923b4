/* feedfs.h over a source in this process, which also puts the hand-off server under the sanitizers. */
#include <signal.h>

#include "fs/engine/slots.h"
#include "tests/support/odd_floats.h"
#include "tests/unit/source_rig.h"
#include "tools/client/delivery.h"

#define RECORDS 101
#define ROWS 4
#define BATCHES 26
#define ROW_BYTES 20000

static const char spec[] = "{version: 1, batch_size: 4, last_batch: pad, tensors: {"
                           "x: {steps: [decode_raw: {dtype: uint8, shape: [20000]}]}}}";

/* Wraps what is there as a length-delimited field, after `before`. */
static void wrap(struct text *message, const char *before, uint8_t tag)
{
    struct text outer = {0};
    size_t size = message->size;
    text_add(&outer, before);
    text_append(&outer, (uint8_t[]){tag, 0x80 | (size & 127), 0x80 | (size >> 7 & 127), size >> 14}, 4);
    text_append(&outer, message->data, size);
    text_free(message);
    *message = outer;
}

/* Record N holds ROW_BYTES bytes of N + 1. */
static void add_example(struct text *shard, int number)
{
    static uint8_t row[ROW_BYTES];
    struct text record = {0};
    text_append(&record, memset(row, number + 1, sizeof row), sizeof row);
    wrap(&record, "", 0x0a);
    wrap(&record, "", 0x0a);
    wrap(&record, "\x0a\x01x", 0x12);
    wrap(&record, "", 0x0a);
    wrap(&record, "", 0x0a);
    uint8_t head[FRAME_HEADER_BYTES], tail[FRAME_TRAILER_BYTES];
    frame_write_header(kernels_best(), head, record.size);
    store_u32(tail, frame_checksum(kernels_best(), record.data, record.size));
    text_append(shard, head, sizeof head);
    text_append(shard, record.data, record.size);
    text_append(shard, tail, sizeof tail);
    text_free(&record);
}

static feedfs_source *open_source(const struct rig *rig)
{
    struct text shard = {0};
    for (int number = 0; number < RECORDS; number++)
        add_example(&shard, number);
    write_file(rig_path(rig, "0.tfrecord"), text_slice(&shard));
    text_free(&shard);

    feedfs_options *options;
    feedfs_source *source;
    feedfs_error error;
    assert_int_equal(feedfs_options_new(&options, NULL), FEEDFS_OK);
    assert_int_equal(feedfs_options_set(options, "spec-text", spec, NULL), FEEDFS_OK);
    assert_int_equal(feedfs_options_set(options, "cache-dir", rig->cache, NULL), FEEDFS_OK);
    assert_int_equal(feedfs_options_set(options, "threads", "3", NULL), FEEDFS_OK);
    if (feedfs_source_open(&source, rig->data, options, &error) != FEEDFS_OK)
        fail_msg("%s", error.message);
    feedfs_options_free(options);
    return source;
}

static feedfs_view *open_view(const feedfs_source *source)
{
    feedfs_view *view;
    assert_int_equal(feedfs_view_connect(&view, feedfs_source_address(source), NULL, NULL), FEEDFS_OK);
    return view;
}

static bool is_batch(const feedfs_batch *batch, uint64_t number)
{
    const uint8_t *data = feedfs_tensor_data(feedfs_batch_find(batch, "x"));
    for (uint64_t record = number * ROWS; record < (number + 1) * ROWS; record++, data += ROW_BYTES) {
        if (data[0] != (record < RECORDS ? record + 1 : 0) || memcmp(data, data + 1, ROW_BYTES - 1) != 0)
            return false;
    }
    return feedfs_batch_number(batch) == number;
}

static void a_batch_outlives_its_view_and_source(void **state)
{
    feedfs_source *source = open_source(*state);
    feedfs_view *view = open_view(source);
    assert_int_equal(feedfs_view_batches(view), BATCHES);
    assert_int_equal(feedfs_view_steps(view, 1, 3, 4), 7);
    assert_int_equal(feedfs_view_steps(view, BATCHES, 0, 4), 0);
    assert_non_null(strstr(feedfs_view_info(view), feedfs_view_fingerprint(view)));

    feedfs_batch *batch, *none;
    feedfs_error error;
    assert_int_equal(feedfs_view_take(view, UINT64_MAX, 0, &none, &error), FEEDFS_ERR_RANGE);
    assert_int_equal(feedfs_view_take(view, 2, BATCHES - 1, &batch, &error), FEEDFS_OK);
    feedfs_source_close(source);
    assert_int_equal(feedfs_view_take(view, 0, 0, &none, &error), FEEDFS_ERR_IO);
    assert_null(none);
    feedfs_view_close(view);

    assert_true(is_batch(batch, BATCHES - 1) && feedfs_batch_epoch(batch) == 2 &&
                feedfs_batch_rows(batch) == 1);
    const feedfs_tensor *valid = feedfs_batch_tensor_at(batch, 0);
    assert_string_equal(feedfs_tensor_name(valid), "valid");
    assert_string_equal(feedfs_dtype_name(feedfs_tensor_dtype(valid)), "bool");
    assert_true(feedfs_tensor_ndim(valid) == 1 && feedfs_tensor_shape(valid)[0] == ROWS);
    assert_memory_equal(feedfs_tensor_data(valid), "\1\0\0\0", feedfs_tensor_bytes(valid));
    assert_null(feedfs_batch_tensor_at(batch, 2));
    assert_null(feedfs_batch_find(batch, "y"));
    feedfs_batch_release(batch);
}

static void wrong_options_are_refused(void **state)
{
    (void)state;
    static const char *const wrong[][2] = {{"threads", "0"}, {"seed", "-1"},      {"memory", "0"},
                                           {"spec", NULL},   {"no-cache", "yes"}, {"batch_size", "4"}};
    feedfs_options *options;
    feedfs_error error;
    assert_int_equal(feedfs_options_new(&options, NULL), FEEDFS_OK);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(feedfs_options_set(options, wrong[i][0], wrong[i][1], &error), FEEDFS_ERR_USAGE);
        assert_non_null(strstr(error.message, wrong[i][0]));
    }
    feedfs_options_free(options);
    feedfs_view *view;
    assert_int_equal(feedfs_view_connect(&view, "feedfs-0", NULL, NULL), FEEDFS_ERR_USAGE);
}

static void a_delivery_names_its_slot(void **state)
{
    feedfs_source *source = open_source(*state);
    feedfs_view *view = open_view(source), *twin;
    assert_int_equal(client_open_for_device(&twin, view, DEFER_FINISH, NULL), FEEDFS_OK);
    struct batch_file header = {0};
    for (uint64_t number = 0; number < BATCHES; number += 1 + number % 3) {
        while (!client_is_ready(twin, 0, number))
            usleep(100);
        struct delivery delivery;
        assert_int_equal(client_receive(twin, 0, number, &delivery, &header, NULL), FEEDFS_OK);
        uint8_t first;
        assert_int_equal(pread(delivery.anchor, &first, 1, (off_t)batch_file_find(&header, "x")->offset), 1);
        assert_true(first == number * ROWS + 1 && delivery.capacity >= delivery.size);
        delivery_close(&delivery);
    }
    batch_file_free(&header);
    feedfs_view_close(twin);
    feedfs_view_close(view);
    feedfs_source_close(source);
}

struct wanderer {
    pthread_t thread;
    feedfs_view *view;
    unsigned seed;
    _Atomic unsigned taken;
    _Atomic bool has_ended;
    bool saw_wrong_bytes;
};

/* Mostly in step, with jumps, new strides, writes and one batch held for long, until the source closes. */
static void *wander(void *argument)
{
    struct wanderer *self = argument;
    feedfs_batch *batch, *held = NULL;
    uint64_t epoch = 0, number = 0, stride = 1;
    while (feedfs_view_take(self->view, epoch, number, &batch, NULL) == FEEDFS_OK) {
        self->saw_wrong_bytes |= !is_batch(batch, number);
        int chance = rand_r(&self->seed) % 16;
        if (chance == 0) {
            self->saw_wrong_bytes |= held && !is_batch(held, feedfs_batch_number(held));
            feedfs_batch_release(held);
            held = batch;
        } else {
            if (chance == 1)
                memset(feedfs_tensor_data(feedfs_batch_find(batch, "x")), 255, ROW_BYTES);
            feedfs_batch_release(batch);
        }
        if (chance == 2)
            feedfs_view_set_stride(self->view, stride = (uint64_t)rand_r(&self->seed) % 4);
        number = chance == 3 ? (uint64_t)rand_r(&self->seed) % BATCHES : number + stride;
        epoch += number / (BATCHES + 2);
        number %= BATCHES + 2;
        self->taken++;
    }
    feedfs_batch_release(held);
    self->has_ended = true;
    return NULL;
}

static void readers_wander_until_the_source_closes(void **state)
{
    feedfs_source *source = open_source(*state);
    struct wanderer wanderers[4];
    for (unsigned i = 0; i < COUNT_OF(wanderers); i++) {
        wanderers[i] = (struct wanderer){.view = open_view(source), .seed = i};
        assert_int_equal(pthread_create(&wanderers[i].thread, NULL, wander, &wanderers[i]), 0);
    }
    for (unsigned i = 0; i < COUNT_OF(wanderers); i++) {
        while (wanderers[i].taken < 500 && !wanderers[i].has_ended)
            usleep(1000);
    }
    feedfs_source_close(source);
    for (unsigned i = 0; i < COUNT_OF(wanderers); i++) {
        pthread_join(wanderers[i].thread, NULL);
        assert_true(wanderers[i].taken >= 500 && !wanderers[i].saw_wrong_bytes);
        feedfs_view_close(wanderers[i].view);
    }
}

static void note_float_control(void *out, const char *message)
{
    (void)message;
    *(uint64_t *)out = float_control();
}

/* Any inexact result in the host's mode ends the test with SIGFPE. */
static void the_hosts_floating_point_mode_is_used_only_by_the_host(void **state)
{
    struct rig *rig = *state;
    feedfs_source_close(open_source(rig));
    feedfs_options *options;
    feedfs_source *source = NULL;
    feedfs_view *view = NULL;
    feedfs_batch *batch = NULL;
    char *stats = NULL;
    uint64_t in_callback = 0;
    assert_int_equal(feedfs_options_new(&options, NULL), FEEDFS_OK);
    feedfs_options_on_notice(options, note_float_control, &in_callback);
    set_odd_floats(FE_ALL_EXCEPT);
    uint64_t before = float_control();
    bool failed =
        feedfs_options_set(options, "memory", "0.3G", NULL) ||
        feedfs_options_set(options, "cache-dir", "/dev/null/gives-a-notice", NULL) ||
        feedfs_options_set(
            options, "spec-text",
            "{version: 1, tensors: {x: {steps: [decode_raw: {dtype: uint8, shape: [20000]}, scale: 0.1]}}}",
            NULL) ||
        feedfs_source_open(&source, rig->data, options, NULL) ||
        feedfs_view_connect(&view, feedfs_source_address(source), NULL, NULL) ||
        feedfs_view_take(view, 0, 0, &batch, NULL) || feedfs_source_stats(source, &stats, NULL);
    feedfs_view_close(view);
    feedfs_source_close(source);
    uint64_t after = float_control();
    fesetenv(FE_DFL_ENV);

    assert_false(failed);
    assert_true(in_callback == before && after == before);
    const float *values = feedfs_tensor_data(feedfs_batch_find(batch, "x"));
    for (size_t row = 0; row < feedfs_batch_rows(batch); row++)
        assert_true(values[row * ROW_BYTES] == (float)(row + 1) * 0.1f);
    feedfs_batch_release(batch);
    feedfs_options_free(options);
    free(stats);
}

/* The kernel forgets the signal at each unlock, and its default, SIGIO, would end the host. */
static void a_reused_slots_lease_signals_harmlessly(void **state)
{
    (void)state;
    struct slot_pool pool;
    slot_pool_init(&pool);
    for (int round = 0; round < 3; round++) {
        struct slot *slot;
        assert_int_equal(slot_take(&pool, 100, true, 1 << 20, &slot, NULL), FEEDFS_OK);
        assert_int_equal(fcntl(slot->anchor, F_GETSIG), SIGURG);
        slot_give_back(&pool, slot);
    }
    assert_int_equal(slot_pool_counts(&pool).reuses, pool.leases_work ? 2 : 0);
    slot_pool_close(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_batch_outlives_its_view_and_source),
        RIG_TEST(wrong_options_are_refused),
        RIG_TEST(a_delivery_names_its_slot),
        RIG_TEST(readers_wander_until_the_source_closes),
        cmocka_unit_test(a_reused_slots_lease_signals_harmlessly),
        RIG_TEST(the_hosts_floating_point_mode_is_used_only_by_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
