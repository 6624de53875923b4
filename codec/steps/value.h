/* One tensor of one record on its way through the steps: its type, known at mount, and its value. */
#ifndef FEEDFS_CODEC_STEPS_VALUE_H
#define FEEDFS_CODEC_STEPS_VALUE_H

#include "codec/base/dtype.h"
#include "codec/image/picture.h"
#include "codec/yaml/values.h"

/* Of a row's axes. Each makes a value larger, and values are copied for every row. */
#define MAX_RAGGED 5

/* An axis of up to this size is taken for channels, where that must be guessed. */
#define MOST_CHANNELS 4

/* What the items of a value are. */
enum form {
    FORM_NUMBERS,  /* elements of `dtype`, row-major, at any alignment */
    FORM_STRINGS,  /* struct slice */
    FORM_PICTURES, /* struct picture */
};

struct type {
    enum form form;
    feedfs_dtype dtype; /* of the numbers or the pixels */
    int rank;           /* axes around the items; a picture's own are not among them */
    int64_t dims[MAX_RANK];
    bool is_open[MAX_RANK]; /* of a DIM_RAGGED axis: no spec said that it varies, so it may prove fixed */
    int item_rank; /* FORM_NUMBERS: how many last axes came out of one string; -1 if none was decoded */
    struct {
        struct extent size; /* its height is 0 where it differs from one picture to the next */
        int64_t channels;
        bool channel_axis;  /* false for [height, width] arrays */
        bool may_be_turned; /* a draw says which side is the height, until a step gives a fixed size */
    } picture;
};

/* Some axes of a row, in the order in which a spec lists them. */
struct axes {
    int count;
    int of[MAX_RANK];
};

static inline bool axes_have(const struct axes *axes, int axis)
{
    for (int i = 0; i < axes->count; i++) {
        if (axes->of[i] == axis)
            return true;
    }
    return false;
}

/* The lengths along one DIM_RAGGED axis, one for each item of the axes before it. */
struct ragged {
    const uint32_t *lengths;
    size_t count;
};

struct value {
    const void *items; /* never written through: it may be the record, or the cache */
    size_t count;
    struct ragged ragged[MAX_RAGGED]; /* one for each DIM_RAGGED axis of the type, outermost first */
    const struct ragged *sizes;       /* only if its steps name features in a shape: the values of each */
    struct item_span {
        uint32_t first, end;
    } real; /* only from a `take` on strings until they are decoded: the items that will not be blanked */
};

static inline int type_ragged_axes(const struct type *type)
{
    int count = 0;
    for (int axis = 0; axis < type->rank; axis++)
        count += type->dims[axis] == DIM_RAGGED;
    return count;
}

static inline bool type_is_open(const struct type *type, int axis)
{
    return axis >= 0 && type->dims[axis] == DIM_RAGGED && type->is_open[axis];
}

static inline bool ragged_is_even(struct ragged ragged)
{
    return ragged.count < 2 ||
           memcmp(ragged.lengths, ragged.lengths + 1, (ragged.count - 1) * sizeof *ragged.lengths) == 0;
}

/* The size of the first axis. The type has one. */
static inline uint64_t value_length(const struct type *type, const struct value *value)
{
    return type->dims[0] == DIM_RAGGED ? value->ragged[0].lengths[0] : (uint64_t)type->dims[0];
}

static inline int64_t type_last_dim(const struct type *type)
{
    return type->rank ? type->dims[type->rank - 1] : 1;
}

static inline size_t type_pixel_size(const struct type *type)
{
    return (size_t)type->picture.channels * dtype_size(type->dtype);
}

/* The product of the fixed axes from `axis` on. */
static inline uint64_t type_items_from(const struct type *type, int axis)
{
    uint64_t items = 1;
    for (; axis < type->rank; axis++)
        items = type->dims[axis] == DIM_RAGGED ? items : saturating_product(items, type->dims[axis]);
    return items;
}

#endif
