/* The cache folder. */
#include <sys/wait.h>

#include "cache/store_state.h"
#include "tests/unit/source_rig.h"

static const struct digest key = {1, 2}, other_key = {UINT64_MAX, 4};

static struct store *open_store(struct rig *rig)
{
    struct store *store;
    assert_int_equal(store_open(&store, rig->cache, rig->data, NULL), FEEDFS_OK);
    assert_null(store_problem(store));
    return store;
}

static void a_folder_that_overlaps_the_source_is_refused(void **state)
{
    struct rig *rig = *state;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/link", rig->top);
    assert_int_equal(symlink("data", path), 0);
    const char *const folders[] = {"data", "data/new/deeper", "link/new", ".", "new/../data/new"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        snprintf(path, sizeof path, "%s/%s", rig->top, folders[i]);
        assert_int_equal(store_open(&rig->store, path, rig->data, &rig->err), FEEDFS_ERR_USAGE);
        expect_words(rig->err.message, "overlaps");
    }
    snprintf(path, sizeof path, "%s/data-cache", rig->top);
    assert_int_equal(store_open(&rig->store, path, rig->data, NULL), FEEDFS_OK);
    assert_int_equal(rmdir(rig->data), 0);
}

static mode_t mode_of_a_table(struct rig *rig)
{
    char path[PATH_MAX];
    struct stat file, folder;
    struct store *store = open_store(rig);
    store_save_table(store, key, "x", 1);
    store_key_path(store, STORE_TABLE, key, path);
    assert_int_equal(stat(path, &file), 0);
    store_path(store, STORE_TABLE, "..", path);
    assert_int_equal(stat(path, &folder), 0);
    store_close(store);
    remove_tree(rig->cache);
    return (file.st_mode | folder.st_mode) & 0777;
}

static void files_are_private_unless_the_folder_is_a_groups(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(mode_of_a_table(rig), 0700);
    assert_int_equal(mkdir(rig->cache, 0) | chmod(rig->cache, 0777), 0);
    assert_int_equal(mode_of_a_table(rig), 0700);
    assert_int_equal(mkdir(rig->cache, 0) | chmod(rig->cache, 02775), 0);
    assert_int_equal(mode_of_a_table(rig), 0770);
}

static void a_damaged_table_is_a_miss(void **state)
{
    struct rig *rig = *state;
    struct store *store = rig->store = open_store(rig);
    char path[PATH_MAX], other_path[PATH_MAX];
    struct stat file;
    void *bytes;
    size_t size;
    store_save_table(store, key, "lengths", 7);
    assert_true(store_load_table(store, key, &bytes, &size));
    assert_true(slice_equal((struct slice){bytes, size}, slice_of("lengths")));
    free(bytes);
    store_key_path(store, STORE_TABLE, key, path);
    assert_int_equal(stat(path, &file), 0);
    for (off_t at = 0; at < file.st_size; at++) {
        flip_bit(path, (uint64_t)at);
        assert_false(store_load_table(store, key, &bytes, &size));
        flip_bit(path, (uint64_t)at);
    }
    store_key_path(store, STORE_TABLE, other_key, other_path);
    assert_int_equal(link(path, other_path), 0);
    assert_false(store_table_intact(store, other_key));
    for (off_t at = file.st_size; at-- > 0;) {
        assert_int_equal(truncate(path, at), 0);
        assert_false(store_table_intact(store, key));
    }
}

struct census {
    unsigned files, in_use;
};

static void count_entry(void *context, const struct store_entry *entry)
{
    struct census *census = context;
    census->files++;
    census->in_use += entry->in_use;
}

static void expect_census(struct store *store, enum store_kind kind, unsigned files, unsigned in_use)
{
    struct census census = {0};
    assert_int_equal(store_list(store, kind, count_entry, &census, NULL), FEEDFS_OK);
    assert_int_equal(census.files, files);
    assert_int_equal(census.in_use, in_use);
}

static void a_dead_process_leaves_no_lock_mark_or_draft(void **state)
{
    struct rig *rig = *state;
    struct store *store = rig->store = open_store(rig);
    char foreign[PATH_MAX];
    store_path(store, STORE_DRAFT, "notes.txt", foreign);
    write_file(foreign, slice_of("not ours"));
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct store_draft draft;
        struct store *own = open_store(rig);
        store_save_table(own, key, "x", 1);
        store_lock(own, key);
        store_draft_begin(own, &draft);
        raise(SIGSTOP);
        _exit(1);
    }
    assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
    int same = store_try_lock(store, key), other = store_try_lock(store, other_key);
    struct census drafts = {0}, tables = {0};
    store_list(store, STORE_DRAFT, count_entry, &drafts, NULL);
    store_list(store, STORE_TABLE, count_entry, &tables, NULL);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(same, STORE_LOCK_BUSY);
    assert_true(other >= 0 && drafts.files == 1 && tables.in_use == 1);

    assert_int_equal(store_try_lock(store, other_key), STORE_LOCK_BUSY);
    store_unlock(other);
    store_unlock(store_lock(store, other_key));
    store_unlock(store_lock(store, key));
    expect_census(store, STORE_DRAFT, 0, 0);
    expect_census(store, STORE_TABLE, 1, 0);
    assert_int_equal(access(foreign, F_OK), 0);
}

static void marks_of_use_are_kept_fresh(void **state)
{
    struct rig *rig = *state;
    struct store *store = rig->store = open_store(rig);
    store->heartbeat.period_ns = 1000000;
    store_mark_used(store, key);
    assert_int_equal(futimens(store->marks.fd, (struct timespec[2]){0}), 0);
    struct stat marks = {0};
    for (int tries = 0; marks.st_mtime == 0 && tries < 30000; tries++) {
        usleep(1000);
        assert_int_equal(fstat(store->marks.fd, &marks), 0);
    }
    assert_true(marks.st_mtime > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_folder_that_overlaps_the_source_is_refused),
        RIG_TEST(files_are_private_unless_the_folder_is_a_groups),
        RIG_TEST(a_damaged_table_is_a_miss),
        RIG_TEST(a_dead_process_leaves_no_lock_mark_or_draft),
        RIG_TEST(marks_of_use_are_kept_fresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
