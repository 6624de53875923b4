#include "fs/source/portable/catalog.h"

#include <inttypes.h>
#include <xxhash.h>

#include "codec/base/bounds.h"
#include "codec/record/frame.h"

#define CATALOG_MAGIC "feedfsPI"
#define CATALOG_VERSION 1
#define MOST_INFLATION 65536 /* zstd, which packs best, needs four bytes for 128 KiB */
#define MOST_TABLE_BYTES (UINT64_C(1) << 40)

struct catalog_header {
    char magic[8];
    uint64_t version;
    uint64_t checksum; /* XXH3 of all that follows it */
    uint64_t files, tables;
    struct digest tables_digest;
};

#define CHECKED_FROM offsetof(struct catalog_header, files)

_Static_assert(sizeof(struct catalog_header) == 56 && sizeof(struct file_facts) == 80,
               "these are stored as they are, and have no padding");

static bool take(struct slice *rest, void *out, size_t size)
{
    struct slice taken;
    if (!slice_take(rest, size, &taken))
        return false;
    memcpy(out, taken.data, size);
    return true;
}

static bool take_string(struct slice *rest, const char **out)
{
    const uint8_t *end = memchr(rest->data, 0, min_u64(rest->size, PATH_MAX));
    *out = (const char *)rest->data;
    return end && slice_take(rest, (size_t)(end - rest->data) + 1, &(struct slice){0});
}

static bool is_plain_text(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

/* Whether a file of its size could hold such records. That bounds all that is allocated for them. */
static bool facts_possible(const struct file_facts *facts)
{
    if (facts->size > INT64_MAX || facts->compression >= COMPRESSION_KINDS || facts->damage >= DAMAGE_KINDS ||
        facts->records > MAX_SHARD_RECORDS || facts->records > facts->bytes / FRAME_BYTES ||
        facts->largest > min_u64(facts->bytes, MAX_RECORD_BYTES + FRAME_BYTES) ||
        facts->largest * facts->records < facts->bytes || facts->bad_count > facts->records)
        return false;
    bool is_plain = facts->compression == COMPRESSION_NONE;
    if (is_plain ? facts->copy_bytes != 0 : facts->copy_bytes / MOST_INFLATION > facts->size)
        return false;
    uint64_t inflated = is_plain ? facts->size : facts->copy_bytes;
    return facts->damage ? facts->bytes <= inflated : facts->bytes == inflated;
}

static bool bad_records_rise(const struct catalog_file *file)
{
    for (size_t i = 0; i < file->facts.bad_count; i++) {
        uint32_t record = catalog_bad_record(file, i);
        if (record >= file->facts.records || (i > 0 && record <= catalog_bad_record(file, i - 1)))
            return false;
    }
    return true;
}

static bool take_file(struct slice *rest, struct catalog_file *file)
{
    struct slice bad;
    if (!take(rest, &file->facts, sizeof file->facts) || !take_string(rest, &file->name) ||
        !take_string(rest, &file->what) || !slice_take(rest, file->facts.bad_count * sizeof(uint32_t), &bad))
        return false;
    file->bad = bad.data;
    if (!catalog_is_shard(file))
        return is_plain_text(file->what);
    return facts_possible(&file->facts) && bad_records_rise(file);
}

static bool take_files(struct catalog *catalog, struct slice *rest, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        struct catalog_file file;
        if (!take_file(rest, &file) || (i > 0 && strcmp(catalog->files.items[i - 1].name, file.name) >= 0) ||
            !vector_push(&catalog->files, file))
            return false;
    }
    return true;
}

static int compare_key(const void *key, const void *table)
{
    return memcmp(key, &((const struct catalog_table *)table)->key, sizeof(struct digest));
}

static bool take_tables(struct catalog *catalog, struct slice *rest, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        struct catalog_table table = {.offset = catalog_tables_size(catalog)};
        if (!take(rest, &table.key, sizeof table.key) || !take(rest, &table.size, sizeof table.size) ||
            table.size > MOST_TABLE_BYTES - table.offset ||
            (i > 0 && compare_key(&table.key, &catalog->tables.items[i - 1]) <= 0) ||
            !vector_push(&catalog->tables, table))
            return false;
    }
    return true;
}

feedfs_status catalog_parse(struct catalog *catalog, struct slice bytes, feedfs_error *err)
{
    struct catalog_header header;
    struct slice rest = bytes;
    if (!take(&rest, &header, sizeof header) || memcmp(header.magic, CATALOG_MAGIC, sizeof header.magic) != 0)
        return error_set(err, FEEDFS_ERR_DATA, "its " CATALOG_NAME " is damaged, or not feedfs's");
    if (header.version > CATALOG_VERSION)
        return error_set(err, FEEDFS_ERR_DATA,
                         "it has version %" PRIu64 " of the format, which needs a newer feedfs",
                         header.version);
    catalog->tables_digest = header.tables_digest;
    if (header.version == CATALOG_VERSION &&
        header.checksum == XXH3_64bits(bytes.data + CHECKED_FROM, bytes.size - CHECKED_FROM) &&
        take_files(catalog, &rest, header.files) && take_tables(catalog, &rest, header.tables) &&
        rest.size == 0)
        return FEEDFS_OK;
    if (catalog->files.failed || catalog->tables.failed)
        return error_nomem(err);
    return error_set(err, FEEDFS_ERR_DATA, "its " CATALOG_NAME " is damaged");
}

void catalog_print(const struct catalog *catalog, struct text *out)
{
    struct catalog_header header = {.version = CATALOG_VERSION,
                                    .files = catalog->files.count,
                                    .tables = catalog->tables.count,
                                    .tables_digest = catalog->tables_digest};
    memcpy(header.magic, CATALOG_MAGIC, sizeof header.magic);
    text_append(out, &header, sizeof header);
    for (size_t i = 0; i < catalog->files.count; i++) {
        const struct catalog_file *file = &catalog->files.items[i];
        text_append(out, &file->facts, sizeof file->facts);
        text_append(out, file->name, strlen(file->name) + 1);
        text_append(out, file->what, strlen(file->what) + 1);
        if (file->facts.bad_count)
            text_append(out, file->bad, file->facts.bad_count * sizeof(uint32_t));
    }
    for (size_t i = 0; i < catalog->tables.count; i++) {
        text_append(out, &catalog->tables.items[i].key, sizeof(struct digest));
        text_append(out, &catalog->tables.items[i].size, sizeof(uint64_t));
    }
    if (!out->failed)
        store_u64((uint8_t *)out->data + offsetof(struct catalog_header, checksum),
                  XXH3_64bits(out->data + CHECKED_FROM, out->size - CHECKED_FROM));
}

void catalog_free(struct catalog *catalog)
{
    vector_free(&catalog->files);
    vector_free(&catalog->tables);
}

static int compare_name(const void *name, const void *file)
{
    return strcmp(name, ((const struct catalog_file *)file)->name);
}

static int by_name(const void *a, const void *b)
{
    return compare_name(((const struct catalog_file *)a)->name, b);
}

void catalog_sort_files(struct catalog *catalog)
{
    if (catalog->files.count)
        qsort(catalog->files.items, catalog->files.count, sizeof(struct catalog_file), by_name);
}

const struct catalog_file *catalog_find_file(const struct catalog *catalog, const char *name)
{
    size_t count = catalog->files.count;
    return count ? bsearch(name, catalog->files.items, count, sizeof(struct catalog_file), compare_name)
                 : NULL;
}

const struct catalog_table *catalog_find_table(const struct catalog *catalog, struct digest key)
{
    size_t count = catalog->tables.count;
    return count ? bsearch(&key, catalog->tables.items, count, sizeof(struct catalog_table), compare_key)
                 : NULL;
}

uint64_t catalog_tables_size(const struct catalog *catalog)
{
    if (catalog->tables.count == 0)
        return 0;
    const struct catalog_table *last = &catalog->tables.items[catalog->tables.count - 1];
    return last->offset + last->size;
}

static int compare_record(const void *record, const void *listed)
{
    uint64_t wanted = *(const uint64_t *)record;
    return (wanted > load_u32(listed)) - (wanted < load_u32(listed));
}

bool catalog_lists_as_bad(const struct catalog_file *file, uint64_t record)
{
    size_t count = file->facts.bad_count;
    return count && bsearch(&record, file->bad, count, sizeof(uint32_t), compare_record);
}
