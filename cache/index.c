#include "cache/index.h"

#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/system/file.h"
#include "codec/base/bounds.h"
#include "codec/record/frame.h"

_Static_assert(sizeof(struct index_header) == 136, "the header is stored as it is, and has no padding");

struct digest index_key(const char *shard_path)
{
    struct digest key = {0};
    digest_add_string(&key, shard_path);
    return key;
}

static uint64_t sums_at(const struct index_header *header)
{
    return index_entry_at(header->records) + 8;
}

static uint64_t path_at(const struct index_header *header)
{
    return sums_at(header) + divide_up(header->copy_bytes, INDEX_COPY_BLOCK) * 8;
}

uint64_t index_file_size(const struct index_header *header)
{
    return path_at(header) + header->path_size;
}

uint64_t index_header_checksum(const struct index_header *header)
{
    return XXH3_64bits(header, offsetof(struct index_header, checksum));
}

static bool header_sound(const struct index_header *header, struct digest key)
{
    return memcmp(header->magic, INDEX_MAGIC, sizeof header->magic) == 0 &&
           header->checksum == index_header_checksum(header) && digest_equal(header->key, key) &&
           header->records <= MAX_SHARD_RECORDS && header->records <= header->bytes / FRAME_BYTES &&
           header->bytes <= INT64_MAX && header->largest <= MAX_RECORD_BYTES + FRAME_BYTES &&
           header->compression < COMPRESSION_KINDS && header->damage < DAMAGE_KINDS &&
           header->path_size < PATH_MAX;
}

/* -1 unless the header is sound and the file has the size it gives. */
static int open_index(struct store *store, struct digest key, struct index_header *header)
{
    char path[PATH_MAX];
    struct stat status;
    store_key_path(store, STORE_INDEX, key, path);
    int fd = open_regular(path, &status);
    if (fd < 0)
        return -1;
    if (read_fully(fd, header, sizeof *header, 0) == sizeof *header && header_sound(header, key) &&
        index_file_size(header) == (uint64_t)status.st_size)
        return fd;
    close(fd);
    return -1;
}

bool index_load_header(struct store *store, struct digest key, struct index_header *header)
{
    int fd = open_index(store, key, header);
    if (fd < 0)
        return false;
    close(fd);
    if (header->compression == COMPRESSION_NONE)
        return true;
    char path[PATH_MAX];
    struct stat status;
    store_key_path(store, STORE_INFLATED, key, path);
    return stat(path, &status) == 0 && (uint64_t)status.st_size == header->copy_bytes;
}

bool index_shard_path(struct store *store, struct digest key, char path[PATH_MAX])
{
    struct index_header header;
    path[0] = '\0';
    int fd = open_index(store, key, &header);
    if (fd < 0)
        return false;
    ssize_t got = read_fully(fd, path, header.path_size, path_at(&header));
    close(fd);
    path[got > 0 ? got : 0] = '\0';
    if (!digest_equal(index_key(path), key))
        return false;
    char *last = strrchr(path, '/');
    if (last && strcmp(last, INDEX_DEFERRED_SUFFIX) == 0)
        *last = '\0';
    return true;
}

static bool range_matches(struct lazy_file *file, uint64_t from, uint64_t to, struct digest expected)
{
    struct digest digest = {0};
    uint8_t *chunk = malloc(INDEX_CHUNK_BYTES);
    while (chunk && from < to) {
        size_t size = min_u64(to - from, INDEX_CHUNK_BYTES);
        if (lazy_file_read(file, chunk, size, from) != (ssize_t)size)
            break;
        digest_add(&digest, chunk, size);
        from += size;
    }
    free(chunk);
    return from == to && digest_equal(digest, expected);
}

bool index_copy_matches(const struct index_header *header, struct lazy_file *index, struct lazy_file *copy,
                        uint64_t offset, uint64_t size)
{
    errno = 0;
    uint8_t *block = malloc(INDEX_COPY_BLOCK);
    bool matches = block;
    uint64_t end = min_u64(offset + size, header->copy_bytes);
    for (uint64_t i = offset / INDEX_COPY_BLOCK; matches && i * INDEX_COPY_BLOCK < end; i++) {
        size_t wanted = min_u64(header->copy_bytes - i * INDEX_COPY_BLOCK, INDEX_COPY_BLOCK);
        uint64_t sum;
        matches = lazy_file_read(index, &sum, sizeof sum, sums_at(header) + i * sizeof sum) == sizeof sum &&
                  lazy_file_read(copy, block, wanted, i * INDEX_COPY_BLOCK) == (ssize_t)wanted &&
                  XXH3_64bits(block, wanted) == sum;
    }
    free(block);
    return matches;
}

bool index_matches(const struct index_header *header, struct lazy_file *index, struct lazy_file *copy)
{
    errno = 0;
    return range_matches(index, index_entry_at(0), sums_at(header), header->contents) &&
           range_matches(index, sums_at(header), path_at(header), header->copy_digest) &&
           index_copy_matches(header, index, copy, 0, header->copy_bytes);
}

bool index_intact(struct store *store, struct digest key)
{
    char path[PATH_MAX];
    struct index_header header;
    errno = 0;
    if (!index_load_header(store, key, &header) || !index_shard_path(store, key, path))
        return false;
    struct budget unused = {0};
    struct lazy_file index = {0}, copy = {0};
    store_key_path(store, STORE_INDEX, key, path);
    bool intact = lazy_file_init(&index, path, index_file_size(&header), &unused, &unused);
    store_key_path(store, STORE_INFLATED, key, path);
    intact = intact && lazy_file_init(&copy, path, header.copy_bytes, &unused, &unused) &&
             index_matches(&header, &index, &copy);
    lazy_file_close(&copy);
    lazy_file_close(&index);
    return intact;
}
