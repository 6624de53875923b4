/* The names in a mount and what they stand for. It keeps no state and knows nothing of FUSE. */
#ifndef FEEDFS_FS_MOUNT_TREE_H
#define FEEDFS_FS_MOUNT_TREE_H

#include <limits.h>

#include "fs/engine/engine.h"

#define BATCH_SUFFIX ".safetensors"
#define ORIGINS_SUFFIX ".origins.json"

enum place_kind {
    PLACE_ROOT,
    PLACE_VIEW,
    PLACE_EPOCH,
    PLACE_RANK,
    PLACE_SPEC,
    PLACE_STATS,
    PLACE_ERRORS,
    PLACE_INFO,
    PLACE_BATCH,
    PLACE_ORIGINS,
    PLACE_KIND_COUNT,
};

/* A folder or a file. A file has its folder's fields, with a kind and a step of its own. */
struct place {
    enum place_kind kind;
    struct view *view;
    uint64_t epoch;
    uint64_t rank, world_size; /* 0 of 1 in an epoch's own folder */
    uint64_t step;
};

static inline bool place_is_folder(struct place place)
{
    return place.kind <= PLACE_RANK;
}

/* Of a batch file or its origins. */
static inline struct batch_name place_batch(struct place place)
{
    return (struct batch_name){place.view, place.epoch, place.step * place.world_size + place.rank};
}

/* FEEDFS_ERR_RANGE, without a message, if the folder has no such name. A number has one spelling only. */
feedfs_status tree_find(struct engine *engine, struct place folder, const char *name, struct place *out,
                        feedfs_error *err);

/* The folder's listed entry number `index`. False past the last. */
bool tree_list(struct engine *engine, struct place folder, uint64_t index, struct place *place);

/* The name of a listed entry within its folder. */
void tree_name(struct place place, char name[NAME_MAX + 1]);

/* For st_ino: the same for as long as the mount lives. */
uint64_t place_serial(struct place place);

#endif
