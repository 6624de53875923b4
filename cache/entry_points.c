#include "cache/entry_points.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/system/file.h"
#include "cache/system/kept_descriptor.h"

#define MAGIC "feedjpg1"
#define WORD 8

struct header {
    char magic[8];
    struct digest contents;
};

static uint64_t position_of(uint64_t offset)
{
    return sizeof(struct header) + round_up(offset / JPEG_TABLE_DIVISOR, WORD);
}

static uint64_t checksum_of(const struct jpeg_table *table, struct digest contents, uint64_t position)
{
    return XXH3_64bits_withSeed(&table->seal.record_checksum, table->seal.size - sizeof table->seal.checksum,
                                load_u64(MAGIC) + contents.low + position);
}

void entry_file_init(struct entry_file *file, struct store *store, struct digest key, struct digest contents)
{
    *file = (struct entry_file){store, key, contents, -1};
}

void entry_file_close(struct entry_file *file)
{
    descriptor_drop(&file->fd);
}

/* A descriptor for descriptor_give_back, or -1 with errno. */
static int borrow(struct entry_file *file)
{
    int fd = file->fd;
    if (fd >= 0)
        return fd;
    char path[PATH_MAX];
    store_key_path(file->store, STORE_JPEG, file->key, path);
    fd = store_problem(file->store) ? open_regular(path, &(struct stat){0})
                                    : store_create(file->store, path, 0);
    return descriptor_keep(&file->fd, fd);
}

static ssize_t read_at(struct entry_file *file, void *bytes, size_t size, uint64_t position)
{
    int fd = borrow(file);
    ssize_t got = fd < 0 ? -1 : read_fully(fd, bytes, size, position);
    descriptor_give_back(&file->fd, fd);
    return got;
}

bool entry_file_load(struct entry_file *file, struct entry_place place, struct jpeg_table *table, size_t size)
{
    uint64_t position = position_of(place.offset);
    return read_at(file, table, size, position) == (ssize_t)size && table->seal.size == size &&
           table->seal.record_checksum == place.record_checksum &&
           table->seal.checksum == checksum_of(table, file->contents, position);
}

static struct header header_for(struct digest contents)
{
    struct header header = {.contents = contents};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    return header;
}

/* Empties a file that was made for other records. Returns an errno. */
static int claim(int fd, struct digest contents)
{
    struct header wanted = header_for(contents), found = {0};
    if (read_fully(fd, &found, sizeof found, 0) < 0)
        return errno;
    if (memcmp(&found, &wanted, sizeof found) == 0)
        return 0;
    int failure = load_u64(found.magic) ? resize_file(fd, 0) : 0;
    return failure ? failure : write_fully(fd, &wanted, sizeof wanted, 0);
}

bool entry_file_save(struct entry_file *file, struct entry_place place, struct jpeg_table *table, size_t size)
{
    uint64_t position = position_of(place.offset);
    table->seal = (struct jpeg_seal){.record_checksum = place.record_checksum, .size = (uint32_t)size};
    table->seal.checksum = checksum_of(table, file->contents, position);
    int fd = borrow(file), failure = fd < 0 ? errno : claim(fd, file->contents);
    if (!failure)
        failure = write_fully(fd, table, size, position);
    descriptor_give_back(&file->fd, fd);
    if (failure && failure != ENOSPC && failure != EDQUOT)
        store_note_failure(file->store, failure);
    return !failure;
}

bool entry_file_covers(struct entry_file *file, uint64_t offset, uint64_t size)
{
    struct header wanted = header_for(file->contents), found;
    if (read_at(file, &found, sizeof found, 0) != sizeof found || memcmp(&found, &wanted, sizeof found) != 0)
        return false;
    uint64_t words[512], end = position_of(offset + size);
    for (uint64_t at = position_of(offset); at < end; at += sizeof words) {
        ssize_t got = read_at(file, words, min_u64(sizeof words, end - at), at);
        for (ssize_t i = 0; i < got / WORD; i++)
            if (words[i])
                return true;
    }
    return false;
}

/* Zeros lie between the tables. */
static bool tables_are_sound(FILE *stream, uint64_t file_size)
{
    struct header header;
    if (fread(&header, sizeof header, 1, stream) != 1 ||
        memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
        return file_size == 0;
    struct jpeg_seal seal;
    for (uint64_t at = sizeof header; at < file_size; at += seal.size) {
        seal.size = WORD;
        if (fread(&seal.checksum, WORD, 1, stream) != 1)
            return false;
        if (!seal.checksum)
            continue;
        if (fread(&seal.record_checksum, WORD, 1, stream) != 1 || seal.size < sizeof(struct jpeg_table) ||
            seal.size > file_size - at)
            return false;
        struct jpeg_table *table = malloc(seal.size);
        bool is_sound = table && fread(&table->verdict, seal.size - sizeof seal, 1, stream) == 1;
        if (is_sound) {
            table->seal = seal;
            is_sound = seal.checksum == checksum_of(table, header.contents, at);
        }
        free(table);
        if (!is_sound)
            return false;
    }
    return true;
}

static bool is_intact(const char *path)
{
    struct stat status;
    errno = 0;
    int fd = open_regular(path, &status);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    bool intact = stream && tables_are_sound(stream, (uint64_t)status.st_size);
    int saved = errno;
    if (stream)
        fclose(stream);
    else if (fd >= 0)
        close(fd);
    errno = saved;
    return intact;
}

/* A table that is being written looks damaged for a moment. */
bool entry_file_intact(struct store *store, struct digest key)
{
    char path[PATH_MAX];
    store_key_path(store, STORE_JPEG, key, path);
    for (int looks = 0; looks < 3; looks++)
        if (is_intact(path))
            return true;
    return false;
}
