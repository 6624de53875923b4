/* The stager, on a real source and the stand-in driver, which ends the process at any breach or leak. */
#include <dirent.h>
#include <fcntl.h>
#include <fenv.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/gpu/stand_in.h"
#include "tests/unit/remove_tree.h"
#include "tools/gpu/stager.h"

#ifndef GPU_FOLDER
#define GPU_FOLDER "build/gpu"
#endif

enum { FIXED_BATCHES = 1000, FIXED_VALUES = 400 };

static char cache[] = "/tmp/feedfs-stager-XXXXXX";
static feedfs_source *source;
static struct driver gpu;
static cuda_stream trainer;
static feedfs_view *view;
static feedfs_stager *stager;
static feedfs_error error;

#define OK(call)                                                                                             \
    do {                                                                                                     \
        if ((call) != FEEDFS_OK)                                                                             \
            fail_msg("%s", error.message);                                                                   \
    } while (0)

/* The context is current only for the one call, so that the stager has to enter it by itself. */
#define GPU(function, ...)                                                                                   \
    do {                                                                                                     \
        OK(driver_enter(&gpu, &error));                                                                      \
        OK(DRIVER_CALL(&gpu, &error, function, __VA_ARGS__));                                                \
        driver_leave(&gpu);                                                                                  \
    } while (0)

/* The linker sends the stager's calls to the client through these, so that a test can meddle. */
static struct {
    bool drops_tickets, renames_slots, is_always_ready, has_bad_batch;
    uint64_t bad_batch, slot_names, late_twins;
} meddling;

__typeof__(client_receive) __real_client_receive, __wrap_client_receive;
__typeof__(client_is_ready) __real_client_is_ready, __wrap_client_is_ready;
__typeof__(feedfs_view_take) __real_feedfs_view_take, __wrap_feedfs_view_take;

feedfs_status __wrap_client_receive(feedfs_view *from, uint64_t epoch, uint64_t number, struct delivery *out,
                                    struct batch_file *header, feedfs_error *err)
{
    if (meddling.has_bad_batch && number == meddling.bad_batch)
        return error_set(err, FEEDFS_ERR_DATA, "a bad record");
    TRY(__real_client_receive(from, epoch, number, out, header, err));
    if (meddling.renames_slots)
        out->slot = ++meddling.slot_names;
    if (meddling.drops_tickets) {
        close(out->ticket);
        out->ticket = open("/dev/null", O_RDONLY);
    }
    return FEEDFS_OK;
}

feedfs_status __wrap_feedfs_view_take(feedfs_view *from, uint64_t epoch, uint64_t number, feedfs_batch **out,
                                      feedfs_error *err)
{
    if (meddling.late_twins == 0)
        return __real_feedfs_view_take(from, epoch, number, out, err);
    meddling.late_twins--;
    return error_set(err, FEEDFS_ERR_STOPPED, "not yet");
}

bool __wrap_client_is_ready(feedfs_view *from, uint64_t epoch, uint64_t number)
{
    return meddling.is_always_ready || __real_client_is_ready(from, epoch, number);
}

static int open_source(void **state)
{
    (void)state;
    feedfs_options *options;
    memset(&meddling, 0, sizeof meddling);
    *stand_in() = (struct stand_in){.alive = stand_in()->alive};
    OK(feedfs_options_new(&options, &error));
    OK(feedfs_options_set(options, "cache-dir", cache, &error));
    OK(feedfs_options_set(options, "no-cache", "true", &error));
    OK(feedfs_options_set(options, "threads", "2", &error));
    OK(feedfs_source_open(&source, GPU_FOLDER "/sample", options, &error));
    feedfs_options_free(options);
    return 0;
}

static void close_stager(void)
{
    feedfs_stager_close(stager);
    feedfs_view_close(view);
    stager = NULL;
    view = NULL;
}

static int close_source(void **state)
{
    (void)state;
    close_stager();
    feedfs_source_close(source);
    assert_int_equal(stand_in()->alive, 2); /* the test's own context and stream */
    return 0;
}

static void open_stager(const char *name)
{
    OK(feedfs_view_connect(&view, feedfs_source_address(source), name, &error));
    OK(feedfs_stager_open(&stager, view, 0, &error));
}

static feedfs_batch *take(uint64_t epoch, uint64_t number)
{
    feedfs_batch *batch;
    OK(feedfs_stager_take(stager, epoch, number, trainer, &batch, &error));
    return batch;
}

/* The stand-in's device memory is ordinary memory, so a test can look at it. Releases the batch. */
static void assert_as_on_the_cpu(feedfs_batch *staged)
{
    feedfs_batch *wanted;
    struct stand_in before = *stand_in();
    stand_in()->fail_until = 0;
    GPU(cuStreamSynchronize, trainer);
    *stand_in() = before;

    OK(feedfs_view_take(view, feedfs_batch_epoch(staged), feedfs_batch_number(staged), &wanted, &error));
    assert_int_equal(feedfs_batch_rows(staged), feedfs_batch_rows(wanted));
    assert_int_equal(feedfs_batch_tensor_count(staged), feedfs_batch_tensor_count(wanted));
    for (size_t i = 0; i < feedfs_batch_tensor_count(wanted); i++) {
        const feedfs_tensor *a = feedfs_batch_tensor_at(staged, i), *b = feedfs_batch_tensor_at(wanted, i);
        assert_string_equal(feedfs_tensor_name(a), feedfs_tensor_name(b));
        assert_int_equal(feedfs_tensor_dtype(a), feedfs_tensor_dtype(b));
        assert_int_equal(feedfs_tensor_ndim(a), feedfs_tensor_ndim(b));
        assert_memory_equal(feedfs_tensor_shape(a), feedfs_tensor_shape(b),
                            feedfs_tensor_ndim(b) * sizeof(uint64_t));
        assert_int_equal((uintptr_t)feedfs_tensor_data(a) % 256, 0);
        assert_int_equal(feedfs_tensor_bytes(a), feedfs_tensor_bytes(b));
        assert_memory_equal(feedfs_tensor_data(a), feedfs_tensor_data(b), feedfs_tensor_bytes(b));
    }
    feedfs_batch_release(wanted);
    feedfs_batch_release(staged);
}

/* Another reader runs the engine through its pool, so that any slot that nothing holds is overwritten. */
static void churn_slots(uint64_t first)
{
    for (uint64_t i = 0; i < 200; i++) {
        feedfs_batch *batch;
        OK(feedfs_view_take(view, 99, (first + i) % FIXED_BATCHES, &batch, &error));
        feedfs_batch_release(batch);
    }
}

/* The slowest of trainers: it releases each batch at once, and its reads run only when something waits. */
static size_t count_wrong_values_of_an_epoch(uint64_t epoch)
{
    int64_t *seen;
    GPU(cuMemHostAlloc, (void **)&seen, FIXED_BATCHES * FIXED_VALUES * sizeof *seen, 0);
    for (uint64_t number = 0; number < FIXED_BATCHES; number++) {
        feedfs_batch *batch = take(epoch, number);
        cuda_address row = (uintptr_t)feedfs_tensor_data(feedfs_batch_find(batch, "row"));
        GPU(cuMemcpyDtoHAsync, seen + number * FIXED_VALUES, row, FIXED_VALUES * sizeof *seen, trainer);
        feedfs_batch_release(batch);
        if (number % 200 == 50)
            churn_slots(number + 300);
    }
    GPU(cuStreamSynchronize, trainer);
    size_t wrong = 0;
    for (int64_t i = 0; i < FIXED_BATCHES * FIXED_VALUES; i++)
        wrong += seen[i] != i;
    GPU(cuMemFreeHost, seen);
    return wrong;
}

static uint64_t slots_made(void)
{
    char *json;
    OK(feedfs_source_stats(source, &json, &error));
    uint64_t count = strtoull(strchr(strstr(json, "\"slots_made\""), ':') + 1, NULL, 10);
    free(json);
    return count;
}

static void a_thousand_batches_arrive_straight_from_their_slots(void **state)
{
    (void)state;
    open_stager("fixed");
    assert_int_equal(count_wrong_values_of_an_epoch(0), 0);
    assert_string_equal(stager_report(stager).route, "direct");
    assert_int_equal(stand_in()->bytes_from_allocated, 0);
    assert_int_equal(stand_in()->bytes_from_registered, FIXED_BATCHES * (FIXED_VALUES * 8 + 4 * 4));
    assert_in_range(stand_in()->registrations, 1, min_u64(slots_made(), FIXED_BATCHES / 5));
    assert_in_range(stand_in()->device_allocations, 1, 5);
    print_message("%llu registrations, %llu slots\n", (unsigned long long)stand_in()->registrations,
                  (unsigned long long)slots_made());
}

/* This is what gives the test above its force. */
static void a_ticket_released_before_its_event_spoils_batches(void **state)
{
    (void)state;
    meddling.drops_tickets = true;
    open_stager("fixed");
    assert_int_not_equal(count_wrong_values_of_an_epoch(0), 0);
}

static void without_pinning_a_fixed_ring_is_used_and_reported(void **state)
{
    (void)state;
    stand_in()->no_read_only_pins = true;
    open_stager("fixed");
    assert_int_equal(count_wrong_values_of_an_epoch(0), 0);
    assert_int_equal(stand_in()->host_allocations, UPLOAD_LANES + 1);
    char *json;
    OK(feedfs_stager_stats(stager, &json, &error));
    assert_non_null(strstr(json, "\"direct_batches\": 0, \"staged_batches\": 1000,"));
    assert_non_null(
        strstr(json, "\"route\": \"staged\", \"why_staged\": \"this GPU or its driver cannot pin"));
    free(json);
}

static void slots_that_never_return_are_let_go(void **state)
{
    (void)state;
    meddling.renames_slots = true;
    open_stager("fixed");
    assert_int_equal(count_wrong_values_of_an_epoch(0), 0);
    assert_int_equal(count_wrong_values_of_an_epoch(1), 0);
    assert_int_equal(stand_in()->registrations, MAX_PINS);
    assert_int_equal(stand_in()->registered, 0);
    assert_string_equal(stager_report(stager).route, "mixed");
}

static void varying_and_empty_tensors_arrive_on_both_routes(void **state)
{
    (void)state;
    for (int staged = 0; staged < 2; staged++) {
        stand_in()->no_read_only_pins = staged;
        stand_in()->device_allocations = 0;
        open_stager("ragged");
        for (uint64_t number = 0; number < 200; number++)
            assert_as_on_the_cpu(take(0, number));
        assert_in_range(stand_in()->device_allocations, 1, 40);
        close_stager();
    }
}

/* The last real batch is partly padding, and the one after it wholly. */
static void check_pictures(const char *name)
{
    open_stager(name);
    uint64_t batches = feedfs_view_batches(view), numbers[] = {0, 1, batches - 1, batches};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_as_on_the_cpu(take(3, numbers[i]));
}

static void the_kernel_gives_the_bytes_that_the_cpu_gives(void **state)
{
    (void)state;
    for (int from_ptx = 0; from_ptx < 2; from_ptx++) {
        stand_in()->no_cubins = from_ptx;
        stand_in()->launches = 0;
        check_pictures("pictures");
        struct stager_report report = stager_report(stager);
        if (report.why_no_kernel && strstr(report.why_no_kernel, "without nvcc"))
            skip();
        assert_int_equal(stand_in()->launches, 4 * report.sent.direct_batches);
        /* Every value crossed as one byte, beside each row's id and its flag. */
        assert_int_equal(report.sent.bytes,
                         report.sent.direct_batches * 37 * (3 * (9 * 13 + 7 * 5 + 35 * 33) + 64 + 4 + 1));
        close_stager();
    }
}

static void augmented_copies_cross_as_bytes(void **state)
{
    (void)state;
    check_pictures("augmented");
    struct stager_report report = stager_report(stager);
    if (report.why_no_kernel && strstr(report.why_no_kernel, "without nvcc"))
        skip();
    assert_int_equal(stand_in()->launches, 2 * report.sent.direct_batches);
    assert_int_equal(report.sent.bytes,
                     report.sent.direct_batches * 37 * (3 * (2 * 11 * 8 + 3 * 5 * 7) + 4 + 1));
}

static void the_trainers_rounding_does_not_reach_the_kernels_numbers(void **state)
{
    (void)state;
    open_stager("pictures");
    fesetround(FE_UPWARD);
    feedfs_batch *staged = take(0, 0);
    fesetround(FE_TONEAREST);
    assert_as_on_the_cpu(staged);
}

static void without_the_kernel_the_host_does_its_steps(void **state)
{
    (void)state;
    strcpy(stand_in()->fail_function, "cuModuleLoadData");
    check_pictures("pictures");
    assert_int_equal(stand_in()->launches, 0);
    assert_non_null(stager_report(stager).why_no_kernel);
}

static void a_batch_is_sent_once_however_often_its_check_times_out(void **state)
{
    (void)state;
    open_stager("fixed");
    feedfs_stager_set_stride(stager, 0);
    meddling.late_twins = 3;
    feedfs_batch *batch;
    for (int i = 0; i < 3; i++)
        assert_int_equal(feedfs_stager_take(stager, 0, i / 2, trainer, &batch, &error), FEEDFS_ERR_STOPPED);
    assert_as_on_the_cpu(take(0, 1));
    assert_int_equal(stager_report(stager).sent.direct_batches, 2);
}

static void two_batches_go_ahead_along_the_stride(void **state)
{
    (void)state;
    meddling.is_always_ready = true;
    open_stager("fixed");
    feedfs_stager_set_stride(stager, 7);
    for (uint64_t step = 0; step < 5; step++) {
        assert_as_on_the_cpu(take(0, 2 + 7 * step));
        assert_int_equal(stager_report(stager).sent.direct_batches, step + 3);
    }
    const uint64_t jumps[][2] = {{1, 37}, {1, 37}, {1, 51}, {0, 58}, {0, 999}, {0, 0}};
    for (size_t i = 0; i < COUNT_OF(jumps); i++) {
        feedfs_batch *batch = take(jumps[i][0], jumps[i][1]);
        assert_int_equal(feedfs_batch_epoch(batch), jumps[i][0]);
        assert_int_equal(feedfs_batch_number(batch), jumps[i][1]);
        assert_as_on_the_cpu(batch);
    }
}

static void a_bad_batch_ahead_fails_only_in_its_turn(void **state)
{
    (void)state;
    meddling.is_always_ready = meddling.has_bad_batch = true;
    meddling.bad_batch = 1;
    open_stager("fixed");
    assert_as_on_the_cpu(take(0, 0));
    feedfs_batch *batch;
    assert_int_equal(feedfs_stager_take(stager, 0, 1, trainer, &batch, &error), FEEDFS_ERR_DATA);
    assert_string_equal(error.message, "a bad record");
    assert_null(batch);
    assert_as_on_the_cpu(take(0, 2));
    assert_int_equal(feedfs_stager_take(stager, 0, FIXED_BATCHES, trainer, &batch, &error), FEEDFS_ERR_RANGE);
}

static void *release_all(void *batches)
{
    for (feedfs_batch **batch = batches; *batch; batch++)
        feedfs_batch_release(*batch);
    return NULL;
}

static void batches_outlive_their_stager_and_any_thread_releases_them(void **state)
{
    (void)state;
    feedfs_batch *early[11] = {0}, *late[10];
    pthread_t thread;
    open_stager("fixed");
    for (uint64_t i = 0; i < 10; i++)
        early[i] = take(0, i);
    assert_int_equal(pthread_create(&thread, NULL, release_all, early), 0);
    for (uint64_t i = 0; i < 10; i++)
        late[i] = take(0, 10 + i);
    pthread_join(thread, NULL);
    feedfs_stager_close(stager);
    stager = NULL;
    assert_int_equal(stand_in()->registered, 0);
    for (uint64_t i = 0; i < 10; i++)
        assert_as_on_the_cpu(late[i]);
}

static void a_forked_child_is_told_and_calls_no_driver(void **state)
{
    (void)state;
    open_stager("fixed");
    feedfs_batch *held = take(0, 0), *batch;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        _exit(feedfs_stager_take(stager, 0, 1, NULL, &batch, &error) != FEEDFS_ERR_USAGE ||
              !strstr(error.message, "fork"));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_as_on_the_cpu(held);
}

static size_t count_entries(const char *path)
{
    size_t count = 0;
    DIR *folder = opendir(path);
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

/* The source's descriptors come and go with its slots, so they are counted with no source open. */
static void assert_leaves_nothing(void (*work)(void))
{
    close_source(NULL);
    size_t descriptors = count_entries("/proc/self/fd");
    open_source(NULL);
    work();
    close_source(NULL);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    char line[4400];
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    while (fgets(line, sizeof line, maps))
        assert_null(strstr(line, "/memfd:"));
    fclose(maps);
    open_source(NULL);
}

static void abandon_many_stagers(void)
{
    OK(feedfs_view_connect(&view, feedfs_source_address(source), "fixed", &error));
    for (int cycle = 0; cycle < 1000; cycle++) {
        OK(feedfs_stager_open(&stager, view, 0, &error));
        feedfs_batch_release(take(0, 0));
        feedfs_stager_close(stager);
    }
    stager = NULL;
}

static void closing_early_frees_everything(void **state)
{
    (void)state;
    assert_leaves_nothing(abandon_many_stagers);
}

/* Each call either says which driver function failed, or does its job by another way. */
static void run_under_faults(void)
{
    feedfs_status status = feedfs_stager_open(&stager, view, 0, &error);
    for (uint64_t number = 0; stager && number < 4; number++) {
        feedfs_batch *batch;
        feedfs_status taken = feedfs_stager_take(stager, 0, number, trainer, &batch, &error);
        if (taken == FEEDFS_OK)
            assert_as_on_the_cpu(batch);
        else
            status = taken;
    }
    feedfs_stager_close(stager);
    stager = NULL;
    if (status != FEEDFS_OK) {
        assert_int_equal(status, FEEDFS_ERR_DEVICE);
        assert_non_null(strstr(error.message, "GPU 0: cu"));
        assert_non_null(strstr(error.message, " failed: injected failure (CUDA error 999)"));
    }
    assert_int_equal(stand_in()->alive, 2);
}

/* One call fails, or that and all after it, on each route. */
static void fail_each_call_in_turn(void)
{
    unsigned runs = 0;
    meddling.is_always_ready = true;
    OK(feedfs_view_connect(&view, feedfs_source_address(source), "pictures@batch_size=1", &error));
    for (int mode = 0; mode < 4; mode++) {
        for (uint64_t call = 1; call == 1 || stand_in()->failures > 0; call++, runs++) {
            *stand_in() = (struct stand_in){.alive = 2,
                                            .fail_from = call,
                                            .fail_until = mode & 1 ? UINT64_MAX : call,
                                            .no_read_only_pins = mode & 2};
            run_under_faults();
        }
    }
    stand_in()->fail_from = stand_in()->fail_until = 0;
    assert_true(runs > 400);
    print_message("%u runs\n", runs);
}

static void every_driver_error_ends_in_a_message_or_a_fallback(void **state)
{
    (void)state;
    assert_leaves_nothing(fail_each_call_in_turn);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_source, close_source)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_thousand_batches_arrive_straight_from_their_slots),
        TEST(a_ticket_released_before_its_event_spoils_batches),
        TEST(without_pinning_a_fixed_ring_is_used_and_reported),
        TEST(slots_that_never_return_are_let_go),
        TEST(varying_and_empty_tensors_arrive_on_both_routes),
        TEST(the_kernel_gives_the_bytes_that_the_cpu_gives),
        TEST(augmented_copies_cross_as_bytes),
        TEST(the_trainers_rounding_does_not_reach_the_kernels_numbers),
        TEST(without_the_kernel_the_host_does_its_steps),
        TEST(a_batch_is_sent_once_however_often_its_check_times_out),
        TEST(two_batches_go_ahead_along_the_stride),
        TEST(a_bad_batch_ahead_fails_only_in_its_turn),
        TEST(batches_outlive_their_stager_and_any_thread_releases_them),
        TEST(a_forked_child_is_told_and_calls_no_driver),
        TEST(closing_early_frees_everything),
        TEST(every_driver_error_ends_in_a_message_or_a_fallback),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (!mkdtemp(cache) || driver_open(&gpu, 0, NULL) != FEEDFS_OK)
        return 1;
    GPU(cuStreamCreate, &trainer, CUDA_STREAM_NON_BLOCKING);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    GPU(cuStreamDestroy, trainer);
    driver_close(&gpu);
    return remove_tree(cache) != 0 || failed;
}
