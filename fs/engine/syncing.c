/* When the workers publish their samples, and pick up those of other processes. */
#include "fs/engine/state.h"

#define SYNC_EVERY_NS UINT64_C(4000000000)

uint64_t syncing_due_ns(const struct syncing *syncing, bool is_idle)
{
    if (!syncing->is_needed)
        return UINT64_MAX;
    return syncing->is_saving && is_idle ? 0 : syncing->last_ns + SYNC_EVERY_NS;
}

/* Samples in memory are saved to disk only in idle time, so that no reader waits for that. */
void syncing_run(struct engine *engine, struct decoder *decoder, bool is_idle)
{
    struct syncing *syncing = &engine->workers.syncing;
    syncing->is_needed = false;
    syncing->last_ns = clock_ns();
    engine_unlock(engine);
    bool saved_all = is_idle && sample_save(decoder->samples);
    if (saved_all || !is_idle)
        samples_sync(engine->samples);
    pthread_mutex_lock(&engine->lock);
    syncing->is_needed |= !saved_all || sample_save_was_put_off(decoder->samples);
    syncing->is_saving = is_idle && !saved_all;
}
