/* Reading while the store, the shard or the process's limits work against it. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/unit/source_rig.h"

#define USUAL 200
#define RECORDS 2000

static struct shard *open_one(struct rig *rig, uint64_t records, enum compression compression, bool mapped)
{
    rig->map_limit = mapped ? rig->memory.limit : 0;
    rig_write(rig, "a", records, USUAL, compression);
    rig_open(rig, NULL);
    expect_records(rig, rig->list.shards[0], USUAL, false);
    assert_int_equal(source_usage(rig->source).mapped_bytes > 0, mapped);
    return rig->list.shards[0];
}

static void expect_failure(struct rig *rig, uint64_t record, feedfs_status status, const char *words)
{
    struct slice payload;
    assert_int_equal(reader_read(rig->reader, rig->list.shards[0], record, 0, &payload, &rig->err), status);
    expect_words(rig->err.message, words);
}

static void an_index_is_built_once_for_each_version_of_a_shard(void **state)
{
    struct rig *rig = *state;
    struct stat before;
    struct digest contents = open_one(rig, 3, COMPRESSION_NONE, true)->contents;
    assert_int_equal(source_usage(rig->source).shards_indexed, 1);
    rig_open(rig, NULL);
    assert_int_equal(source_usage(rig->source).shards_indexed, 0);

    struct text other = {0};
    add_records(&other, 13, 3, USUAL);
    assert_int_equal(stat(rig_path(rig, "a"), &before), 0);
    assert_int_equal(before.st_size, other.size);
    write_file(rig_path(rig, "a"), text_slice(&other));
    utimensat(AT_FDCWD, rig_path(rig, "a"), (struct timespec[]){before.st_atim, before.st_mtim}, 0);
    expect_failure(rig, 1, FEEDFS_ERR_IO, "has changed");
    rig_open(rig, NULL);
    assert_false(digest_equal(rig->list.shards[0]->contents, contents));
    text_free(&other);
}

static void any_flipped_bit_of_an_index_is_harmless(void **state)
{
    struct rig *rig = *state;
    char path[PATH_MAX];
    const struct shard_state *shard = open_one(rig, 3, COMPRESSION_GZIP, true)->state;
    struct digest key = shard->header.key;
    uint64_t size = shard->index.size;
    store_key_path(rig->store, STORE_INDEX, key, path);
    for (uint64_t at = 0; at < size; at++) {
        assert_true(index_intact(rig->store, key));
        flip_bit(path, at);
        assert_false(index_intact(rig->store, key));
        rig_open(rig, NULL);
        assert_int_equal(rig->list.shards[0]->records, 3);
        expect_records(rig, rig->list.shards[0], USUAL, at % 2);
        struct source_usage usage = source_usage(rig->source);
        assert_int_equal(usage.repairs + usage.shards_indexed, at < index_entry_at(3) + 8);
        if (at >= index_entry_at(3) + 8)
            flip_bit(path, at);
    }
}

static void a_repair_keeps_the_size_of_an_index(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "a.tfrecord", 3, USUAL, COMPRESSION_NONE);
    rig_open(rig, NULL);
    struct shard_state *shard = rig->list.shards[0]->state;
    struct index_header header = shard->header;
    header.records++;
    header.checksum = index_header_checksum(&header);
    int fd = open(shard->index.path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(write_fully(fd, &header, sizeof header, 0), 0);
    assert_int_equal(ftruncate(fd, (off_t)index_file_size(&header)), 0);
    close(fd);

    rig_open(rig, NULL);
    struct slice payload;
    assert_int_equal(reader_read(rig->reader, rig->list.shards[0], 3, 0, &payload, &rig->err), FEEDFS_ERR_IO);
    assert_int_equal(source_usage(rig->source).repairs, 0);
}

enum harm { DELETE, EMPTY, HALVE, FLIP_FRAMING, FLIP_PAYLOAD, WIPE_STORE, HARMS };

static void do_harm(const struct rig *rig, const struct lazy_file *file, enum harm harm)
{
    if (harm == DELETE)
        assert_int_equal(unlink(file->path), 0);
    else if (harm == FLIP_FRAMING || harm == FLIP_PAYLOAD)
        flip_bit(file->path, record_size(0, USUAL) + FRAME_BYTES + (harm == FLIP_PAYLOAD ? 50 : 0));
    else if (harm == WIPE_STORE)
        remove_tree(rig->cache);
    else
        assert_int_equal(truncate(file->path, harm == EMPTY ? 0 : (off_t)file->size / 2), 0);
}

static void store_files_are_mended_while_in_use(void **state)
{
    struct rig *rig = *state;
    for (unsigned setting = 0; setting < 6 * HARMS; setting++) {
        enum harm harm = setting % HARMS;
        unsigned target = setting / HARMS % 3;
        bool mapped = setting / HARMS / 3;
        struct shard *shard = open_one(rig, RECORDS, target ? COMPRESSION_GZIP : COMPRESSION_NONE, mapped);
        const struct lazy_file *file = target == 2 ? &shard->state->data : &shard->state->index;
        do_harm(rig, file, harm);
        expect_records(rig, shard, USUAL, true);
        expect_records(rig, shard, USUAL, false);
        assert_int_equal(source_usage(rig->source).repairs, harm != DELETE && harm != WIPE_STORE);

        /* And before the first read, when nothing is open yet. */
        rig_open(rig, NULL);
        shard = rig->list.shards[0];
        do_harm(rig, target == 2 ? &shard->state->data : &shard->state->index, harm);
        expect_records(rig, shard, USUAL, mapped);
        assert_int_equal(source_usage(rig->source).repairs, 1);
        assert_true(index_intact(rig->store, shard->state->header.key));
    }
}

static void a_changed_shard_fails_until_it_is_restored(void **state)
{
    struct rig *rig = *state;
    for (int mapped = 0; mapped < 2; mapped++) {
        struct shard *shard = open_one(rig, RECORDS, COMPRESSION_NONE, mapped);
        uint64_t last = shard_record_offset(shard, RECORDS - 1);
        flip_bit(rig_path(rig, "a"), last + 50);
        expect_failure(rig, RECORDS - 1, FEEDFS_ERR_IO, "has changed");
        flip_bit(rig_path(rig, "a"), last + 50);
        expect_records(rig, shard, USUAL, false);

        struct slice payload;
        assert_int_equal(truncate(rig_path(rig, "a"), 5000), 0);
        expect_failure(rig, RECORDS - 1, FEEDFS_ERR_IO, "shrunk to 5000 bytes");
        assert_int_equal(reader_read(rig->reader, shard, 1, 100, &payload, NULL), FEEDFS_OK);
        assert_true(is_record(payload, 1, USUAL));
        assert_int_equal(unlink(rig_path(rig, "a")), 0);
        expect_failure(rig, RECORDS - 1, FEEDFS_ERR_IO, "vanished");
        rig_write(rig, "a", RECORDS, USUAL, COMPRESSION_NONE);
        expect_records(rig, shard, USUAL, false);
    }
}

static void a_repair_never_takes_other_records(void **state)
{
    struct rig *rig = *state;
    struct shard *shard = open_one(rig, RECORDS, COMPRESSION_GZIP, true);
    rig_write(rig, "a", RECORDS, USUAL + 1, COMPRESSION_GZIP);
    do_harm(rig, &shard->state->data, EMPTY);
    expect_failure(rig, 5, FEEDFS_ERR_IO, "has changed");
    expect_failure(rig, 6, FEEDFS_ERR_IO, "has changed");
    rig_write(rig, "a", RECORDS, USUAL, COMPRESSION_GZIP);
    expect_records(rig, shard, USUAL, true);
}

static void an_unusable_store_falls_back_to_memory(void **state)
{
    struct rig *rig = *state;
    write_file(rig->cache, slice_of("a file is in the way"));
    rig_write(rig, "a", RECORDS, USUAL, COMPRESSION_GZIP);
    rig_write(rig, "b", RECORDS, USUAL, COMPRESSION_NONE);
    rig_open(rig, NULL);
    expect_words(store_problem(rig->store), "cannot write");
    expect_records(rig, rig->list.shards[0], USUAL, false);
    expect_records(rig, rig->list.shards[1], USUAL, true);
    rig->memory.limit = RECORDS * USUAL / 2;
    assert_int_equal(rig_select(rig, NULL), FEEDFS_ERR_NOMEM);
    expect_words(rig->err.message, "a: its inflated copy cannot be written");
}

static void a_full_disk_falls_back_to_memory(void **state)
{
    struct rig *rig = *state;
    struct rlimit usual;
    struct shard *shard = open_one(rig, RECORDS, COMPRESSION_GZIP, true);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    do_harm(rig, &shard->state->data, HALVE);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, usual.rlim_max});
    expect_records(rig, shard, USUAL, false);
    rig_open(rig, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(rig->list.shards[0]->state->data.in_memory);
    expect_records(rig, rig->list.shards[0], USUAL, true);
}

static void many_shards_need_few_descriptors_and_little_memory(void **state)
{
    struct rig *rig = *state;
    struct rlimit usual;
    for (unsigned i = 0; i < 200; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        rig_write(rig, name, 3, USUAL, i % 2 ? COMPRESSION_GZIP : COMPRESSION_NONE);
    }
    rig->memory.limit = 1 << 18;
    rig->map_limit = 1 << 17;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max});
    rig_open(rig, NULL);
    for (size_t i = 0; i < 200; i++)
        expect_records(rig, rig->list.shards[i], USUAL, false);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_in_range(rig->memory.used, 1, rig->memory.limit);
    assert_int_equal(source_usage(rig->source).repairs, 0);
}

static void exit_with_7(int number)
{
    (void)number;
    _exit(7);
}

static void other_bus_errors_reach_the_earlier_handler(void **state)
{
    struct rig *rig = *state;
    write_file(rig_path(rig, "empty"), slice_of(""));
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct mapping ours;
        int fd = open(rig_path(rig, "empty"), O_RDONLY | O_CLOEXEC);
        signal(SIGBUS, exit_with_7);
        const volatile uint8_t *theirs = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
        if (!mapping_open(&ours, fd, 1))
            _exit(1);
        _exit(2 + *theirs);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(other_bus_errors_reach_the_earlier_handler),
        RIG_TEST(an_index_is_built_once_for_each_version_of_a_shard),
        RIG_TEST(any_flipped_bit_of_an_index_is_harmless),
        RIG_TEST(a_repair_keeps_the_size_of_an_index),
        RIG_TEST(store_files_are_mended_while_in_use),
        RIG_TEST(a_changed_shard_fails_until_it_is_restored),
        RIG_TEST(a_repair_never_takes_other_records),
        RIG_TEST(an_unusable_store_falls_back_to_memory),
        RIG_TEST(a_full_disk_falls_back_to_memory),
        RIG_TEST(many_shards_need_few_descriptors_and_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
