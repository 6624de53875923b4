/* The cache under limits on file size and descriptors, with SIGXFSZ left fatal. */
#include <sys/resource.h>

#include "cache/samples/inventory.h"
#include "tests/unit/samples_model.h"
#include "tests/unit/source_rig.h"

#define USUAL 200
#define RECORDS 2000
#define PLENTY (64 * MIB)

static const struct data ROWS = {.recipe = 1, .contents = 10, .records = 100, .size = 272};

/* Returns the limit as it was. */
static rlim_t set_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    setrlimit(resource, &(struct rlimit){value, limit.rlim_max});
    return limit.rlim_cur;
}

static rlim_t leave_descriptors(rlim_t count)
{
    int lowest_free = dup(0);
    close(lowest_free);
    return set_limit(RLIMIT_NOFILE, (rlim_t)lowest_free + count);
}

static void a_limit_on_size_only_stops_the_saving(void **state)
{
    struct rig *rig = *state;
    static const rlim_t limits[] = {0, 100, 10000};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        rlim_t usual = set_limit(RLIMIT_FSIZE, limits[i]);
        struct user *user = user_open(rig->cache, ROWS, PLENTY, PLENTY);
        store_save_table(user->store, (struct digest){1, 2}, rig, 200);
        struct tally first = user_tally(user, 0), second = user_tally(user, 1);
        int failure = store_failure(user->store);
        user_close(user);
        set_limit(RLIMIT_FSIZE, usual);
        assert_int_equal(first.wrong + second.wrong, 0);
        assert_int_equal(second.hits, SHARDS * ROWS.records);
        assert_int_equal(failure, EFBIG);
    }
    rlim_t usual = set_limit(RLIMIT_FSIZE, 200 * KIB); /* enough, but less than a writer reserves */
    run_once(rig->cache, ROWS, 0, PLENTY);
    set_limit(RLIMIT_FSIZE, usual);
    assert_int_equal(run_once(rig->cache, ROWS, 0, PLENTY).hits, SHARDS * ROWS.records);
}

static void a_copy_that_fits_nowhere_names_the_limit(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "a", RECORDS, USUAL, COMPRESSION_GZIP);
    rig->memory.limit = RECORDS * USUAL / 2;
    rlim_t usual = set_limit(RLIMIT_FSIZE, 100000);
    feedfs_status status = rig_select(rig, NULL);
    set_limit(RLIMIT_FSIZE, usual);
    assert_int_equal(status, FEEDFS_ERR_IO);
    assert_int_equal(rig->err.sys_errno, EFBIG);
    expect_words(rig->err.message, "a: its inflated copy");
    expect_words(rig->err.message, "the limit on file size is 100000");
    rig_open(rig, NULL);
    expect_records(rig, rig->list.shards[0], USUAL, true);
}

/* The name is one that would be left out if the file were unreadable for good. */
static void opening_with_few_descriptors_gives_all_shards_or_the_limit(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "a.json", RECORDS, USUAL, COMPRESSION_GZIP);
    unsigned failures = 0;
    for (rlim_t spare = 0; spare < 8; spare++) {
        rig_close(rig);
        remove_tree(rig->cache);
        rlim_t usual = leave_descriptors(spare);
        feedfs_status status = rig_select(rig, NULL);
        set_limit(RLIMIT_NOFILE, usual);
        failures += status != FEEDFS_OK;
        if (status != FEEDFS_OK) {
            assert_int_equal(rig->err.sys_errno, EMFILE);
            rig_open(rig, NULL);
        }
        expect_records(rig, rig->list.shards[0], USUAL, true);
    }
    assert_in_range(failures, 1, 4);
}

static void reading_without_descriptors_is_no_damage(void **state)
{
    struct rig *rig = *state;
    struct slice payload;
    rig_write(rig, "a", RECORDS, USUAL, COMPRESSION_NONE);
    rig_open(rig, NULL);
    rig_open(rig, NULL);
    rlim_t usual = leave_descriptors(0);
    feedfs_status status = reader_read(rig->reader, rig->list.shards[0], 5, 0, &payload, &rig->err);
    set_limit(RLIMIT_NOFILE, usual);
    assert_int_equal(status, FEEDFS_ERR_IO);
    assert_int_equal(rig->err.sys_errno, EMFILE);
    expect_records(rig, rig->list.shards[0], USUAL, false);
    assert_int_equal(source_usage(rig->source).repairs, 0);
}

static void fail_on_damage(void *context, const char *path, const char *cause)
{
    (void)context;
    fail_msg("%s: %s", path, cause);
}

static void verify_without_descriptors(void *store, const struct sample_folder *folder)
{
    rlim_t usual = leave_descriptors(0);
    int shortage =
        inventory_verify(store, folder->name, &(struct inventory_check){.damaged = fail_on_damage});
    set_limit(RLIMIT_NOFILE, usual);
    assert_int_equal(shortage, EMFILE);
}

static void samples_that_cannot_be_opened_are_kept(void **state)
{
    struct rig *rig = *state;
    run_once(rig->cache, ROWS, 0, PLENTY);
    struct user *user = user_open(rig->cache, ROWS, 0, PLENTY);
    rlim_t usual = leave_descriptors(0);
    struct tally starved = user_tally(user, 0);
    set_limit(RLIMIT_NOFILE, usual);
    assert_int_equal(starved.refused, SHARDS * ROWS.records);
    assert_int_equal(user_epoch(user, 1).hits, SHARDS * ROWS.records);
    assert_int_equal(samples_usage(user->samples).faults, 0);
    inventory_list(user->store, verify_without_descriptors, user->store);
    user_close(user);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_limit_on_size_only_stops_the_saving),
        RIG_TEST(a_copy_that_fits_nowhere_names_the_limit),
        RIG_TEST(opening_with_few_descriptors_gives_all_shards_or_the_limit),
        RIG_TEST(reading_without_descriptors_is_no_damage),
        RIG_TEST(samples_that_cannot_be_opened_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
