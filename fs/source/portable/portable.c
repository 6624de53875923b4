#include "fs/source/portable/portable.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/folder.h"
#include "codec/base/address.h"
#include "codec/base/bounds.h"
#include "codec/base/string_map.h"

#define READ_BYTES ((size_t)256 << 10)

struct known_object {
    uint64_t size;
    const char *version;
};

struct portable {
    struct storage *storage;
    struct store *store;
    struct text catalog_bytes;
    struct catalog catalog;
    struct string_map objects; /* its files by name, as far as a listing has shown them */

    pthread_mutex_t lock; /* for the tables */
    bool tables_tried;
    struct store_draft tables; /* a checked copy of their file, which may be larger than the memory budget */
    feedfs_error tables_failure;

    char folder[];
};

struct portable *portable_new(struct storage *storage, struct store *store, const char *folder)
{
    size_t size = strlen(folder);
    while (size > 1 && folder[size - 1] == '/')
        size--;
    struct portable *portable = calloc(1, sizeof *portable + size + 1);
    if (!portable)
        return NULL;
    portable->storage = storage;
    portable->store = store;
    portable->tables.fd = -1;
    pthread_mutex_init(&portable->lock, NULL);
    snprintf(portable->folder, size + 1, "%s", folder);
    return portable;
}

void portable_free(struct portable *portable)
{
    if (!portable)
        return;
    store_draft_end(portable->store, &portable->tables);
    pthread_mutex_destroy(&portable->lock);
    string_map_free(&portable->objects);
    catalog_free(&portable->catalog);
    text_free(&portable->catalog_bytes);
    free(portable);
}

const char *portable_folder(const struct portable *portable)
{
    return portable->folder;
}

const struct catalog *portable_catalog(const struct portable *portable)
{
    return &portable->catalog;
}

void portable_name_file(char name[PORTABLE_NAME_BYTES], struct digest digest, const char *ending)
{
    char hex[DIGEST_HEX_SIZE];
    digest_hex(digest, hex);
    snprintf(name, PORTABLE_NAME_BYTES, "%s%s", hex, ending);
}

bool portable_owns_name(const char *name)
{
    if (!digest_is_hex(name))
        return strcmp(name, CATALOG_NAME) == 0;
    const char *ending = name + DIGEST_HEX_SIZE - 1;
    return strcmp(ending, ENTRIES_ENDING) == 0 || strcmp(ending, TABLES_ENDING) == 0 ||
           strcmp(ending, DRAFT_ENDING) == 0;
}

static bool note_object(struct portable *portable, const char *name, uint64_t size, const char *version)
{
    struct known_object object = {size, NULL};
    if (version && !(object.version = arena_copy(&portable->objects.memory, version, strlen(version))))
        return false;
    return string_map_put(&portable->objects, slice_of(name), &object, sizeof object);
}

/* What follows "FOLDER/" in `path`, or NULL. */
static const char *path_below(const char *path, const char *folder)
{
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, size) == 0 && path[size] == '/' ? path + size + 1 : NULL;
}

feedfs_status portable_claim_files(struct portable *portable, struct listing *listing, feedfs_error *err)
{
    const char *inside = portable ? path_below(portable->folder, listing->folder) : NULL;
    size_t kept = 0;
    for (size_t i = 0; i < listing->files.count; i++) {
        struct listed file = listing->files.items[i];
        const char *own = inside ? path_below(file.name, inside) : NULL;
        if (own && portable_owns_name(own)) {
            if (!note_object(portable, own, file.size, file.version))
                return error_nomem(err);
            continue;
        }
        const char *slash = strrchr(file.name, '/');
        bool is_closed_index = file.unlistable && strcmp(slash ? slash + 1 : file.name, PORTABLE_FOLDER) == 0;
        if (!is_closed_index && !path_below(file.name, PORTABLE_FOLDER) &&
            !strstr(file.name, "/" PORTABLE_FOLDER "/"))
            listing->files.items[kept++] = file;
    }
    listing->files.count = kept;
    return FEEDFS_OK;
}

bool portable_was_listed(const struct portable *portable)
{
    return string_map_find(&portable->objects, slice_of(CATALOG_NAME));
}

static feedfs_status check_size(uint64_t size, uint64_t least, uint64_t most, feedfs_error *err)
{
    if (size < least || size > most)
        return error_set(err, FEEDFS_ERR_DATA, "it cannot have %" PRIu64 " bytes", size);
    return FEEDFS_OK;
}

static feedfs_status read_into(int fd, uint64_t size, struct byte_sink sink, feedfs_error *err)
{
    uint8_t *buffer = malloc(READ_BYTES);
    feedfs_status status = buffer ? FEEDFS_OK : error_nomem(err);
    for (uint64_t at = 0; at < size && status == FEEDFS_OK; at += READ_BYTES) {
        size_t wanted = min_u64(size - at, READ_BYTES);
        ssize_t got = read_fully(fd, buffer, wanted, at);
        status = got == (ssize_t)wanted ? sink.take(sink.context, (struct slice){buffer, wanted}, err)
                                        : error_sys(err, got < 0 ? errno : ESTALE, "cannot read it");
    }
    free(buffer);
    return status;
}

static feedfs_status fetch_file(const char *path, uint64_t least, uint64_t most, struct byte_sink sink,
                                feedfs_error *err)
{
    struct stat about;
    int fd = open_regular(path, &about);
    if (fd < 0)
        return error_sys(err, errno, "cannot open it");
    feedfs_status status = check_size((uint64_t)about.st_size, least, most, err);
    if (status == FEEDFS_OK)
        status = read_into(fd, (uint64_t)about.st_size, sink, err);
    close(fd);
    return status;
}

static feedfs_status fetch_object(struct portable *portable, const char *address, const char *name,
                                  uint64_t least, uint64_t most, struct byte_sink sink, feedfs_error *err)
{
    struct remote *remote = storage_remote(portable->storage);
    const struct known_object *known = string_map_find(&portable->objects, slice_of(name));
    char version[REMOTE_VERSION_BYTES];
    struct remote_object object = {address, known ? known->size : 0, known ? known->version : version};
    if (!known)
        TRY(remote_look(remote, address, &object.size, version, NULL, err));
    TRY(check_size(object.size, least, most, err));
    return object.size ? remote_get(remote, &object, 0, object.size, sink, NULL, err) : FEEDFS_OK;
}

feedfs_status portable_fetch(struct portable *portable, const char *name, uint64_t least, uint64_t most,
                             struct byte_sink sink, feedfs_error *err)
{
    struct text path = {0};
    text_printf(&path, "%s/%s", portable->folder, name);
    if (path.failed)
        return error_nomem(err);
    feedfs_status status = path_is_address(path.data)
                               ? fetch_object(portable, path.data, name, least, most, sink, err)
                               : fetch_file(path.data, least, most, sink, err);
    text_free(&path);
    if (status != FEEDFS_OK)
        error_prefix(err, "%s", name);
    return status;
}

static feedfs_status visit_object(void *context, const struct remote_object *object, feedfs_error *err)
{
    struct portable *portable = context;
    const char *name = path_below(object->address, portable->folder);
    bool is_own = name && portable_owns_name(name);
    return !is_own || note_object(portable, name, object->size, object->version) ? FEEDFS_OK
                                                                                 : error_nomem(err);
}

/* One listing tells the versions of a thousand files, each of which would otherwise cost a second request. */
static feedfs_status list_objects(struct portable *portable, feedfs_error *err)
{
    struct text prefix = {0};
    text_printf(&prefix, "%s/", portable->folder);
    feedfs_status status = prefix.failed ? error_nomem(err)
                                         : remote_list(storage_remote(portable->storage), prefix.data,
                                                       visit_object, portable, NULL, err);
    text_free(&prefix);
    return status;
}

feedfs_status portable_load(struct portable *portable, feedfs_error *err)
{
    bool is_in_bucket = path_is_address(portable->folder) && !address_is_https(portable->folder);
    if (is_in_bucket && !portable_was_listed(portable))
        TRY(list_objects(portable, err));
    TRY(portable_fetch(portable, CATALOG_NAME, 0, MAX_CATALOG_BYTES,
                       byte_sink_to_text(&portable->catalog_bytes), err));
    feedfs_status status = catalog_parse(&portable->catalog, text_slice(&portable->catalog_bytes), err);
    if (status != FEEDFS_OK)
        catalog_free(&portable->catalog);
    return status;
}

struct table_copier {
    int fd, failure;
    uint64_t size;
    XXH3_state_t *hash;
};

static feedfs_status copy_tables(void *context, struct slice bytes, feedfs_error *err)
{
    struct table_copier *copier = context;
    XXH3_128bits_update(copier->hash, bytes.data, bytes.size);
    copier->failure = write_fully(copier->fd, bytes.data, bytes.size, copier->size);
    copier->size += bytes.size;
    return copier->failure ? error_sys(err, copier->failure, "cannot keep a copy of it") : FEEDFS_OK;
}

/* Sets *lacks_room if the copy could not be written. */
static feedfs_status fetch_tables_once(struct portable *portable, bool *lacks_room, feedfs_error *err)
{
    char name[PORTABLE_NAME_BYTES];
    uint64_t size = catalog_tables_size(&portable->catalog);
    portable_name_file(name, portable->catalog.tables_digest, TABLES_ENDING);
    struct table_copier copier = {.fd = portable->tables.fd, .hash = XXH3_createState()};
    if (!copier.hash)
        return error_nomem(err);
    XXH3_128bits_reset(copier.hash);
    feedfs_status status =
        portable_fetch(portable, name, size, size, (struct byte_sink){copy_tables, &copier}, err);
    XXH128_hash_t hash = XXH3_128bits_digest(copier.hash);
    XXH3_freeState(copier.hash);
    *lacks_room = copier.failure;
    TRY(status);
    if (!digest_equal((struct digest){hash.low64, hash.high64}, portable->catalog.tables_digest))
        return error_set(err, FEEDFS_ERR_DATA, "%s is damaged", name);
    return FEEDFS_OK;
}

/* Into the store, or else into a file in memory. */
static feedfs_status fetch_tables(struct portable *portable, feedfs_error *err)
{
    bool lacks_room = true;
    feedfs_status status = FEEDFS_OK;
    if (store_draft_begin(portable->store, &portable->tables) == 0)
        status = fetch_tables_once(portable, &lacks_room, err);
    if (!lacks_room)
        return status;
    store_draft_end(portable->store, &portable->tables);
    if ((portable->tables.fd = memfd_create("feedfs-tables", MFD_CLOEXEC)) < 0)
        return error_sys(err, errno, "cannot keep a copy of them");
    return fetch_tables_once(portable, &lacks_room, err);
}

void *portable_load_table(struct portable *portable, struct digest key, size_t *size)
{
    const struct catalog_table *table = catalog_find_table(&portable->catalog, key);
    if (!table)
        return NULL;
    pthread_mutex_lock(&portable->lock);
    feedfs_error why;
    if (!portable->tables_tried && fetch_tables(portable, &why) != FEEDFS_OK) {
        portable->tables_failure = why;
        store_draft_end(portable->store, &portable->tables);
    }
    portable->tables_tried = true;
    int fd = portable->tables.fd;
    pthread_mutex_unlock(&portable->lock);
    uint8_t *bytes = fd >= 0 ? calloc(table->size + READ_SLACK, 1) : NULL;
    if (!bytes || read_fully(fd, bytes, table->size, table->offset) != (ssize_t)table->size) {
        free(bytes);
        return NULL;
    }
    *size = table->size;
    return bytes;
}

feedfs_status portable_drop_tables(struct portable *portable, feedfs_error *err)
{
    feedfs_status status = portable->tables_failure.status;
    *err = portable->tables_failure;
    store_draft_end(portable->store, &portable->tables);
    portable->tables_tried = false;
    portable->tables_failure.status = FEEDFS_OK;
    return status;
}
