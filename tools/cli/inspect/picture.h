/* The pictures in a column, and their pixels. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_PICTURE_H
#define FEEDFS_TOOLS_CLI_INSPECT_PICTURE_H

#include "tools/cli/inspect/column.h"

/* That of the column's pictures, by the metadata or else by its shape. TRAIT_NO_LAYOUT if it has none. */
enum trait_layout shown_layout(const struct shown_column *column);

/* The depth of the items that are whole pictures. The column must have a layout. */
unsigned shown_picture_depth(const struct shown_column *column);

struct shown_side {
    uint64_t size;   /* without padding */
    uint64_t padded; /* with it */
    uint64_t start;  /* how much of the padding lies in front */
};

struct shown_picture {
    const struct shown_column *column;
    enum trait_layout layout;
    struct shown_item item;
    struct shown_side y, x;
    uint64_t channels;
};

/* The item, or its first picture if it is a list of them. An empty one gives a picture whose sizes are 0. */
struct shown_picture shown_picture_at(const struct shown_column *column, struct shown_item item);

/* The same for a row's copy, as column_find_copy finds it. */
struct shown_picture shown_picture_of(const struct shown_column *column, uint64_t row, uint64_t copy);

/* A pixel's value before `scale` and `normalize`. NaN where a ragged row is too short. */
double shown_level(const struct shown_picture *picture, uint64_t y, uint64_t x, uint64_t channel);

#endif
