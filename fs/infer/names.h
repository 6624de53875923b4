/* What a feature's name suggests. A name only proposes: the records must bear it out where they can. */
#ifndef FEEDFS_FS_INFER_NAMES_H
#define FEEDFS_FS_INFER_NAMES_H

#include "codec/base/base.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The whole name, letter for letter. `names` is as WORDS makes it. */
bool is_named_exactly(struct slice name, const char *const *names);

bool is_named_as_mask(struct slice name);

/* These are masks in some data sets, and photos in others. */
bool is_named_as_target(struct slice name);

/* As a photo or a scan is. */
bool is_named_as_input(struct slice name);

/* As any of the three. */
bool is_named_as_picture(struct slice name);

/* As what may have few colors and yet be no mask: a scan, a sketch, or just "png". */
bool is_named_as_drawing(struct slice name);

/* As numbers that are no pixels, even where they are about a picture: "image_features". */
bool is_named_as_table(struct slice name);

/* As boxes or other things in a picture are, and not the bounds of a map. */
bool is_named_as_object(struct slice name);

/* As the number of a class. */
bool is_named_as_class(struct slice name);

bool is_named_as_sample_rate(struct slice name);

enum size_role {
    NAMED_NONE,
    NAMED_HEIGHT,
    NAMED_WIDTH,
    NAMED_DEPTH,  /* a volume's third size, or the number of channels */
    NAMED_SLICES, /* or frames: a third size that usually comes first */
    NAMED_CHANNELS,
    NAMED_SIDE, /* of a square */
};

struct size_name {
    enum size_role role; /* if it holds one number */
    bool may_list;       /* if it holds several, they are a whole shape */
    uint64_t owner;      /* a hash of the other words, which "mask_h" and "mask_w" share */
};

struct size_name size_name_of(struct slice name);

/* Whose size a feature is named as: "mask_height" is a mask's own, and "image/height" anyone's. */
enum size_tie { TIE_TO_OTHER, TIE_TO_ANY, TIE_TO_THIS };
enum size_tie size_name_tie(struct slice size, bool is_list, struct slice feature);

#endif
