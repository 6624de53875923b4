/* Which tensors a contact sheet shows, and which of them are drawn on which. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_SCENE_H
#define FEEDFS_TOOLS_CLI_INSPECT_SCENE_H

#include "tools/cli/inspect/column.h"

/* Masks, boxes or points. */
struct scene_marks {
    const struct shown_column *column;
    unsigned frame_axes; /* its first axes after any copies, that count the frames of the picture beneath */
};

/* A tensor whose pictures get a place of their own in each cell. */
struct scene_subject {
    const struct shown_column *pictures;
    bool is_blank;             /* only its marks are drawn, on black */
    bool follows_former;       /* it follows, as a picture, the last subject that does not */
    struct scene_marks *marks; /* in the order to draw them */
    size_t mark_count;
};

static inline uint64_t subject_copies(const struct scene_subject *subject)
{
    return max_u64(subject->pictures->traits->copies, 1);
}

struct scene {
    struct scene_subject *subjects; /* at least one */
    size_t subject_count;
    uint64_t pictures_in_a_row; /* every copy of every subject */
};

/* `named` may be NULL. `bare` leaves followers out. The scene lives in the batch's memory. */
feedfs_status scene_choose(struct scene *scene, struct shown_batch *batch, const struct file_tensor *named,
                           bool bare, feedfs_error *err);

#endif
