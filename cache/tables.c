/* A table's file is this header and then its bytes. */
#include <stdlib.h>
#include <unistd.h>

#include "cache/store_state.h"
#include "cache/system/file.h"
#include "codec/base/bounds.h"

#define TABLE_MAGIC "feedtab1"

struct table_header {
    char magic[8];
    uint64_t size;
    struct digest checksum; /* the key with the bytes added */
};

static void *read_table(int fd, uint64_t file_size, struct digest key, size_t *size)
{
    struct table_header header;
    if (read_fully(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.magic, TABLE_MAGIC, sizeof header.magic) != 0 ||
        header.size != file_size - sizeof header)
        return NULL;
    uint8_t *bytes = malloc(header.size + READ_SLACK);
    if (bytes && read_fully(fd, bytes, header.size, sizeof header) == (ssize_t)header.size) {
        digest_add(&key, bytes, header.size);
        if (digest_equal(key, header.checksum)) {
            memset(bytes + header.size, 0, READ_SLACK);
            *size = header.size;
            return bytes;
        }
    }
    free(bytes);
    return NULL;
}

void *store_read_table(struct store *store, enum store_kind kind, struct digest key, size_t *size)
{
    char path[PATH_MAX];
    struct stat status;
    store_key_path(store, kind, key, path);
    int fd = open_regular(path, &status);
    if (fd < 0)
        return NULL;
    void *bytes = read_table(fd, (uint64_t)status.st_size, key, size);
    close(fd);
    return bytes;
}

void store_set_annex(struct store *store, struct table_annex annex)
{
    store->annex = annex;
}

void store_note_table(struct store *store, struct digest key, const void *bytes, size_t size)
{
    if (store->annex.note)
        store->annex.note(store->annex.context, key, (struct slice){bytes, size});
}

bool store_load_table(struct store *store, struct digest key, void **bytes, size_t *size)
{
    *size = 0;
    *bytes = store_read_table(store, STORE_TABLE, key, size);
    if (*bytes)
        store_mark_used(store, key);
    else if (store->annex.load)
        *bytes = store->annex.load(store->annex.context, key, size);
    return *bytes;
}

bool store_table_intact(struct store *store, struct digest key)
{
    size_t size;
    errno = 0;
    void *bytes = store_read_table(store, STORE_TABLE, key, &size);
    bool intact = bytes;
    free(bytes);
    return intact;
}

int store_write_table(struct store *store, enum store_kind kind, struct digest key, const void *bytes,
                      size_t size)
{
    struct table_header header = {.size = size, .checksum = key};
    struct store_draft draft;
    char path[PATH_MAX];
    memcpy(header.magic, TABLE_MAGIC, sizeof header.magic);
    digest_add(&header.checksum, bytes, size);
    store_key_path(store, kind, key, path);
    int failure = store_draft_begin(store, &draft);
    if (!failure)
        failure = write_fully(draft.fd, &header, sizeof header, 0);
    if (!failure)
        failure = write_fully(draft.fd, bytes, size, sizeof header);
    if (!failure)
        failure = store_draft_publish(store, &draft, path);
    store_draft_end(store, &draft);
    return failure;
}

void store_save_table(struct store *store, struct digest key, const void *bytes, size_t size)
{
    int failure = store_write_table(store, STORE_TABLE, key, bytes, size);
    if (failure)
        store_note_failure(store, failure);
    else
        store_mark_used(store, key);
}
