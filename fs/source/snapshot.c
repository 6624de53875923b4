#include "fs/source/snapshot.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/source/finding/names.h"
#include "fs/source/state.h"

static void add_object(struct digest *digest, const struct listed *object)
{
    digest_add_number(digest, object->size);
    digest_add_string(digest, object->version);
}

/* A write, a swap or a change of mode moves the ctime or the inode. */
static void add_file(struct digest *digest, const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0) {
        digest_add_number(digest, (uint64_t)errno);
        return;
    }
    DIGEST_ADD_NUMBERS(digest, about.st_dev, about.st_ino, (uint64_t)about.st_size,
                       timespec_to_ns(about.st_mtim), timespec_to_ns(about.st_ctim),
                       faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0);
}

/* What cannot be read may. What is gone or empty gives no rows. */
static bool may_hold_records(const char *path, bool is_foreign)
{
    struct stat about;
    struct input input;
    struct sniffed sniffed;
    if (stat(path, &about) != 0)
        return errno != ENOENT;
    if (!S_ISREG(about.st_mode) || about.st_size == 0)
        return false;
    if (!input_open(&input, (struct input_place){.path = path}, NULL))
        return errno != ENOENT;
    int failure = sniff_file(&input, path, !is_foreign, NULL, &sniffed);
    input_close(&input);
    return failure || sniffed.likeness == SURELY_TFRECORD ||
           (sniffed.likeness == MAYBE_TFRECORD && !is_foreign);
}

/* True of all that a selection could take. A file is opened only if its name leaves doubt, and it is near. */
static bool may_be_shard(const struct source *source, const struct candidate *candidate, const char *path)
{
    const struct listed *file = candidate->file;
    if (candidate->claim == CLAIM_NONE)
        return false;
    if (candidate->claim == CLAIM_NAMED || source->listing.single || file->unlistable)
        return true;
    if (name_excludes(file->name))
        return false;
    bool is_foreign = name_is_foreign(file->name);
    if (!is_foreign && (candidate->claim == CLAIM_MATCHED || name_is_like_shard(file->name)))
        return true;
    return file->version || source->shared.on_store_mount || may_hold_records(path, is_foreign);
}

void snapshot_add_listing(struct digest *digest, const struct source *source,
                          bool (*is_metadata)(const char *name))
{
    const struct listing *listing = &source->listing;
    for (size_t i = 0; i < listing->files.count; i++) {
        const struct listed *file = &listing->files.items[i];
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", listing->folder, file->name);
        bool counts = is_metadata && is_metadata(file->name);
        if (!counts && !may_be_shard(source, &source->candidates[i], path))
            continue;
        digest_add_string(digest, file->name);
        if (file->version)
            add_object(digest, file);
        else
            add_file(digest, path);
    }
}

feedfs_status snapshot_add_view(struct digest *digest, struct source *source, const char *const *patterns,
                                size_t pattern_count, feedfs_error *err)
{
    TRY(source_raise_claims(source, patterns, pattern_count, err));
    size_t known = source->addressed.count;
    TRY(source_claim_addresses(source, patterns, pattern_count, err));
    for (size_t i = known; i < source->addressed.count; i++)
        add_object(digest, ((const struct candidate *)source->addressed.entries[i].value)->file);
    return FEEDFS_OK;
}
