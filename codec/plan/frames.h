/* Under `unroll`, several rows take each file of a list. What the steps without draws make of one such file
 * is a frame, which is cached on its own. */
#ifndef FEEDFS_CODEC_PLAN_FRAMES_H
#define FEEDFS_CODEC_PLAN_FRAMES_H

#include "codec/plan/record.h"

/* Has the frames of the record that is being written. A loaded one lasts as the run's scratch memory does. */
struct frame_keeper {
    bool (*load)(struct frame_keeper *keeper, const struct plan_tensor *tensor, uint64_t item,
                 struct picture *frame);
    feedfs_status (*save)(struct frame_keeper *keeper, const struct plan_tensor *tensor, uint64_t item,
                          const struct picture *frame);
};

/* Takes the list of files through the tensor's ops from its `fixed_ops` to its `frame_ops`. */
feedfs_status tensor_make_frames(const struct plan_tensor *tensor, struct value *value, struct run *run);

/* Gives the run's keeper every frame of the record. */
feedfs_status record_save_frames(const struct plan *plan, struct record *record, struct run *run);

#endif
