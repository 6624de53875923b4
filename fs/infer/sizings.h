/* Tallies which features have a length that a record's size features explain, as `height` and `width` do for
 * raw pixels. */
#ifndef FEEDFS_FS_INFER_SIZINGS_H
#define FEEDFS_FS_INFER_SIZINGS_H

#include "codec/base/bounds.h"
#include "codec/base/string_map.h"
#include "codec/base/text.h"
#include "codec/record/example.h"
#include "fs/infer/names.h"
#include "fs/infer/size_stats.h"

#define MOST_NAMED_SIZES 4
#define MOST_SIZINGS 4096 /* further ones are not tallied */

/* A feature of one record. */
struct measured_feature {
    struct feature_key key;
    struct feature item;
    struct size_name size_name;
    uint64_t items;             /* strings; or 1 for a list of numbers; 0 if a later entry replaces it */
    uint64_t shortest, longest; /* of those, in bytes or values */
};

/* One feature against one choice of size features, in the records where their product divides its length.
 * A list of sizes also has one against itself, for every record and with no `per_cell`. */
struct sizing {
    struct feature_key key;
    int rank;
    bool is_list;                        /* sizes[0] holds every size */
    const char *sizes[MOST_NAMED_SIZES]; /* the height, the width, and maybe a third size and channels */
    uint64_t records;
    struct size_stats dims[MAX_RANK];
    struct {
        uint64_t size, count;
    } leading[MAX_RANK];        /* the first record's size, and how many records in a row have it */
    struct size_stats per_cell; /* the length over the product, where that is not 0 */
};

/* The fields that do not follow from a sizing's key in its map. */
#define SIZING_TALLY_AT offsetof(struct sizing, records)
#define SIZING_TALLY_BYTES (sizeof(struct sizing) - SIZING_TALLY_AT)

/* `sizings` maps to struct sizing, and `key` is scratch space. Both return false when out of memory. */
bool sizings_add(struct string_map *sizings, const struct measured_feature *features, size_t count,
                 struct text *key);
bool sizings_merge(struct string_map *sizings, const struct string_map *other);

/* Adds an empty one under a key that was stored. NULL if that is no such key, or when out of memory. */
struct sizing *sizings_restore(struct string_map *sizings, struct slice key);

/* The integers of a size feature. Returns how many, or 0 if they are too many or cannot be sizes. */
int read_sizes(struct feature feature, uint64_t sizes[MAX_RANK]);

#endif
