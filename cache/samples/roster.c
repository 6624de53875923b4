#include "cache/samples/roster.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/samples/segment.h"
#include "cache/system/io.h"

#define MAX_ROSTER_BYTES (UINT64_C(1) << 30)

static const char MAGIC[8] = {'f', 'e', 'e', 'd', 'f', 's', 'R', 'O'};

/* Followed by the shards, and then by the label with its NUL. */
struct roster_header {
    char magic[8];
    uint64_t checksum; /* of all that follows */
    uint32_t version, count;
    struct digest recipe;
};

#define CHECKED_FROM offsetof(struct roster_header, version)

_Static_assert(sizeof(struct roster_header) == 40 && sizeof(struct sample_shard_id) == 40,
               "stored as they are");

struct digest roster_digest(const struct roster *roster)
{
    struct digest digest = roster->recipe;
    digest_add(&digest, roster->shards, roster->count * sizeof *roster->shards);
    return digest;
}

void roster_folder_name(const struct roster *roster, char name[FOLDER_NAME_SIZE])
{
    digest_hex(roster->recipe, name);
    name[DIGEST_HEX_SIZE - 1] = '-';
    digest_hex(roster_digest(roster), name + DIGEST_HEX_SIZE);
}

uint64_t roster_bytes(const struct roster *roster)
{
    return sizeof(struct roster_header) + roster->count * sizeof *roster->shards + strlen(roster->label) + 1;
}

/* Written in place: whoever meets half of it sees a wrong checksum, and looks again later. */
int roster_write(const struct roster *roster, const struct store *store)
{
    size_t size = roster_bytes(roster);
    struct roster_header *header = malloc(size);
    if (!header)
        return ENOMEM;
    *header = (struct roster_header){
        .version = SEGMENT_VERSION, .count = (uint32_t)roster->count, .recipe = roster->recipe};
    memcpy(header->magic, MAGIC, sizeof MAGIC);
    char *label = mempcpy(header + 1, roster->shards, roster->count * sizeof *roster->shards);
    memcpy(label, roster->label, strlen(roster->label) + 1);
    header->checksum = XXH3_64bits((char *)header + CHECKED_FROM, size - CHECKED_FROM);

    char name[FOLDER_NAME_SIZE];
    roster_folder_name(roster, name);
    int fd = folder_create_file(store, name, ROSTER_FILE, 0);
    int failure = fd < 0 ? errno : write_fully(fd, header, size, 0);
    if (!failure)
        failure = resize_file(fd, size);
    if (fd >= 0)
        close(fd);
    free(header);
    return failure;
}

static bool parse(struct roster *roster, char *bytes, size_t size)
{
    struct roster_header *header = (void *)bytes;
    uint64_t label_at = sizeof *header + header->count * (uint64_t)sizeof *roster->shards;
    if (memcmp(header->magic, MAGIC, sizeof MAGIC) != 0 || header->version != SEGMENT_VERSION ||
        label_at >= size || bytes[size - 1] != 0 ||
        header->checksum != XXH3_64bits(bytes + CHECKED_FROM, size - CHECKED_FROM))
        return false;
    *roster = (struct roster){header->recipe, (void *)(header + 1), header->count, bytes + label_at, bytes};
    return true;
}

bool roster_read(struct roster *roster, const struct store *store, const char *folder_name)
{
    *roster = (struct roster){0};
    int fd = folder_open_file(store, folder_name, ROSTER_FILE);
    if (fd < 0)
        return false;
    struct stat file;
    size_t size = fstat(fd, &file) == 0 ? (size_t)file.st_size : 0;
    char *bytes = size > sizeof(struct roster_header) && size <= MAX_ROSTER_BYTES ? malloc(size) : NULL;
    bool parsed = bytes && read_fully(fd, bytes, size, 0) == (ssize_t)size && parse(roster, bytes, size);
    close(fd);

    if (parsed) {
        char name[FOLDER_NAME_SIZE];
        roster_folder_name(roster, name);
        if (strcmp(name, folder_name) == 0)
            return true;
    }
    free(bytes);
    *roster = (struct roster){0};
    return false;
}

void roster_free(struct roster *roster)
{
    free(roster->storage);
    *roster = (struct roster){0};
}

bool roster_is_stored(const struct roster *roster, const struct store *store)
{
    char name[FOLDER_NAME_SIZE];
    roster_folder_name(roster, name);
    struct roster stored;
    bool whole = roster_read(&stored, store, name);
    roster_free(&stored);
    return whole;
}
