/* Which files are shards, and which a pattern picks. */
#include "tests/unit/source_rig.h"

static void add_shards(const struct rig *rig, const char *const *names)
{
    for (; *names; names++)
        rig_write(rig, *names, 2, 10, COMPRESSION_NONE);
}

#define ADD_SHARDS(rig, ...) add_shards(rig, (const char *const[]){__VA_ARGS__, NULL})

static void expect_names(struct rig *rig, const char *pattern, const char *expected)
{
    struct text names = {0};
    rig_open(rig, pattern);
    for (size_t i = 0; i < rig->list.count; i++)
        text_printf(&names, "%s%s", i ? " " : "", rig->list.shards[i]->name);
    assert_string_equal(text_string(&names), expected);
    text_free(&names);
}

static void expect_refusal(struct rig *rig, const char *pattern, feedfs_status status, const char *words)
{
    assert_int_equal(rig_select(rig, pattern), status);
    expect_words(rig->err.message, words);
}

static void patterns_pick_files_folders_and_globs(void **state)
{
    struct rig *rig = *state;
    ADD_SHARDS(rig, "-a", "B", "_c", "a/x", "a/b/x", "a/b/y", "a-1", "d[1]", "d1", "\xc3\xa9");
    expect_names(rig, NULL, "-a B _c a-1 a/b/x a/b/y a/x d1 d[1] \xc3\xa9");
    expect_names(rig, ".", "-a B _c a-1 a/b/x a/b/y a/x d1 d[1] \xc3\xa9");
    expect_names(rig, "a", "a/b/x a/b/y a/x");
    expect_names(rig, "./a//b/", "a/b/x a/b/y");
    expect_names(rig, "a*", "a-1 a/b/x a/b/y a/x");
    expect_names(rig, "*/x", "a/x");
    expect_names(rig, "**/x", "a/b/x a/x");
    expect_names(rig, "a/**/**/y", "a/b/y");
    expect_names(rig, "a/**", "a/b/x a/b/y a/x");
    expect_names(rig, "d[1]", "d[1]");
    expect_names(rig, "d[0-9]", "d1");
    expect_refusal(rig, "z*", FEEDFS_ERR_SPEC, "matches no TFRecord");
    expect_refusal(rig, "../data/B", FEEDFS_ERR_SPEC, "outside");
    expect_refusal(rig, "/B", FEEDFS_ERR_SPEC, "outside");
}

static void overlapping_patterns_give_each_shard_once_in_order(void **state)
{
    struct rig *rig = *state;
    struct shard_list list;
    ADD_SHARDS(rig, "a", "b");
    rig_open(rig, "b");
    assert_int_equal(source_select(rig->source, (const char *[]){"b", "*", "a"}, 3, &list, NULL), FEEDFS_OK);
    assert_int_equal(list.count, 2);
    assert_ptr_equal(list.shards[1], rig->list.shards[0]);
    free(list.shards);
}

static void side_files_are_passed_over_unless_named(void **state)
{
    struct rig *rig = *state;
    ADD_SHARDS(rig, "part-0", "part-0.spec", "_stats.pb", ".part-0.crc", "part-1.tmp", "_temporary/part-2",
               ".git/x", "events.out.tfevents.1");
    const char *const texts[] = {"README", "feedfs.yaml", "part-0.idx", "part-00000-of-00001.txt", "notes"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        write_file(rig_path(rig, texts[i]), slice_of("some words about the data\n"));
    write_file(rig_path(rig, "_SUCCESS"), slice_of(""));
    write_file(rig_path(rig, "done"), slice_of(""));
    write_file(rig_path(rig, "part-3"), slice_of(""));
    assert_int_equal(mkfifo(rig_path(rig, "pipe"), 0600), 0);
    expect_names(rig, "part-*", "part-0 part-3");
    expect_names(rig, "_stats.pb", "_stats.pb");
    expect_names(rig, "done", "done");
    expect_refusal(rig, "README", FEEDFS_ERR_DATA, "README: not a TFRecord");
    expect_refusal(rig, "no*", FEEDFS_ERR_DATA, "notes: not a TFRecord");
    expect_refusal(rig, "pipe", FEEDFS_ERR_DATA, "not a regular file");
    expect_refusal(rig, "*.spec", FEEDFS_ERR_SPEC, "part-0.spec (a side file)");

    /* The indexes that those left in the store change nothing. */
    expect_names(rig, NULL, "part-0 part-3");
    struct text reasons = {0};
    struct passed_over file;
    for (size_t cursor = 0; source_next_passed_over(rig->source, &cursor, &file);)
        text_printf(&reasons, "%s: %s\n", file.name, file.reason);
    expect_words(text_string(&reasons),
                 "_stats.pb: a side file\n_temporary/part-2: unfinished\ndone: empty\n");
    text_free(&reasons);
}

static void a_file_named_like_its_neighbours_must_be_a_shard(void **state)
{
    struct rig *rig = *state;
    ADD_SHARDS(rig, "chunk_9");
    write_file(rig_path(rig, "chunk_10"), slice_of(""));
    expect_names(rig, NULL, "chunk_10 chunk_9");
    write_file(rig_path(rig, "chunk_11"), slice_of("\n <!DOCTYPE HTML><title>Quota exceeded</title>"));
    expect_refusal(rig, NULL, FEEDFS_ERR_DATA, "chunk_11: not a TFRecord file: it is an HTML page");
}

static void links_are_followed_but_not_in_circles(void **state)
{
    struct rig *rig = *state;
    ADD_SHARDS(rig, "v1/a", "../elsewhere/b");
    const char *const links[][2] = {
        {"v1/loop", ".."},       {"up", ".."},     {"latest", "v1"},   {"again", "v1/a"},
        {"far", "../elsewhere"}, {"self", "self"}, {"lost", "nowhere"}};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        assert_int_equal(symlink(links[i][1], rig_path(rig, links[i][0])), 0);
    expect_names(rig, NULL, "again far/b v1/a");
    expect_names(rig, "latest", "latest/a");
    assert_int_equal(symlink("nowhere", rig_path(rig, "lost.tfrecord")), 0);
    expect_refusal(rig, NULL, FEEDFS_ERR_IO, "lost.tfrecord: cannot read");
}

static void a_source_may_be_one_file(void **state)
{
    struct rig *rig = *state;
    ADD_SHARDS(rig, "a.spec", "b");
    snprintf(rig->data, sizeof rig->data, "%s/data/a.spec", rig->top);
    expect_names(rig, NULL, "a.spec");
    expect_words(source_folder(rig->source), "/data");
    expect_refusal(rig, "b", FEEDFS_ERR_SPEC, "matches no TFRecord");
}

static void finding_indexes_nothing(void **state)
{
    struct rig *rig = *state;
    const char **names;
    size_t count;
    ADD_SHARDS(rig, "a", "b", "c.spec");
    rig_open(rig, "a");
    assert_int_equal(source_find(rig->source, &names, &count, NULL), FEEDFS_OK);
    assert_int_equal(count, 2);
    assert_string_equal(names[1], "b");
    assert_int_equal(source_usage(rig->source).shards_indexed, 1);
    free(names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(patterns_pick_files_folders_and_globs),
        RIG_TEST(overlapping_patterns_give_each_shard_once_in_order),
        RIG_TEST(side_files_are_passed_over_unless_named),
        RIG_TEST(a_file_named_like_its_neighbours_must_be_a_shard),
        RIG_TEST(links_are_followed_but_not_in_circles),
        RIG_TEST(a_source_may_be_one_file),
        RIG_TEST(finding_indexes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
