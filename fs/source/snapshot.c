#include "fs/source/snapshot.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/source/state.h"

static void add_object(struct digest *digest, const struct listed *object)
{
    digest_add_number(digest, object->size);
    digest_add_string(digest, object->version);
}

/* A write, a swap or a change of mode moves the ctime or the inode. */
static void add_file(struct digest *digest, const char *folder, const char *name)
{
    char path[2 * PATH_MAX];
    struct stat about;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (stat(path, &about) != 0) {
        digest_add_number(digest, (uint64_t)errno);
        return;
    }
    DIGEST_ADD_NUMBERS(digest, about.st_dev, about.st_ino, (uint64_t)about.st_size,
                       timespec_to_ns(about.st_mtim), timespec_to_ns(about.st_ctim),
                       faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0);
}

void snapshot_add_listing(struct digest *digest, const struct source *source)
{
    const struct listing *listing = &source->listing;
    for (size_t i = 0; i < listing->files.count; i++) {
        const struct listed *file = &listing->files.items[i];
        digest_add_string(digest, file->name);
        if (file->version)
            add_object(digest, file);
        else
            add_file(digest, listing->folder, file->name);
    }
}

feedfs_status snapshot_add_addresses(struct digest *digest, struct source *source,
                                     const char *const *patterns, size_t pattern_count, feedfs_error *err)
{
    size_t known = source->addressed.count;
    TRY(source_claim_addresses(source, patterns, pattern_count, err));
    for (size_t i = known; i < source->addressed.count; i++)
        add_object(digest, ((const struct candidate *)source->addressed.entries[i].value)->file);
    return FEEDFS_OK;
}
