/* The types of field that several parts of the spec use. */
#ifndef FEEDFS_CODEC_YAML_VALUES_H
#define FEEDFS_CODEC_YAML_VALUES_H

#include "codec/base/bounds.h"
#include "codec/base/dtype.h"
#include "codec/yaml/field.h"
#include "codec/yaml/scalar.h"

#define DIM_RAGGED (-1)

/* As defaults, these keep a key from being printed. */
#define RANK_NOT_GIVEN (-1)
#define DTYPE_NOT_GIVEN ((feedfs_dtype)DTYPE_COUNT)

/* One number, or a list that runs along the last axis. */
struct spec_numbers {
    const struct spec_number *items;
    size_t count;
    bool is_list;
};

struct spec_shape {
    int rank;
    int64_t dims[MAX_RANK]; /* at least 1, or DIM_RAGGED */
};

extern const struct field_type value_count; /* 64 bits, from `low` to `high` */
extern const struct field_type value_flag;  /* bool */
extern const struct field_type
    value_choice; /* an enum or a bool: the index in `words`; their count if not given */
extern const struct field_type value_number;  /* struct spec_number */
extern const struct field_type value_numbers; /* struct spec_numbers */
extern const struct field_type value_real;    /* a finite double */
extern const struct field_type value_share;   /* a double from 0 to 1 */
extern const struct field_type value_range;   /* double[2], finite and in order */
extern const struct field_type value_shape;   /* struct spec_shape */
extern const struct field_type value_dtype;   /* feedfs_dtype */
extern const struct field_type value_name;    /* struct slice */

/* Fails unless the node is a whole number from `low` to `high`. */
feedfs_status value_read_count(struct parser *parser, const char *name, const struct node *node, uint64_t low,
                               uint64_t high, uint64_t *count);

/* Reads a field's double, and fails unless it is from `low` to `high`. `expected` says so in the message. */
feedfs_status value_read_real(struct parser *parser, const struct field *field, const struct node *node,
                              void *owner, double low, double high, const char *expected);

/* False if the node is neither true nor false. */
bool value_as_flag(const struct node *node, bool *flag);

/* Whether it is a `false`, which turns off a key that otherwise takes a map. */
bool value_is_off(const struct node *node);

/* Text that is not empty and holds no NUL. */
bool value_is_string(const struct node *node);

/* With `names`, an axis may be a name, which goes there and leaves DIM_RAGGED in the shape. */
feedfs_status value_read_shape(struct parser *parser, const char *key, const struct node *node,
                               struct spec_shape *shape, struct slice *names);

/* A shape as "[2, -1, 3]", for use within one expression. */
struct dims_text {
    char chars[MAX_RANK * sizeof ", -9223372036854775808"];
};
struct dims_text dims_text(const int64_t *dims, int rank);

void value_print_dims(struct text *out, const int64_t *dims, int rank);

#endif
