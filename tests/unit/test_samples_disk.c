/* The disk cache under damage, crashes and limits, and its stored format. */
#include "tests/unit/samples_model.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cache/samples/inventory.h"
#include "cache/samples/quota.h"
#include "cache/samples/worker.h"
#include "cache/samples/writer.h"

#define PLENTY (64 * MIB)

static const struct data ROWS = {.recipe = 1, .contents = 10, .records = 1000, .size = 272};
static const struct data PICTURES = {.recipe = 2, .contents = 10, .records = 10, .size = 40000};

/* How many files of the cache match, and the path of the first. */
static size_t find_files(const char *folder, const char *pattern, char path[PATH_MAX])
{
    glob_t found = {0};
    snprintf(path, PATH_MAX, "%s/v1/samples/%s", folder, pattern);
    size_t count = glob(path, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    if (count)
        snprintf(path, PATH_MAX, "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static off_t size_of(const char *path)
{
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    return file.st_size;
}

static void flip(const char *path, off_t at)
{
    int fd = open(path, O_RDWR);
    uint8_t byte = 0;
    assert_int_equal(pread(fd, &byte, 1, at), 1);
    byte ^= (uint8_t)(1 << at % 8);
    assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    close(fd);
}

static void count_damage(void *count, const char *path, const char *cause)
{
    (void)path, (void)cause;
    ++*(size_t *)count;
}

static bool go_on(void *context, uint64_t bytes)
{
    (void)context, (void)bytes;
    return true;
}

struct survey {
    struct store *store;
    size_t folders, damaged;
    uint64_t samples, bytes;
};

static void survey_folder(void *context, const struct sample_folder *folder)
{
    struct survey *survey = context;
    survey->folders++;
    survey->samples += folder->samples;
    survey->bytes += folder->bytes;
    inventory_verify(survey->store, folder->name,
                     &(struct inventory_check){count_damage, go_on, &survey->damaged});
}

static struct survey survey_of(const char *folder)
{
    struct survey survey = {0};
    assert_int_equal(store_open(&survey.store, folder, NULL, NULL), FEEDFS_OK);
    inventory_list(survey.store, survey_folder, &survey);
    store_close(survey.store);
    return survey;
}

static void a_flip_at_any_byte_is_noticed(void **state)
{
    const struct data tiny = {.recipe = 3, .records = 2, .size = 8};
    static const char *const files[] = {"*/*.seg", "*/roster"};
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        for (off_t at = 0, size = 1; at < size; at++) {
            remove_tree(*state);
            run_once(*state, tiny, 0, PLENTY);
            assert_int_equal(find_files(*state, files[i], path), 1);
            size = size_of(path);
            flip(path, at);
            assert_int_equal(survey_of(*state).damaged, 1);
            struct tally tally = run_once(*state, tiny, at % 2 ? MIB : 0, PLENTY);
            assert_int_equal(tally.made, i == 1 ? 0 : at < 6 * 24L ? 1 : 6);
            assert_int_equal(run_once(*state, tiny, 0, PLENTY).hits, 6);
        }
    }
    assert_int_equal(survey_of(*state).damaged, 0); /* the manifest was written again */
}

enum harm { FLIP, CUT, ZERO, REMOVE, HARMS };

static void do_harm(const char *folder, enum harm harm)
{
    char path[PATH_MAX];
    assert_true(find_files(folder, "*/*.[st][em][gp]", path));
    off_t size = size_of(path);
    if (harm == FLIP)
        flip(path, 100);
    if (harm == CUT || harm == ZERO)
        assert_int_equal(truncate(path, 1000), 0);
    if (harm == ZERO)
        assert_int_equal(truncate(path, size), 0);
    if (harm == REMOVE)
        remove_tree(folder);
}

static void harm_in_use_is_counted_and_mended(void **state)
{
    for (unsigned round = 0; round < 8 * HARMS; round++) {
        struct data data = round & 1 ? ROWS : PICTURES;
        bool published = round & 2;
        uint64_t memory = (round & 4) && published ? PLENTY : 0, count = SHARDS * data.records;
        if (published)
            run_once(*state, data, 0, PLENTY);
        struct user *user = user_open(*state, data, memory, PLENTY);
        if (!published)
            user_epoch(user, 0);
        do_harm(*state, round / 8);

        struct tally tally = user_epoch(user, 2);
        assert_in_range(tally.made, 1, round / 8 == FLIP ? 1 : count);
        assert_int_equal(samples_usage(user->samples).faults, tally.made);
        samples_sync(user->samples);
        user_epoch(user, 3);
        assert_int_equal(user_epoch(user, 4).hits, count);
        user_close(user);
        run_once(*state, data, 0, PLENTY);
        assert_int_equal(run_once(*state, data, 0, PLENTY).hits, count);
        remove_tree(*state);
    }
}

static void a_segment_is_good_only_where_it_was_made(void **state)
{
    char first[PATH_MAX], second[PATH_MAX];
    struct data other = ROWS;
    other.recipe = 2;
    run_once(*state, ROWS, 0, PLENTY);
    run_once(*state, other, 0, PLENTY);
    struct user *user = user_open(*state, other, 0, PLENTY);
    assert_int_equal(find_files(*state, "*1-*/*.seg", first), 1);
    assert_int_equal(find_files(*state, "*2-*/*.seg", second), 1);
    assert_int_equal(rename(first, second), 0);
    assert_int_equal(user_epoch(user, 0).hits, 0);
    user_close(user);
}

static void a_killed_writer_costs_only_what_it_had_not_published(void **state)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct user *user = user_open(*state, ROWS, 0, PLENTY);
        user_epoch(user, 0);
        samples_sync(user->samples);
        user_attach(user, PICTURES);
        user_epoch(user, 0);
        raise(SIGKILL);
    }
    int status;
    char path[PATH_MAX];
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    assert_int_equal(find_files(*state, "*/*.tmp", path), 1);
    assert_int_equal(run_once(*state, ROWS, 0, PLENTY).hits, 3000);
    assert_int_equal(run_once(*state, PICTURES, 0, PLENTY).made, 30);
    assert_int_equal(find_files(*state, "*/*.tmp", path), 0);
}

static void processes_share_one_limit(void **state)
{
    const uint64_t limit = MIB;
    struct user *watcher = user_open(*state, ROWS, 0, limit);
    for (uint64_t i = 0; i < 4; i++) {
        pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0) {
            struct data data = i % 2 ? ROWS : PICTURES;
            data.recipe = 10 + i;
            struct user *user = user_open(*state, data, 0, limit);
            struct tally tally = user_tally(user, i);
            user_close(user);
            _exit(tally.wrong != 0);
        }
    }
    for (int running = 4, status; running;) {
        struct quota quota;
        assert_true(quota_lock(&quota, watcher->store, QUOTA_LONG_WAIT_US));
        assert_in_range(quota_measure(watcher->store), 0, limit);
        quota_unlock(&quota);
        if (waitpid(-1, &status, WNOHANG) > 0) {
            assert_int_equal(status, 0);
            running--;
        }
        usleep(100);
    }
    assert_in_range(survey_of(*state).bytes, limit / 2, limit);
    user_close(watcher);
}

static void the_longest_unused_goes_first_and_none_in_use(void **state)
{
    const uint64_t limit = 3 * MIB; /* for three of these */
    struct data sets[4];
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        sets[i] = (struct data){.recipe = 1 + i, .records = 1000, .size = 272};
    struct user *busy = user_open(*state, sets[0], 0, limit);
    user_epoch(busy, 0);
    static const size_t order[] = {1, 2, 1, 3};
    char path[PATH_MAX], note[PATH_MAX + 16];
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        usleep(20000); /* file times are coarse */
        run_once(*state, sets[order[i]], 0, limit);
        if (i == 1) {
            assert_int_equal(find_files(*state, "*3-*", path), 1);
            snprintf(note, sizeof note, "%s/notes.seg", path);
            close(creat(note, 0600));
        }
    }
    assert_int_equal(user_epoch(busy, 1).hits, 3000);
    assert_int_equal(run_once(*state, sets[1], 0, limit).hits, 3000);
    assert_int_equal(run_once(*state, sets[3], 0, limit).hits, 3000);
    assert_int_equal(find_files(*state, "*3-*/*", path), 1);
    assert_string_equal(path, note);
    assert_true(inventory_trim(busy->store, 0) > 0);
    user_close(busy);
    assert_int_equal(survey_of(*state).samples, 3000);
}

static void thousands_of_segments_need_few_descriptors(void **state)
{
    const struct data data = {.recipe = 1, .records = 700, .size = 20};
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max}), 0);
    for (uint64_t i = 0; i < SHARDS * data.records; i += 100) {
        struct user *user = user_open(*state, data, 0, PLENTY);
        struct sample_worker *worker = sample_worker_new(user->samples, NULL);
        struct arena scratch = {0};
        for (uint64_t index = i; index < i + 100; index++) {
            user_visit(user, worker, &scratch, index, &(struct tally){0});
            sample_flush(worker);
            writer_publish(user->shards[0]->set);
        }
        arena_free(&scratch);
        sample_worker_free(worker);
        user_close(user);
    }
    char path[PATH_MAX];
    assert_int_equal(find_files(*state, "*/*.seg", path), 2100);
    assert_int_equal(run_once(*state, data, 0, PLENTY).hits, 2100);
    setrlimit(RLIMIT_NOFILE, &usual);
}

enum mishap { SWEEP_WAS_PAST, DISK_REFUSED, DISK_WAS_SLOW, FILE_WAS_REMOVED, MISHAPS };

static void samples_that_were_passed_over_are_saved_later(void **state)
{
    for (enum mishap mishap = 0; mishap < MISHAPS; mishap++) {
        struct user *user = user_open(*state, ROWS, PLENTY, PLENTY);
        struct sample_worker *worker = sample_worker_new(user->samples, NULL);
        struct arena scratch = {0};
        for (uint64_t index = 0; index < SHARDS * ROWS.records; index++)
            user_visit(user, worker, &scratch, index, &(struct tally){0});
        if (mishap == SWEEP_WAS_PAST) {
            user->shards[0]->swept = ROWS.records / 2;
        } else {
            user->samples->disk_limit = mishap == DISK_REFUSED ? 200 * KIB : PLENTY;
            worker->buffer.now_ns = clock_ns();
            worker->buffer.stalled_ns = mishap == DISK_WAS_SLOW ? UINT64_MAX / 2 : 0;
            while (!sample_save(worker)) {
            }
            assert_int_equal(sample_save_was_put_off(worker), mishap == DISK_WAS_SLOW);
            if (mishap == FILE_WAS_REMOVED)
                remove_tree(*state);
            samples_sync(user->samples);
            assert_int_equal(samples_usage(user->samples).failed_publishes, mishap == FILE_WAS_REMOVED);
            user->samples->disk_limit = PLENTY;
            user->samples->retry_ns = worker->buffer.stalled_ns = 0;
        }
        sample_worker_free(worker);
        arena_free(&scratch);
        user_close(user);
        assert_int_equal(run_once(*state, ROWS, 0, PLENTY).made, 0);
        remove_tree(*state);
    }
}

/* tests/fixtures/samples-v1 was written from these. It is never written again. */
static const struct data STORED[] = {
    {.recipe = 1, .contents = 10, .records = 4, .spread = 40},
    {.recipe = 2, .contents = 10, .records = 1, .size = 300000, .flat = true},
};

static void the_first_format_still_opens(void **state)
{
    char command[2 * PATH_MAX];
    snprintf(command, sizeof command, "cp -R tests/fixtures/samples-v1/. '%s'", (char *)*state);
    assert_int_equal(system(command), 0); // NOLINT(cert-env33-c)
    struct survey survey = survey_of(*state);
    assert_int_equal(survey.samples, 15);
    assert_int_equal(survey.damaged, 0);
    for (size_t i = 0; i < COUNT_OF(STORED); i++)
        assert_int_equal(run_once(*state, STORED[i], MIB * 16, PLENTY).hits, SHARDS * STORED[i].records);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_flip_at_any_byte_is_noticed),
        SCRATCH_TEST(harm_in_use_is_counted_and_mended),
        SCRATCH_TEST(a_segment_is_good_only_where_it_was_made),
        SCRATCH_TEST(a_killed_writer_costs_only_what_it_had_not_published),
        SCRATCH_TEST(processes_share_one_limit),
        SCRATCH_TEST(the_longest_unused_goes_first_and_none_in_use),
        SCRATCH_TEST(thousands_of_segments_need_few_descriptors),
        SCRATCH_TEST(samples_that_were_passed_over_are_saved_later),
        SCRATCH_TEST(the_first_format_still_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
