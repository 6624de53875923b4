/* Recognizes the features that hold boxes or points in a picture. */
#ifndef FEEDFS_FS_INFER_COORDINATES_H
#define FEEDFS_FS_INFER_COORDINATES_H

#include "fs/infer/inference.h"

#define BOX_NUMBERS 4

struct coordinates {
    int numbers;                       /* of one box or point. A third says if a point is marked */
    struct choice *parts[BOX_NUMBERS]; /* a feature for each number, or one for all */
    int part_count;
    const char *format; /* as `follows` takes it */
    struct slice stem;  /* what the parts' names start with: "image/object/bbox" */

    /* coordinates_check sets these: */
    bool is_in_pixels;
    const char *fault; /* why they cannot be used, or NULL. It continues "they " */
    uint64_t strays;   /* records that seem to have the other units */
};

/* Whether the choice is the first part of some: an `xmin` beside the three other corners, a `keypoint/x`
 * beside its `y`, or a box of TFDS's. If so they are checked. */
bool coordinates_at(const struct schema *schema, const struct choice *choice, struct coordinates *out);

/* Judges the parts by their lengths and values in every record. */
void coordinates_check(const struct schema *schema, struct coordinates *coordinates);

/* Also finds a fault if all of a small view has the other units. */
void coordinates_check_views(const struct inference *inference, const struct schema *schema,
                             struct coordinates *coordinates);

/* What the names of the same objects' other features start with: "image/object/". It may be empty. */
struct slice coordinates_family(const struct coordinates *coordinates);

/* How many boxes or points each value of the choice's feature stands for in every record of the profile, or
 * 0. */
uint64_t coordinates_per_value(const struct data_profile *profile, const struct coordinates *coordinates,
                               const struct choice *choice);

/* These write YAML: the value of `from`, and the keys of `follows` after `tensor`. */
void coordinates_print_from(struct text *out, const struct coordinates *coordinates);
void coordinates_print_follows(struct text *out, const struct coordinates *coordinates);

/* A sentence on `strays`, without its full stop. */
void coordinates_print_strays(struct text *out, const struct coordinates *coordinates);

#endif
