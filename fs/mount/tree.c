#include "fs/mount/tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "codec/base/quantity.h"

static const char *const fixed_names[PLACE_KIND_COUNT] = {
    [PLACE_SPEC] = "spec.yaml",
    [PLACE_STATS] = "stats.json",
    [PLACE_ERRORS] = "errors.log",
    [PLACE_INFO] = "info.json",
};

static const enum place_kind root_files[] = {PLACE_SPEC, PLACE_STATS, PLACE_ERRORS};

void tree_name(struct place place, char name[NAME_MAX + 1])
{
    if (place.kind == PLACE_EPOCH)
        snprintf(name, NAME_MAX + 1, "epoch-%" PRIu64, place.epoch);
    else if (place.kind == PLACE_BATCH)
        snprintf(name, NAME_MAX + 1, "%08" PRIu64 BATCH_SUFFIX, place.step);
    else if (place.kind == PLACE_VIEW)
        snprintf(name, NAME_MAX + 1, "%s", view_info(place.view)->name);
    else
        snprintf(name, NAME_MAX + 1, "%s", fixed_names[place.kind]);
}

static feedfs_status find_in_root(struct engine *engine, const char *name, struct place *place,
                                  feedfs_error *err)
{
    for (size_t i = 0; i < COUNT_OF(root_files); i++) {
        place->kind = root_files[i];
        if (strcmp(name, fixed_names[place->kind]) == 0)
            return FEEDFS_OK;
    }
    place->kind = PLACE_VIEW;
    return engine_find_view(engine, name, DEFER_NOTHING, &place->view, err);
}

static bool find_in_view(const char *name, struct place *place)
{
    place->kind = PLACE_INFO;
    if (strcmp(name, fixed_names[PLACE_INFO]) == 0)
        return true;
    place->kind = PLACE_EPOCH;
    place->world_size = 1;
    return quantity_take(&name, "epoch-", 1, &place->epoch) && !*name && place->epoch <= MAX_EPOCH;
}

static bool find_rank(const char *name, struct place *place)
{
    place->kind = PLACE_RANK;
    return quantity_take(&name, "rank-", 1, &place->rank) &&
           quantity_take(&name, "-of-", 1, &place->world_size) && !*name && place->rank < place->world_size &&
           place->world_size <= MAX_WORLD_SIZE;
}

static bool find_step(const char *name, struct place *place)
{
    if (!quantity_take(&name, "", 8, &place->step) ||
        place->step >= view_steps(place->view, place->rank, place->world_size))
        return false;
    place->kind = strcmp(name, BATCH_SUFFIX) == 0 ? PLACE_BATCH : PLACE_ORIGINS;
    return place->kind == PLACE_BATCH || strcmp(name, ORIGINS_SUFFIX) == 0;
}

feedfs_status tree_find(struct engine *engine, struct place folder, const char *name, struct place *out,
                        feedfs_error *err)
{
    *out = folder;
    bool found = false;
    if (folder.kind == PLACE_ROOT)
        return find_in_root(engine, name, out, err);
    if (folder.kind == PLACE_VIEW)
        found = find_in_view(name, out);
    else if (folder.kind == PLACE_EPOCH && name[0] == 'r')
        found = find_rank(name, out);
    else if (place_is_folder(folder))
        found = find_step(name, out);
    return found ? FEEDFS_OK : FEEDFS_ERR_RANGE;
}

bool tree_list(struct engine *engine, struct place folder, uint64_t index, struct place *place)
{
    *place = folder;
    switch (place->kind) {
    case PLACE_ROOT:
        if (index < COUNT_OF(root_files)) {
            place->kind = root_files[index];
            return true;
        }
        index -= COUNT_OF(root_files);
        place->kind = PLACE_VIEW;
        place->view = index < engine_view_count(engine) ? engine_view_at(engine, index) : NULL;
        return place->view != NULL;
    case PLACE_VIEW:
        place->kind = index == 0 ? PLACE_INFO : PLACE_EPOCH;
        if (index > 0) {
            place->epoch = index - 1;
            place->world_size = 1;
        }
        return index <= view_info(place->view)->epochs;
    case PLACE_EPOCH:
    case PLACE_RANK:
        place->kind = PLACE_BATCH;
        place->step = index;
        return index < view_steps(place->view, place->rank, place->world_size);
    default:
        return false;
    }
}

uint64_t place_serial(struct place place)
{
    uint64_t fields[] = {place.kind, (uintptr_t)place.view, place.epoch,
                         place.rank, place.world_size,      place.step};
    /* Programs take 0 for a deleted entry, and some keep the number in a signed integer. */
    return XXH3_64bits(fields, sizeof fields) >> 1 | 1;
}
