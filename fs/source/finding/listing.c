#include "fs/source/finding/listing.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cache/system/path.h"

/* A folder on the way down. */
struct level {
    const char *name; /* relative to the listing's folder; "" for that itself */
    const char *real; /* absolute, without links */
    const struct level *parent;
};

static char *join(struct listing *listing, const char *folder, const char *name)
{
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = arena_alloc(&listing->strings, size);
    if (path)
        snprintf(path, size, "%s%s%s", folder, !folder[0] || strcmp(folder, "/") == 0 ? "" : "/", name);
    return path;
}

static bool add_file(struct listing *listing, const struct level *level, const char *base)
{
    struct listed file = {.name = join(listing, level->name, base)};
    if (path_within(level->real, listing->folder)) {
        const char *direct = level->real + strlen(listing->folder);
        direct += *direct == '/';
        if (strcmp(direct, level->name) != 0 && !(file.original = join(listing, direct, base)))
            return false;
    }
    return file.name && vector_push(&listing->files, file);
}

static bool is_folder(DIR *folder, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

static bool leads_back(const struct level *level)
{
    for (const struct level *above = level->parent; above; above = above->parent)
        if (path_within(above->real, level->real))
            return true;
    return false;
}

static int walk(struct listing *listing, const struct level *level);

/* Returns false if out of memory. */
static bool descend(struct listing *listing, const struct level *parent, const char *base)
{
    const char *path = join(listing, parent->real, base);
    struct level level = {.name = join(listing, parent->name, base), .parent = parent};
    if (!path || !level.name)
        return false;
    char *real = realpath(path, NULL);
    level.real = real;
    int failure = real ? 0 : errno;
    if (real && !leads_back(&level))
        failure = walk(listing, &level);
    free(real);
    struct listed folder = {.name = level.name, .unlistable = failure};
    return !failure || (failure != ENOMEM && vector_push(&listing->files, folder));
}

/* Returns an errno. */
static int walk(struct listing *listing, const struct level *level)
{
    DIR *folder = opendir(level->real);
    if (!folder)
        return errno;
    bool added = true;
    const struct dirent *entry;
    for (errno = 0; added && (entry = readdir(folder)); errno = 0) {
        if (!is_folder(folder, entry))
            added = add_file(listing, level, entry->d_name);
        else if (entry->d_name[0] != '.' && strcmp(entry->d_name, "lost+found") != 0)
            added = descend(listing, level, entry->d_name);
    }
    int failure = added ? errno : ENOMEM;
    closedir(folder);
    return failure;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct listed *)a)->name, ((const struct listed *)b)->name);
}

/* A SOURCE that is a link to a file keeps the link's name and folder. */
static int list_source(struct listing *listing, const char *source)
{
    char folder[PATH_MAX], real[PATH_MAX];
    struct stat status;
    if (stat(source, &status) != 0)
        return errno;
    listing->single = !S_ISDIR(status.st_mode);
    const char *slash = strrchr(source, '/'), *base = slash ? slash + 1 : source;
    snprintf(folder, sizeof folder, "%.*s.", (int)(base - source), source);
    if (!realpath(listing->single ? folder : source, real))
        return errno;
    if (!(listing->folder = arena_copy(&listing->strings, real, strlen(real))))
        return ENOMEM;
    struct level top = {.name = "", .real = listing->folder};
    if (listing->single)
        return add_file(listing, &top, base) ? 0 : ENOMEM;
    return walk(listing, &top);
}

static feedfs_status read_folder(struct listing *listing, const char *source, feedfs_error *err)
{
    int failure = list_source(listing, source);
    if (failure == ENOMEM)
        return error_nomem(err);
    if (failure)
        TRY(address_check(source, err));
    if (failure == ENOENT && strpbrk(source, "*?"))
        return error_sys(err, failure,
                         "cannot read %s (SOURCE is a folder or a file; a glob goes in `files`)", source);
    return failure ? error_sys(err, failure, "cannot read %s", source) : FEEDFS_OK;
}

feedfs_status listing_read(struct listing *listing, struct storage *storage, const char *source,
                           const struct reporter *reporter, feedfs_error *err)
{
    *listing = (struct listing){0};
    TRY(path_is_address(source) ? listing_read_bucket(listing, storage_remote(storage), source, reporter, err)
                                : read_folder(listing, source, err));
    if (listing->files.count)
        qsort(listing->files.items, listing->files.count, sizeof(struct listed), compare_names);
    return FEEDFS_OK;
}

void listing_free(struct listing *listing)
{
    vector_free(&listing->files);
    arena_free(&listing->strings);
}

size_t listing_lower_bound(const struct listing *listing, const char *name)
{
    size_t low = 0, high = listing->files.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(listing->files.items[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t listing_find(const struct listing *listing, const char *name)
{
    size_t at = listing_lower_bound(listing, name);
    return at < listing->files.count && strcmp(listing->files.items[at].name, name) == 0
               ? at
               : listing->files.count;
}
