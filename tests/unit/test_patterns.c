/* Patterns against listings that would be slow or impossible to make on a disk. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "fs/source/finding/braces.h"
#include "fs/source/finding/sharded.h"

#define SHARDS 100000

struct tally {
    const struct listing *listing;
    size_t found;
};

static void count_file(void *context, size_t index, enum claim claim)
{
    (void)index, (void)claim;
    ((struct tally *)context)->found++;
}

static feedfs_status match(void *context, const char *alternative, feedfs_error *err)
{
    struct tally *tally = context;
    return sharded_match(tally->listing, alternative, count_file, tally, err);
}

static size_t count_found(const struct listing *listing, const char *pattern)
{
    struct tally tally = {listing, 0};
    feedfs_error err;
    if (braces_expand(listing, pattern, match, &tally, &err) != FEEDFS_OK)
        fail_msg("%s", err.message);
    return tally.found;
}

/* Comparing each alternative with every name would pass the limit on comparisons. */
static void many_shards_are_not_compared_with_each_other(void **state)
{
    (void)state;
    static char names[SHARDS][32];
    static struct listed files[SHARDS];
    for (int i = 0; i < SHARDS; i++) {
        snprintf(names[i], sizeof names[i], "d/t-%05d-of-%d", i, SHARDS);
        files[i].name = names[i];
    }
    struct listing listing = {.folder = "/data", .files = {files, .count = SHARDS}};
    assert_int_equal(count_found(&listing, "d/t@100000"), SHARDS);
    assert_int_equal(count_found(&listing, "*/t@*"), SHARDS);
    assert_int_equal(count_found(&listing, "d/t-{00000..99999}-of-100000"), SHARDS);
    assert_int_equal(count_found(&listing, "d/t-{00000..99999}*"), SHARDS);
}

static void a_folder_that_cannot_be_listed_is_found_on_the_way(void **state)
{
    (void)state;
    struct listed files[] = {{"a/b", .unlistable = EACCES}, {.name = "c/x"}};
    struct listing listing = {.folder = "/data", .files = {files, .count = COUNT_OF(files)}};
    const char *const reaching[] = {"a/b/c/x*", "a/b/x", "a/?/x", "{a,d}/b/x", "a/b/t@2", "**/t@2"};
    for (size_t i = 0; i < COUNT_OF(reaching); i++)
        assert_int_equal(count_found(&listing, reaching[i]), 1);
    assert_int_equal(count_found(&listing, "a/bb/x*"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_shards_are_not_compared_with_each_other),
        cmocka_unit_test(a_folder_that_cannot_be_listed_is_found_on_the_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
