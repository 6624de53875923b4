#include "cache/samples/manifest.h"

#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/samples/segment.h"
#include "cache/system/file.h"
#include "codec/base/text_file.h"

#define MAX_MANIFEST_BYTES (UINT64_C(1) << 30)

static const char MAGIC[8] = {'f', 'e', 'e', 'd', 'f', 's', 'R', 'O'};

/* Followed by the shards, and then by the label with its NUL. */
struct manifest_header {
    char magic[8];
    uint64_t checksum; /* of all that follows */
    uint32_t version, count;
    struct digest recipe;
};

#define CHECKED_FROM offsetof(struct manifest_header, version)

_Static_assert(sizeof(struct manifest_header) == 40 && sizeof(struct sample_shard_id) == 40,
               "stored as they are");

struct digest manifest_digest(const struct manifest *manifest)
{
    struct digest digest = manifest->recipe;
    digest_add(&digest, manifest->shards, manifest->count * sizeof *manifest->shards);
    return digest;
}

void manifest_folder_name(const struct manifest *manifest, char name[FOLDER_NAME_SIZE])
{
    digest_hex(manifest->recipe, name);
    name[DIGEST_HEX_SIZE - 1] = '-';
    digest_hex(manifest_digest(manifest), name + DIGEST_HEX_SIZE);
}

uint64_t manifest_bytes(const struct manifest *manifest)
{
    return sizeof(struct manifest_header) + manifest->count * sizeof *manifest->shards +
           strlen(manifest->label) + 1;
}

/* Written in place: a reader that sees half of it finds a wrong checksum, and looks again later. */
int manifest_write(const struct manifest *manifest, const struct store *store)
{
    size_t size = manifest_bytes(manifest);
    struct manifest_header *header = malloc(size);
    if (!header)
        return ENOMEM;
    *header = (struct manifest_header){
        .version = SEGMENT_VERSION, .count = (uint32_t)manifest->count, .recipe = manifest->recipe};
    memcpy(header->magic, MAGIC, sizeof MAGIC);
    char *label = mempcpy(header + 1, manifest->shards, manifest->count * sizeof *manifest->shards);
    memcpy(label, manifest->label, strlen(manifest->label) + 1);
    header->checksum = XXH3_64bits((char *)header + CHECKED_FROM, size - CHECKED_FROM);

    char name[FOLDER_NAME_SIZE];
    manifest_folder_name(manifest, name);
    int fd = folder_create_file(store, name, MANIFEST_FILE);
    int failure = fd < 0 ? errno : write_fully(fd, header, size, 0);
    if (!failure)
        failure = resize_file(fd, size);
    if (fd >= 0)
        close(fd);
    free(header);
    return failure;
}

/* On success the manifest owns `bytes`. */
static bool parse(struct manifest *manifest, const char *folder_name, char *bytes, size_t size)
{
    struct manifest_header *header = (void *)bytes;
    uint64_t label_at = sizeof *header + header->count * (uint64_t)sizeof *manifest->shards;
    if (memcmp(header->magic, MAGIC, sizeof MAGIC) != 0 || header->version != SEGMENT_VERSION ||
        label_at >= size || bytes[size - 1] != 0 ||
        header->checksum != XXH3_64bits(bytes + CHECKED_FROM, size - CHECKED_FROM))
        return false;
    *manifest =
        (struct manifest){header->recipe, (void *)(header + 1), header->count, bytes + label_at, bytes};
    char name[FOLDER_NAME_SIZE];
    manifest_folder_name(manifest, name);
    return strcmp(name, folder_name) == 0;
}

bool manifest_read(struct manifest *manifest, const struct store *store, const char *folder_name)
{
    struct text file = {0};
    int failure =
        text_file_read_fd(&file, folder_open_file(store, folder_name, MANIFEST_FILE), MAX_MANIFEST_BYTES);
    if (!failure && file.size > sizeof(struct manifest_header) &&
        parse(manifest, folder_name, file.data, file.size))
        return true;
    text_free(&file);
    *manifest = (struct manifest){0};
    errno = failure == EFBIG ? 0 : failure; /* which here is no limit of this process */
    return false;
}

void manifest_free(struct manifest *manifest)
{
    free(manifest->storage);
    *manifest = (struct manifest){0};
}

bool manifest_is_stored(const struct manifest *manifest, const struct store *store)
{
    char name[FOLDER_NAME_SIZE];
    manifest_folder_name(manifest, name);
    struct manifest stored;
    bool whole = manifest_read(&stored, store, name);
    manifest_free(&stored);
    return whole;
}
