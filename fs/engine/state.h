/* The parts of an engine, for the files that put them together. The lock guards the batches, streams, stats,
 * workers and variants. It is taken for each request, and when a worker joins or leaves a batch. */
#ifndef FEEDFS_FS_ENGINE_STATE_H
#define FEEDFS_FS_ENGINE_STATE_H

#include "fs/engine/stats.h"
#include "fs/engine/streams.h"
#include "fs/engine/workers.h"

#define VARIANT_BYTES (sizeof(struct view) + 192) /* with the folder that a mount keeps for it */

/* Only an engine that serves starts worker threads. */
enum engine_use { USE_SERVING, USE_WARMING, USE_CHECKING, USE_INDEXING };

struct engine {
    enum engine_use use;
    struct spec *spec;
    struct store *store;
    struct source *source;
    struct samples *samples;            /* NULL without a sample cache */
    uint64_t disk_limit;                /* of those */
    struct dataset_resources resources; /* its reporter is in the options, and lives only as long as those */
    struct dataset *datasets; /* one for each view of the spec; `spec` is NULL in one that is not open */
    struct dataset **leaves;  /* the open ones that are no mixtures */
    size_t leaf_count;
    struct view **views; /* those that were asked for */
    size_t view_count;
    bool has_jpegs;     /* in some view */
    bool decodes_jpegs; /* otherwise libjpeg does all of them */
    struct shares memory;

    pthread_mutex_t lock;
    bool has_listed;
    pthread_mutex_t early_listing; /* held while a batch is listed before any is built */
    struct view *variants;         /* views with another batch size, seed or plan */
    size_t variant_count;
    struct batches batches;
    struct streams streams;
    struct workers workers;
    struct stats stats;
    struct text errors;
};

feedfs_status engine_open_for(struct engine **out, const struct engine_options *options, enum engine_use use,
                              feedfs_error *err);

/* Opens the datasets that the options ask for, with the sources of mixtures. Unless the engine checks, it
 * then selects their records and makes the views. */
feedfs_status engine_open_views(struct engine *engine, const struct engine_options *options,
                                feedfs_error *err);

/* Selects the records of every open dataset, and lays the groundwork of its orders. */
feedfs_status engine_select_records(struct engine *engine, feedfs_error *err);

/* Unlocks, wakes workers for the work that is queued, and frees the batches that were discarded. */
void engine_unlock(struct engine *engine);

/* Marks the batch ready or failed, and answers its requests. Needs the lock, and lets go of it meanwhile. */
void engine_finish_batch(struct engine *engine, struct batch *batch);

/* Adds a line to errors.log. Takes the lock. */
PRINTF_LIKE(2) void errors_append(struct engine *engine, const char *format, ...);

/* Returns `status`, with a message that lists the views there are. */
feedfs_status spec_lacks_view(const struct spec *spec, const char *name, feedfs_status status,
                              feedfs_error *err);

#endif
