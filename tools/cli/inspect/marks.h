/* Draws masks, boxes and points over a picture. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_MARKS_H
#define FEEDFS_TOOLS_CLI_INSPECT_MARKS_H

#include "tools/cli/inspect/picture.h"
#include "tools/cli/inspect/scene.h"

/* The part of a sheet that shows one picture. */
struct pane {
    struct shown_picture picture;
    double zoom;
    uint8_t *pixels; /* RGB */
    size_t stride;
    unsigned width, height;
    unsigned pen; /* a line's width */
    bool is_blank;
};

/* Which of `size` pixels that span the picture's `side` lies under the middle of the pane's pixel `at`. */
static inline uint64_t pane_source(const struct pane *pane, unsigned at, struct shown_side side,
                                   uint64_t size)
{
    return min_u64((uint64_t)((at + 0.5) / pane->zoom * ((double)size / (double)side.size)), size - 1);
}

/* Nothing is drawn outside the pane, whatever the coordinates. */
void marks_draw(const struct pane *pane, const struct scene_marks *marks, uint64_t row, uint64_t copy);

#endif
