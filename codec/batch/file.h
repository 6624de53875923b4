/* Reading a batch file's header. Nothing in the file is trusted. Messages do not name it: the caller does. */
#ifndef FEEDFS_CODEC_BATCH_FILE_H
#define FEEDFS_CODEC_BATCH_FILE_H

#include "codec/base/arena.h"
#include "codec/base/bounds.h"
#include "codec/base/dtype.h"
#include "codec/base/error.h"
#include "codec/base/vector.h"
#include "codec/plan/batch_format.h"

#define MAX_FILE_RANK (MAX_RANK + 1)

struct file_tensor {
    const char *name; /* UTF-8 */
    feedfs_dtype dtype;
    unsigned rank;
    uint64_t shape[MAX_FILE_RANK]; /* each at most INT64_MAX */
    uint64_t offset, size;         /* in bytes, from the start of the file; aligned for the dtype */
};

/* Starts as {0}. It borrows nothing from the file, and parsing into it again reuses its memory. */
struct batch_file {
    struct file_tensor *tensors; /* at least one, in the header's order; they cover the data exactly */
    size_t tensor_count;
    uint64_t epoch, batch, rows;
    uint64_t data_offset;
    const char *traits; /* the JSON text of the metadata's `tensors`; batch_file_traits reads it */

    VECTOR(const struct file_tensor *) by_name;
    VECTOR(struct file_tensor) parsed; /* owns `tensors` */
    VECTOR(char) strings;
};

/* `bytes` is the whole file, of which only the header is touched. */
feedfs_status batch_file_parse(struct batch_file *file, struct slice bytes, feedfs_error *err);

/* The same for the first `size` bytes of `fd`, with pread. */
feedfs_status batch_file_read(struct batch_file *file, int fd, uint64_t size, feedfs_error *err);

/* The first stage of those two: fills `file` with what the header claims, unchecked. */
feedfs_status batch_file_read_json(struct batch_file *file, struct slice json, feedfs_error *err);

/* Leaves it {0}. */
void batch_file_free(struct batch_file *file);

/* NULL if there is none. */
const struct file_tensor *batch_file_find(const struct batch_file *file, const char *name);

enum trait_kind { TRAIT_GENERATED, TRAIT_NUMBERS, TRAIT_STRING, TRAIT_PICTURE };
enum trait_layout { TRAIT_NO_LAYOUT, TRAIT_HW, TRAIT_HWC, TRAIT_CHW };

/* None, one for all channels, or one for each. */
struct trait_list {
    const double *values;
    size_t count;
};

/* A layout, and the terms of (x * scale - mean) / std. */
struct trait_form {
    enum trait_layout layout;
    struct trait_list scale, mean, std;
};

enum trait_role { TRAIT_LEADS, TRAIT_AS_PICTURE, TRAIT_AS_LABELS, TRAIT_AS_BOXES, TRAIT_AS_POINTS };
enum trait_format { TRAIT_NO_FORMAT, TRAIT_XYXY, TRAIT_YXYX, TRAIT_XYWH, TRAIT_XY, TRAIT_YX };

/* All zero for a tensor that follows none. */
struct trait_follows {
    enum trait_role role;
    const char *leader;       /* which need not be in the batch */
    enum trait_format format; /* of boxes and points */
    bool in_pixels;
    double fill;
};

struct tensor_traits {
    enum trait_kind kind;     /* TRAIT_GENERATED where the metadata is silent: x.offsets, valid and such */
    struct trait_form stored; /* what has been done to the values */
    bool pads_left, is_deferred;
    struct trait_form deferred; /* what is left to the GPU, before the cast to `deferred_dtype` */
    feedfs_dtype deferred_dtype;
    struct trait_list decoded_shape; /* of a row, if the tensor is parcels that the GPU decodes first */
    const char *why_host_decodes;    /* if that was asked for and its JPEGs cannot be; otherwise NULL */
    uint64_t copies;                 /* the size of the axis after the rows, or 0 without `copies` */
    struct trait_follows follows;
};

/* One entry for each of the file's tensors, in `arena`. Too slow for every batch: the result holds for all
 * files with the same `traits` text and tensor names. Lists are not checked against shapes. */
feedfs_status batch_file_traits(const struct batch_file *file, struct arena *arena,
                                const struct tensor_traits **out, feedfs_error *err);

#endif
