/* How one feature becomes a tensor. Whatever is chosen fits every record that is not damaged. */
#ifndef FEEDFS_FS_INFER_CHOICE_H
#define FEEDFS_FS_INFER_CHOICE_H

#include "fs/infer/array_form.h"
#include "fs/infer/data_profile.h"
#include "fs/infer/raw_values.h"
#include "fs/infer/tfds.h"

struct choice {
    struct feature_key key;
    enum feature_kind kind;
    const struct tfds_feature *claim; /* or NULL */

    /* What a look at some of its values found: */
    struct array_form array;
    struct dtype_guess raw;  /* of bytes that are no files */
    const char *packed_file; /* what its compressed strings hold, if that is a known format */
    bool is_mask;            /* its pictures hold classes, which must not be blended */
    bool is_per_object;      /* it has a value for each box, so a record without it has an empty list */

    const struct choice *leader; /* the picture that it follows, or NULL */
    struct text follows;         /* YAML: the keys of `follows` after `tensor` */
    struct text stack;           /* YAML: its `from`, if it joins other choices' features */

    const char *name; /* the tensor's */
    size_t name_cut;  /* how many of the key's last bytes TFDS added to the name that its users know */
    bool left_out, has_claimed_shape;
    bool can_be_optional; /* some records lack it, and a view where all do can still know its type */
    bool optional;
    struct spec_shape shape;
    const char *fallback; /* YAML, or NULL */
    struct text steps;    /* YAML, without the brackets */
    size_t decoding_size; /* of the steps that give its pictures, before any resize */
    bool has_dtype;
    feedfs_dtype dtype;
    bool is_padded, is_channels_first;
    struct text advice; /* lines, for comments; if the feature is left out, the last is its name */
    struct text warning;
    uint64_t row_bytes; /* roughly */

    struct size_stats heights, widths; /* of its pictures; empty unless its steps decode pictures */

    size_t lanes;            /* how many means would normalize it; 0 for integers, strings and masks */
    struct moments *moments; /* one for each lane, if it is measured */
    struct text mean, std;   /* YAML, once they are measured */
};

/* Fills in a choice from its `name` on. `records` is how many could have had the feature. */
void choice_make(struct choice *choice, const struct feature_profile *feature, uint64_t records);

/* Ends advice that would make `bad` of the strings bad with the keys that skip them. */
void choice_advise_skipping(struct choice *choice, uint64_t bad, uint64_t strings);

/* The text to add a warning to, which continues "feature NAME ". */
struct text *choice_warn(struct choice *choice);

/* Whether each record has one picture there, which its steps decode and then at most resize. */
bool choice_is_one_picture(const struct choice *choice);

/* Whether an allocation failed. */
bool choice_failed(const struct choice *choice);
void choice_free(struct choice *choice);

/* The product of the fixed axes. */
uint64_t shape_unit(const struct spec_shape *shape);

/* Whether the shape has at most one variable axis, and every length fits it. One value has the length `unit`.
 */
bool shape_fits(const struct spec_shape *shape, const struct size_stats *lengths, uint64_t unit);

/* The size of the last axis, or 1 if that is ragged or too long for a list of means. */
size_t shape_lanes(const struct spec_shape *shape);

#endif
