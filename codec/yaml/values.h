/* The types of field that several parts of the spec use. */
#ifndef FEEDFS_CODEC_YAML_VALUES_H
#define FEEDFS_CODEC_YAML_VALUES_H

#include "codec/yaml/field.h"

extern const struct field_type value_count;   /* 64 bits, from `low` to `high` */
extern const struct field_type value_flag;    /* bool */
extern const struct field_type value_choice;  /* an enum or a bool: the index in `words` */
extern const struct field_type value_number;  /* struct spec_number */
extern const struct field_type value_numbers; /* struct spec_numbers */
extern const struct field_type value_range;   /* double[2], finite and in order */
extern const struct field_type value_shape;   /* struct spec_shape */
extern const struct field_type value_name;    /* struct slice */

/* Fails unless the node is a whole number from `low` to `high`. */
feedfs_status value_read_count(struct parser *parser, const char *name, const struct node *node, uint64_t low,
                               uint64_t high, uint64_t *count);
feedfs_status value_read_dtype(struct parser *parser, const struct node *node, feedfs_dtype *dtype);

/* False if the node is neither true nor false. */
bool value_as_flag(const struct node *node, bool *flag);

/* Whether it is a `false`, which turns off a key that otherwise takes a map. */
bool value_is_off(const struct node *node);

/* Text that is not empty and holds no NUL. */
bool value_is_string(const struct node *node);

void value_print_shape(struct text *out, const struct spec_shape *shape);

#endif
