#include "cache/samples/inventory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/samples/manifest.h"
#include "cache/samples/quota.h"
#include "cache/samples/segment.h"
#include "cache/system/clock.h"
#include "cache/system/file.h"

#define READ_BYTES ((size_t)1 << 20)

static uint64_t count_samples(struct store *store, const char *name)
{
    uint64_t count = 0;
    struct names names = folder_list(store, name, NAME_SEGMENT);
    for (size_t i = 0; i < names.count; i++) {
        int fd = folder_open_file(store, name, names.entries[i]->d_name);
        if (fd >= 0) {
            count += segment_count_rows(fd);
            close(fd);
        }
    }
    names_free(&names);
    return count;
}

int inventory_list(struct store *store, void (*visit)(void *context, const struct sample_folder *folder),
                   void *context)
{
    struct names names = folder_list(store, "", NAME_FOLDER);
    int shortage = names.shortage;
    for (size_t i = 0; i < names.count && !shortage; i++) {
        const char *name = names.entries[i]->d_name;
        struct folder_size size = folder_measure(store, name, false);
        shortage = size.shortage;
        if (shortage || !size.bytes)
            continue; /* a folder may have only files left that are not ours */

        char path[PATH_MAX];
        store_path(store, STORE_SAMPLES, name, path);
        struct sample_folder folder = {
            .name = name,
            .path = path,
            .samples = count_samples(store, name),
            .bytes = size.bytes,
            .last_use = size.last_use_ns / (int64_t)NS_PER_SECOND,
            .in_use = folder_is_in_use(store, name),
        };
        struct manifest manifest;
        errno = 0;
        if (manifest_read(&manifest, store, name)) {
            folder.label = manifest.label;
            folder.shards = manifest.count;
            for (size_t shard = 0; shard < manifest.count; shard++)
                folder.records += manifest.shards[shard].records;
            folder.samples = min_u64(folder.samples, folder.records); /* two writers may have made the same */
        } else {
            shortage = errno_shortage();
        }
        if (!shortage)
            visit(context, &folder);
        manifest_free(&manifest);
    }
    names_free(&names);
    return shortage;
}

/* The frames of `rows`, which lie at the start of `bytes` unless the file was cut. */
static uint32_t count_bad_frames(const struct manifest *manifest, const struct segment_row *rows,
                                 uint32_t count, struct slice bytes)
{
    uint32_t bad = 0;
    for (uint32_t i = 0; i < count; i++) {
        bad +=
            rows[i].shard >= manifest->count ||
            !frame_is_sound(bytes, frame_seed(manifest->recipe, manifest->shards[rows[i].shard].contents)) ||
            memcmp(bytes.data + offsetof(struct frame, row), &rows[i], sizeof *rows) != 0;
        size_t step = min_u64(frame_bytes(rows[i]), bytes.size);
        bytes = (struct slice){bytes.data + step, bytes.size - step};
    }
    return bad;
}

/* Returns ENOMEM or 0. */
static int count_bad_samples(int fd, const struct manifest *manifest, const struct segment_row *rows,
                             uint32_t count, uint32_t *bad)
{
    uint64_t offset = 0;
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        size_t size = 0;
        while (end < count && size < READ_BYTES)
            size += frame_bytes(rows[end++]);
        uint8_t *bytes = malloc(size);
        if (!bytes)
            return ENOMEM;
        ssize_t got = read_fully(fd, bytes, size, offset);
        struct slice frames = {bytes, got < 0 ? 0 : (size_t)got};
        *bad += count_bad_frames(manifest, rows + first, end - first, frames);
        free(bytes);
        offset += size;
    }
    return 0;
}

/* False if the check is to end. */
static bool verify_segment(const char *path, const struct manifest *manifest, struct digest digest,
                           const struct inventory_check *check, int *shortage)
{
    struct stat file = {0};
    errno = 0;
    int fd = open_regular(path, &file);
    if (fd < 0 && errno == ENOENT)
        return true;
    struct segment_row *rows = NULL;
    uint32_t count = 0, bad = 0;
    enum segment_state state = fd < 0 ? SEGMENT_UNREADABLE : segment_read_table(fd, digest, &rows, &count);
    if (state == SEGMENT_UNREADABLE && errno_is_shortage(errno)) {
        *shortage = errno;
    } else if (state != SEGMENT_SOUND) {
        check->damaged(check->context, path,
                       state == SEGMENT_DAMAGED ? "its table is cut or damaged" : "it cannot be read");
    } else if (!(*shortage = count_bad_samples(fd, manifest, rows, count, &bad)) && bad) {
        char cause[80];
        snprintf(cause, sizeof cause, "wrong checksum in %" PRIu32 " of its %" PRIu32 " samples", bad, count);
        check->damaged(check->context, path, cause);
    }
    free(rows);
    if (fd >= 0)
        close(fd);
    return check->advance(check->context, (uint64_t)file.st_size) && !*shortage;
}

int inventory_verify(struct store *store, const char *name, const struct inventory_check *check)
{
    char path[PATH_MAX];
    struct names names = folder_list(store, name, NAME_SEGMENT);
    if (names.shortage)
        return names.shortage;
    struct manifest manifest;
    int shortage = errno = 0;
    if (manifest_read(&manifest, store, name)) {
        struct digest digest = manifest_digest(&manifest);
        bool going = true;
        for (size_t i = 0; i < names.count && going; i++) {
            folder_file_path(store, name, names.entries[i]->d_name, path);
            going = verify_segment(path, &manifest, digest, check, &shortage);
        }
    } else if (errno_is_shortage(errno)) {
        shortage = errno;
    } else if (names.count) {
        folder_file_path(store, name, MANIFEST_FILE, path);
        check->damaged(check->context, path, "it is missing or damaged");
    }
    manifest_free(&manifest);
    names_free(&names);
    return shortage;
}

uint64_t inventory_remove(struct store *store, const char *name)
{
    struct quota quota;
    if (!quota_lock(&quota, store, QUOTA_LONG_WAIT_US))
        return 0;
    uint64_t freed = folder_shrink(store, name, UINT64_MAX);
    quota_refund(&quota, freed);
    quota_unlock(&quota);
    return freed;
}

uint64_t inventory_trim(struct store *store, uint64_t limit)
{
    struct quota quota;
    uint64_t before = quota_measure(store);
    if (!before || !quota_lock(&quota, store, QUOTA_LONG_WAIT_US))
        return 0;
    quota_count(&quota);
    quota_evict(&quota, limit);
    quota_unlock(&quota);
    return saturating_difference(before, quota.used);
}
