/* A portable index's list of the source's files and of its own tables. docs/formats.md has the layout. */
#ifndef FEEDFS_FS_SOURCE_PORTABLE_CATALOG_H
#define FEEDFS_FS_SOURCE_PORTABLE_CATALOG_H

#include "cache/index.h"
#include "codec/base/text.h"
#include "codec/base/vector.h"

#define CATALOG_NAME "catalog.idx"
#define MAX_CATALOG_BYTES (UINT64_C(1) << 30)

/* Stored as it is. All but `size` are 0 for a file that is no shard. */
struct file_facts {
    uint64_t size;
    struct digest contents, copy_digest; /* these, and the next four, as in the shard's index */
    uint64_t records, bytes, largest, copy_bytes;
    uint32_t bad_count;
    uint16_t compression, damage;
};

struct catalog_file {
    struct file_facts facts;
    const char *name;   /* relative to the source */
    const char *what;   /* that it is instead of a shard, or "" */
    const uint8_t *bad; /* u32 numbers, rising, of the records whose payloads fail their checksums */
};

struct catalog_table {
    struct digest key;
    uint64_t offset, size; /* in the file of tables */
};

/* Starts as {0}. It owns only its two vectors. */
struct catalog {
    VECTOR(struct catalog_file) files;   /* in bytewise order of name */
    VECTOR(struct catalog_table) tables; /* in bytewise order of key, and end to end */
    struct digest tables_digest;
};

/* The catalog points into `bytes`. FEEDFS_ERR_DATA if they are no sound catalog of this version. Free it also
 * on failure. */
feedfs_status catalog_parse(struct catalog *catalog, struct slice bytes, feedfs_error *err);

void catalog_sort_files(struct catalog *catalog);
void catalog_print(const struct catalog *catalog, struct text *out);
void catalog_free(struct catalog *catalog);

/* Each gives NULL if there is none. */
const struct catalog_file *catalog_find_file(const struct catalog *catalog, const char *name);
const struct catalog_table *catalog_find_table(const struct catalog *catalog, struct digest key);

uint64_t catalog_tables_size(const struct catalog *catalog);

static inline bool catalog_is_shard(const struct catalog_file *file)
{
    return !file->what[0];
}

/* Whether a shard is opened from these facts alone. Others are indexed, and then compared with them: a
 * damaged one may have been mended, and no record of it would show that. */
static inline bool facts_suffice(const struct file_facts *facts)
{
    return facts->records > 0 && !facts->damage;
}

static inline uint32_t catalog_bad_record(const struct catalog_file *file, size_t place)
{
    return load_u32(file->bad + place * sizeof(uint32_t));
}

bool catalog_lists_as_bad(const struct catalog_file *file, uint64_t record);

#endif
