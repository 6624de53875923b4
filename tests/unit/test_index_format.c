/* tests/fixtures/index-v1 holds what write_samples wrote when the format was new. It is never written again.
 */
#include "cache/index_writer.h"
#include "tests/unit/source_rig.h"

#define SHARD_PATH "/data/a.tfrecord.gz"
#define USUAL 20

static const struct digest table_key = {1, 2};

static void write_samples(struct store *store)
{
    struct budget unused = {0};
    struct text plain = {0};
    struct index_writer *writer = index_writer_new(store, &unused, COMPRESSION_GZIP);
    for (uint64_t record = 0; record < 3; record++) {
        add_records(&plain, record, 1, USUAL);
        index_writer_add(writer, record_size(record, USUAL),
                         load_u32(plain.data + plain.size - FRAME_TRAILER_BYTES));
    }
    text_add(&plain, "cut");
    index_writer_copy(writer, text_slice(&plain).data, plain.size);
    writer->header.damage = DAMAGE_CUT;
    writer->header.lost_bytes = 3;
    writer->header.stamp = (struct digest){3, 4};
    index_writer_finish(writer, SHARD_PATH);

    char path[PATH_MAX];
    struct lazy_file index, copy;
    store_key_path(store, STORE_INDEX, index_key(SHARD_PATH), path);
    assert_true(lazy_file_init(&index, path, index_file_size(&writer->header), &unused, NULL));
    store_key_path(store, STORE_INFLATED, index_key(SHARD_PATH), path);
    assert_true(lazy_file_init(&copy, path, plain.size, &unused, NULL));
    index_writer_publish(writer, &index, &copy);
    assert_int_equal(writer->failure, 0);
    store_save_table(store, table_key, "table", 5);
    lazy_file_close(&copy);
    lazy_file_close(&index);
    index_writer_free(writer);
    text_free(&plain);
}

static size_t read_small_file(const char *path, uint8_t bytes[1024])
{
    struct stat status;
    int fd = open_regular(path, &status);
    ssize_t size = read_fully(fd, bytes, 1024, 0);
    assert_in_range(size, 1, 1023);
    close(fd);
    return (size_t)size;
}

static void compare_with_fixture(void *context, const struct store_entry *entry)
{
    char path[PATH_MAX];
    uint8_t written[1024], stored[1024];
    snprintf(path, sizeof path, "tests/fixtures/index-v1%s", entry->path + strlen(store_folder(context)));
    size_t size = read_small_file(entry->path, written);
    assert_int_equal(read_small_file(path, stored), size);
    assert_memory_equal(written, stored, size);
}

static void the_first_format_is_still_written_and_read(void **state)
{
    struct rig *rig = *state;
    char path[PATH_MAX];
    assert_int_equal(store_open(&rig->store, rig->cache, NULL, NULL), FEEDFS_OK);
    write_samples(rig->store);
    for (enum store_kind kind = STORE_INDEX; kind <= STORE_TABLE; kind++)
        assert_int_equal(store_list(rig->store, kind, compare_with_fixture, rig->store, NULL), FEEDFS_OK);
    assert_true(index_intact(rig->store, index_key(SHARD_PATH)));
    assert_true(index_shard_path(rig->store, index_key(SHARD_PATH), path));
    assert_string_equal(path, SHARD_PATH);
    assert_true(store_table_intact(rig->store, table_key));
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(the_first_format_is_still_written_and_read)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
