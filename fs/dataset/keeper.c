#include "fs/dataset/keeper.h"

#define BESIDE_TABLES_BYTES (64 << 20) /* a guess at what the program, its threads and two batches need */

static bool keep_more(struct meter *meter, uint64_t total)
{
    struct keeper *keeper = (struct keeper *)meter;
    bool kept = workspace_keep(keeper->dataset->workspace, total - meter->granted);
    *(kept ? &meter->granted : &keeper->denied) = total;
    return kept;
}

void keeper_begin(struct keeper *keeper, struct dataset *dataset)
{
    *keeper = (struct keeper){.meter.extend = keep_more, .dataset = dataset};
    dataset->memory.meter = &keeper->meter;
}

void keeper_end(struct keeper *keeper)
{
    keeper->dataset->memory.meter = NULL;
    workspace_unkeep(keeper->dataset->workspace, keeper->meter.granted - keeper->meter.used);
}

feedfs_status tables_refuse(const char *what, uint64_t bytes, uint64_t others, feedfs_error *err)
{
    return memory_refuse(what, bytes, 2 * (bytes + others) + BESIDE_TABLES_BYTES, err);
}
