/* What TensorFlow Datasets' features.json and dataset_info.json say about the shards beside them. People
 * write these files by hand too, so all of it is a claim to check against the records. */
#ifndef FEEDFS_FS_INFER_TFDS_H
#define FEEDFS_FS_INFER_TFDS_H

#include "codec/base/address.h"
#include "codec/base/digest.h"
#include "codec/base/string_map.h"
#include "codec/spec/spec.h"

/* TFDS stores a tensor with several variable axes under these two keys. */
#define TFDS_VALUE_KEY "/value"
#define TFDS_SHAPE_KEY "/shape"

/* And nested sequences under these. The second ends in the number of a level, from the outermost. */
#define TFDS_FLAT_KEY "/ragged_flat_values"
#define TFDS_LENGTHS_KEY "/ragged_row_lengths_"

enum tfds_encoding { TFDS_VALUES, TFDS_BYTES, TFDS_ZLIB, TFDS_PICTURE, TFDS_SOUND_FILE };

struct tfds_box {
    const char *name;   /* TFDS's */
    const char *format; /* as `follows` takes it */
    bool is_in_pixels;
    const char *words;
};

struct tfds_feature {
    enum tfds_encoding encoding;
    struct spec_shape outer; /* of the sequences around it */
    struct spec_shape shape; /* any axis of these two may be DIM_RAGGED */
    bool has_dtype;
    feedfs_dtype dtype;
    bool is_optional;
    bool has_classes;     /* a picture whose pixels are labels */
    bool has_shape_key;   /* its key ends in TFDS_VALUE_KEY, and that with TFDS_SHAPE_KEY has its sizes */
    int flattened_levels; /* if it holds the items of nested sequences end to end: how many keys have lengths
                           */
    int64_t rate;         /* of a sound, if it is above 0 */
    int64_t classes;      /* of a label, likewise */
    const struct tfds_box *box; /* or NULL */
};

static inline int variable_axes(const struct spec_shape *shape)
{
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        count += shape->dims[axis] == DIM_RAGGED;
    return count;
}

/* Starts as {0}. */
struct tfds {
    struct string_map features; /* struct tfds_feature, by the key in the records */
    struct string_map splits;   /* uint64_t: the records it claims, or 0 */
    const char *unreadable;     /* the name of a file that is there but was of no use */
    struct digest digest;       /* of both files */
};

/* `folder` is a path or an address. Missing files leave it empty. */
feedfs_status tfds_read(struct tfds *tfds, const char *folder, const struct fetcher *fetcher,
                        feedfs_error *err);
void tfds_free(struct tfds *tfds);

/* Whether a file of that name is one of the two. */
bool tfds_reads(const char *name);

#endif
