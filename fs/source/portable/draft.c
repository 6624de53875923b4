#include "fs/source/portable/draft.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "codec/base/string_map.h"

#define COMPARED_BYTES ((size_t)64 << 10)

struct portable_draft {
    DIR *folder; /* locked */
    pthread_mutex_t lock;
    struct string_map names;  /* of the new index's files */
    struct string_map tables; /* a slice for each key */
    bool lacks_table, is_new;
    _Atomic uint64_t written, bytes;
    char path[];
};

static int make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777); /* a failure shows below */
        *slash = '/';
    }
    return mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : errno;
}

static feedfs_status take_folder(struct portable_draft *draft, feedfs_error *err)
{
    bool is_new = access(draft->path, F_OK) != 0;
    int failure = make_folders(draft->path);
    if (failure || !(draft->folder = opendir(draft->path)))
        return error_sys(err, failure ? failure : errno, "cannot make the folder %s", draft->path);
    if (!file_lock(dirfd(draft->folder), LOCK_EX, 0))
        return error_set(err, FEEDFS_ERR_IO, "another `feedfs index` is writing to %s", draft->path);
    draft->is_new = is_new;
    return FEEDFS_OK;
}

feedfs_status draft_open(struct portable_draft **out, const char *folder, feedfs_error *err)
{
    struct portable_draft *draft = *out = calloc(1, sizeof *draft + strlen(folder) + 1);
    if (!draft)
        return error_nomem(err);
    memcpy(draft->path, folder, strlen(folder) + 1);
    pthread_mutex_init(&draft->lock, NULL);
    feedfs_status status = take_folder(draft, err);
    if (status != FEEDFS_OK) {
        draft_close(draft);
        *out = NULL;
    }
    return status;
}

void draft_close(struct portable_draft *draft)
{
    if (!draft)
        return;
    if (draft->folder)
        closedir(draft->folder);
    if (draft->is_new)
        rmdir(draft->path); /* only an empty one goes, as after a faulty spec */
    string_map_free(&draft->tables);
    string_map_free(&draft->names);
    pthread_mutex_destroy(&draft->lock);
    free(draft);
}

static bool file_holds(int folder, const char *name, struct slice bytes)
{
    struct stat about;
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    uint8_t *buffer = malloc(COMPARED_BYTES);
    bool same = buffer && fstat(fd, &about) == 0 && (uint64_t)about.st_size == bytes.size;
    for (size_t at = 0; same && at < bytes.size; at += COMPARED_BYTES) {
        size_t size = min_u64(bytes.size - at, COMPARED_BYTES);
        same =
            read_fully(fd, buffer, size, at) == (ssize_t)size && memcmp(buffer, bytes.data + at, size) == 0;
    }
    free(buffer);
    close(fd);
    return same;
}

/* Returns an errno. */
static int replace_file(int folder, const char *name, struct slice bytes)
{
    char temporary[PORTABLE_NAME_BYTES];
    struct digest id = {0};
    digest_add_string(&id, name);
    portable_name_file(temporary, id, DRAFT_ENDING);
    unlinkat(folder, temporary, 0);
    int fd = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno;
    int failure = write_fully(fd, bytes.data, bytes.size, 0);
    if (close(fd) != 0 && !failure)
        failure = errno;
    if (!failure && renameat(folder, temporary, folder, name) != 0)
        failure = errno;
    if (failure)
        unlinkat(folder, temporary, 0);
    return failure;
}

/* A file that is right already is left alone, so that a program that syncs the folder passes over it. */
static feedfs_status add_file(struct portable_draft *draft, const char *name, struct slice bytes,
                              feedfs_error *err)
{
    pthread_mutex_lock(&draft->lock);
    bool is_second = string_map_find(&draft->names, slice_of(name)); /* of shards with the same records */
    bool is_noted = is_second || string_map_add(&draft->names, slice_of(name), 1);
    pthread_mutex_unlock(&draft->lock);
    if (!is_noted)
        return error_nomem(err);
    if (is_second)
        return FEEDFS_OK;
    draft->bytes += bytes.size;
    if (file_holds(dirfd(draft->folder), name, bytes))
        return FEEDFS_OK;
    draft->written++;
    int failure = replace_file(dirfd(draft->folder), name, bytes);
    return failure ? error_sys(err, failure, "cannot write %s/%s", draft->path, name) : FEEDFS_OK;
}

feedfs_status draft_add_entries(struct portable_draft *draft, struct digest contents, struct slice bytes,
                                feedfs_error *err)
{
    char name[PORTABLE_NAME_BYTES];
    portable_name_file(name, contents, ENTRIES_ENDING);
    return add_file(draft, name, bytes, err);
}

void draft_add_table(struct portable_draft *draft, struct digest key, struct slice bytes)
{
    pthread_mutex_lock(&draft->lock);
    bytes.data = arena_copy(&draft->tables.memory, bytes.data, bytes.size);
    if (!bytes.data || !string_map_put(&draft->tables, digest_slice(&key), &bytes, sizeof bytes))
        draft->lacks_table = true;
    pthread_mutex_unlock(&draft->lock);
}

static int by_key(const void *a, const void *b)
{
    return memcmp(&((const struct catalog_table *)a)->key, &((const struct catalog_table *)b)->key,
                  sizeof(struct digest));
}

static feedfs_status add_tables(struct portable_draft *draft, struct catalog *catalog, struct text *bytes,
                                feedfs_error *err)
{
    for (size_t i = 0; i < draft->tables.count; i++) {
        struct catalog_table table = {0};
        memcpy(&table.key, draft->tables.entries[i].key.data, sizeof table.key);
        vector_push(&catalog->tables, table);
    }
    if (draft->lacks_table || catalog->tables.failed)
        return error_nomem(err);
    if (catalog->tables.count == 0)
        return FEEDFS_OK;
    qsort(catalog->tables.items, catalog->tables.count, sizeof *catalog->tables.items, by_key);
    for (size_t i = 0; i < catalog->tables.count; i++) {
        struct catalog_table *table = &catalog->tables.items[i];
        const struct slice *own = string_map_find(&draft->tables, digest_slice(&table->key));
        table->offset = bytes->size;
        table->size = own->size;
        text_append(bytes, own->data, own->size);
    }
    if (bytes->failed)
        return error_nomem(err);
    char name[PORTABLE_NAME_BYTES];
    XXH128_hash_t hash = XXH3_128bits(bytes->data, bytes->size);
    catalog->tables_digest = (struct digest){hash.low64, hash.high64};
    portable_name_file(name, catalog->tables_digest, TABLES_ENDING);
    return add_file(draft, name, text_slice(bytes), err);
}

static feedfs_status add_catalog(struct portable_draft *draft, const struct catalog *catalog,
                                 struct text *bytes, feedfs_error *err)
{
    catalog_print(catalog, bytes);
    if (bytes->failed)
        return error_nomem(err);
    if (bytes->size > MAX_CATALOG_BYTES)
        return error_set(err, FEEDFS_ERR_DATA, "the catalog of a portable index may have at most 1 GiB");
    return add_file(draft, CATALOG_NAME, text_slice(bytes), err);
}

static uint64_t remove_outdated(struct portable_draft *draft)
{
    uint64_t removed = 0;
    rewinddir(draft->folder);
    for (const struct dirent *entry; (entry = readdir(draft->folder));) {
        if (portable_owns_name(entry->d_name) && !string_map_find(&draft->names, slice_of(entry->d_name)))
            removed += unlinkat(dirfd(draft->folder), entry->d_name, 0) == 0;
    }
    return removed;
}

feedfs_status draft_finish(struct portable_draft *draft, struct catalog *catalog, struct draft_totals *totals,
                           feedfs_error *err)
{
    struct text bytes = {0};
    feedfs_status status = add_tables(draft, catalog, &bytes, err);
    text_clear(&bytes);
    if (status == FEEDFS_OK)
        status = add_catalog(draft, catalog, &bytes, err);
    text_free(&bytes);
    TRY(status);
    *totals =
        (struct draft_totals){catalog->tables.count, draft->bytes, draft->written, remove_outdated(draft)};
    return FEEDFS_OK;
}
