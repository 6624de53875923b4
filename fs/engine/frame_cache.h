/* Keeps the frames of the record that a thread is writing in the sample cache. */
#ifndef FEEDFS_FS_ENGINE_FRAME_CACHE_H
#define FEEDFS_FS_ENGINE_FRAME_CACHE_H

#include "codec/plan/frames.h"
#include "fs/dataset/dataset.h"

struct frame_cache {
    struct frame_keeper keeper;
    struct sample_worker *samples;
    struct run *run;
    struct kept_record record; /* set by the owner, which checks it before any frame is asked for */
    struct loan *must_save;    /* if set, a frame that this denies memory is a failure */
};

void frame_cache_init(struct frame_cache *cache, struct sample_worker *samples, struct run *run);

/* Whether each step of the record has its frames on disk. True if the view has none. */
bool frames_on_disk(struct kept_record record);

#endif
