/* A scratch source folder and store, and shards whose records follow from their number. */
#ifndef FEEDFS_TESTS_UNIT_SOURCE_RIG_H
#define FEEDFS_TESTS_UNIT_SOURCE_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <snappy-c.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "codec/base/text.h"
#include "fs/source/source.h"
#include "fs/source/state.h"
#include "tests/unit/remove_tree.h"

struct rig {
    char top[256], data[300], cache[300];
    struct budget memory;
    uint64_t map_limit;
    bool reindex;
    struct store *store;
    struct source *source;
    struct reader *reader;
    struct shard_list list;
    feedfs_error err;
};

static inline int rig_setup(void **state)
{
    struct rig *rig = calloc(1, sizeof *rig);
    assert_non_null(rig);
    const char *temporary = getenv("TMPDIR");
    snprintf(rig->top, sizeof rig->top, "%s/feedfs-source-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(rig->top));
    snprintf(rig->data, sizeof rig->data, "%s/data", rig->top);
    snprintf(rig->cache, sizeof rig->cache, "%s/cache", rig->top);
    rig->memory.limit = rig->map_limit = 1 << 28;
    *state = rig;
    return mkdir(rig->data, 0700);
}

static inline void rig_close(struct rig *rig)
{
    reader_free(rig->reader);
    free(rig->list.shards);
    source_close(rig->source);
    store_close(rig->store);
    rig->reader = NULL;
    rig->list = (struct shard_list){0};
    rig->source = NULL;
    rig->store = NULL;
    assert_int_equal(rig->memory.used, 0);
}

static inline int rig_teardown(void **state)
{
    struct rig *rig = *state;
    rig_close(rig);
    remove_tree(rig->top);
    free(rig);
    return 0;
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* Opens everything afresh, as a new mount would. A NULL pattern selects every shard. */
static inline feedfs_status rig_select(struct rig *rig, const char *pattern)
{
    rig_close(rig);
    TRY(store_open(&rig->store, rig->cache, rig->data, &rig->err));
    struct source_options options = {.path = rig->data,
                                     .store = rig->store,
                                     .memory = &rig->memory,
                                     .map_limit = rig->map_limit,
                                     .threads = 4,
                                     .reindex = rig->reindex};
    TRY(source_open(&rig->source, &options, &rig->err));
    rig->reader = source_new_reader(rig->source, NULL);
    return source_select(rig->source, &pattern, pattern != NULL, &rig->list, &rig->err);
}

static inline void rig_open(struct rig *rig, const char *pattern)
{
    if (rig_select(rig, pattern) != FEEDFS_OK)
        fail_msg("%s", rig->err.message);
}

/* Makes the file's folders. The result lasts until the next call. */
static inline const char *rig_path(const struct rig *rig, const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", rig->data, name);
    for (char *slash = path + strlen(rig->data); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return path;
}

static inline void write_file(const char *path, struct slice bytes)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(write_fully(fd, bytes.data, bytes.size, 0), 0);
    close(fd);
}

static inline void flip_bit(const char *path, uint64_t offset)
{
    uint8_t byte = 0;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    assert_int_equal(read_fully(fd, &byte, 1, offset), 1);
    byte ^= (uint8_t)(1 << offset % 8);
    assert_int_equal(write_fully(fd, &byte, 1, offset), 0);
    close(fd);
}

static inline uint8_t record_byte(uint64_t record, size_t at)
{
    return (uint8_t)(((record + 1) * 0x9e3779b97f4a7c15 * (at / 3 + 1)) >> 56);
}

static inline size_t record_size(uint64_t record, size_t usual)
{
    return usual + record * 7 % 13;
}

static inline void add_records(struct text *file, uint64_t first, uint64_t count, size_t usual)
{
    uint8_t *frame = malloc(usual + 13 + FRAME_BYTES), *payload = frame + FRAME_HEADER_BYTES;
    const struct kernels *kernels = kernels_best();
    for (uint64_t record = first; record < first + count; record++) {
        size_t size = record_size(record, usual);
        frame_write_header(kernels, frame, size);
        for (size_t i = 0; i < size; i++)
            payload[i] = record_byte(record, i);
        store_u32(payload + size, frame_checksum(kernels, payload, size));
        text_append(file, frame, size + FRAME_BYTES);
    }
    free(frame);
}

static inline bool is_record(struct slice payload, uint64_t record, size_t usual)
{
    bool same = payload.size == record_size(record, usual);
    for (size_t i = 0; same && i < payload.size; i++)
        same = payload.data[i] == record_byte(record, i);
    return same;
}

static inline void add_hadoop_block(struct text *file, struct slice plain)
{
    size_t size = snappy_max_compressed_length(plain.size);
    char *packed = malloc(size);
    assert_int_equal(snappy_compress((const char *)plain.data, plain.size, packed, &size), SNAPPY_OK);
    uint32_t sizes[] = {__builtin_bswap32(plain.size), __builtin_bswap32(size)};
    text_append(file, sizes, plain.size ? sizeof sizes : sizeof *sizes);
    text_append(file, packed, plain.size ? size : 0);
    free(packed);
}

static inline void add_zstd_frame(struct text *file, struct slice plain)
{
    size_t room = ZSTD_compressBound(plain.size);
    char *packed = malloc(room);
    text_append(file, packed, ZSTD_compress(packed, room, plain.data, plain.size, 1));
    free(packed);
}

/* Appends `plain` as it is, or as one gzip member, zlib stream, zstd frame or block of Hadoop's Snappy. */
static inline void add_packed(struct text *file, struct slice plain, enum compression compression)
{
    if (compression == COMPRESSION_NONE) {
        text_append(file, plain.data, plain.size);
        return;
    }
    if (compression >= COMPRESSION_ZSTD) {
        (compression == COMPRESSION_ZSTD ? add_zstd_frame : add_hadoop_block)(file, plain);
        return;
    }
    static struct isal_zstream stream;
    size_t room = plain.size * 2 + 1024;
    uint8_t *packed = malloc(room);
    isal_deflate_stateless_init(&stream);
    stream.gzip_flag = compression == COMPRESSION_GZIP ? IGZIP_GZIP : IGZIP_ZLIB;
    stream.end_of_stream = 1;
    stream.next_in = (uint8_t *)plain.data;
    stream.avail_in = (uint32_t)plain.size;
    stream.next_out = packed;
    stream.avail_out = (uint32_t)room;
    assert_int_equal(isal_deflate_stateless(&stream), COMP_OK);
    text_append(file, packed, stream.total_out);
    free(packed);
}

static inline void rig_write(const struct rig *rig, const char *name, uint64_t count, size_t usual,
                             enum compression compression)
{
    struct text plain = {0}, file = {0};
    add_records(&plain, 0, count, usual);
    add_packed(&file, text_slice(&plain), compression);
    write_file(rig_path(rig, name), text_slice(&file));
    text_free(&file);
    text_free(&plain);
}

/* Reads every record of the shard, as runs or one by one from the last. */
static inline void expect_records(struct rig *rig, struct shard *shard, size_t usual, bool as_runs)
{
    for (uint64_t i = 0; i < shard->records; i++) {
        uint64_t others = shard->records - i - 1, record = as_runs ? i : others;
        struct slice payload;
        if (reader_read(rig->reader, shard, record, as_runs ? others : 0, &payload, &rig->err) != FEEDFS_OK)
            fail_msg("%s: record %llu: %s", shard->name, (unsigned long long)record, rig->err.message);
        assert_true(is_record(payload, record, usual));
    }
}

static inline void expect_words(const char *message, const char *words)
{
    if (!strstr(message, words))
        fail_msg("\"%s\" lacks \"%s\"", message, words);
}

#endif
