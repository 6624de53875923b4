/* Turns a source and a spec into batches. It knows nothing of how they reach a reader. Once it is open, every
 * function is thread-safe. An engine does not survive fork. */
#ifndef FEEDFS_FS_ENGINE_ENGINE_H
#define FEEDFS_FS_ENGINE_ENGINE_H

#include "codec/plan/batch_format.h"
#include "fs/engine/options.h"

struct engine;
struct view; /* lives as long as its engine */

/* Indexes every view, so it may take long. */
feedfs_status engine_open(struct engine **out, const struct engine_options *options, feedfs_error *err);

/* Accepts NULL. Every request must have ended and every batch have been released. Tickets stay good. */
void engine_close(struct engine *engine);

size_t engine_view_count(const struct engine *engine);
struct view *engine_view_at(const struct engine *engine, size_t index);

/* `name` is a view's, alone or with "@batch_size=N,seed=N" (either or both, in any order). Up to `deferral`
 * is left to the GPU, as each batch's metadata then says; where there is nothing to leave, that is the plain
 * view. Equal settings give the same view. FEEDFS_ERR_RANGE if none is so named. An empty name stands for the
 * only view. */
feedfs_status engine_find_view(struct engine *engine, const char *name, enum deferral deferral,
                               struct view **out, feedfs_error *err);

struct view_info {
    const char *name; /* without any "@" part */
    uint64_t batches, batch_size, seed, epochs;
    enum last_batch last_batch;
    char fingerprint[33];
};

const struct view_info *view_info(const struct view *view);

/* The view's info.json. */
void view_describe(const struct view *view, struct text *out);

/* Whether the view has no batch at a batch size other than the spec's, of which opening has not warned. */
bool variant_is_empty(const struct view *view, feedfs_error *why);

/* How many steps a rank has. Step S is batch S * world_size + rank. */
uint64_t view_steps(const struct view *view, uint64_t rank, uint64_t world_size);

/* Batches are numbered below view_info's `batches`. Under LAST_BATCH_PAD the next MAX_WORLD_SIZE numbers
 * exist too, with no valid row. */
struct batch_name {
    struct view *view;
    uint64_t epoch, batch;
};

/* The file's exact size. Decodes nothing, but may have to work out the epoch's order. */
feedfs_status batch_measure(struct batch_name name, uint64_t *bytes, feedfs_error *err);

/* For how many of the view's batches together that takes no more than a moment. */
uint64_t view_quickly_measured(const struct view *view);

/* A JSON array that traces each real row to its records (several under `pack`):
 * [{"row": 0, "record": 17, "shard": "a.tfrecord", "shard_record": 17, "offset": 9120}, ...]. */
feedfs_status batch_describe_origins(struct batch_name name, struct text *out, feedfs_error *err);

struct batch; /* a reference to a finished batch */

/* Owned by the caller, who fills the first part and keeps it in place until it ends. */
struct request {
    struct batch_name name;
    uint64_t reader; /* any number that tells readers apart; prefetch follows each one's requests */
    uint64_t stride; /* to the reader's next batch, where that is known; with 0 it is learned */
    bool is_guess;   /* the reader did not say that stride itself */
    bool no_prefetch;
    bool early;       /* asked for ahead of need, so the time it takes is not counted as a reader's wait */
    bool is_prefetch; /* its batch yields to those that readers are waiting for, until engine_hurry */

    /* Called once, on a worker or before engine_request returns, with no lock held. It must not block, and
     * may free the request. It gets either a batch, which it must see released, or an error. */
    void (*done)(struct request *request, struct batch *batch, const feedfs_error *err);

    bool (*is_given_up)(void); /* may be NULL; engine_take asks it while it waits */

    struct request_state {
        struct request *next;
        struct batch *batch;
        uint64_t since_ns;
        bool is_urgent, is_watch;
    } engine;
};

/* Returns the reader's stride if prefetch had foreseen the request, and otherwise 0. */
uint64_t engine_request(struct engine *engine, struct request *request);

/* A request that is no reader's: it is not counted, hurries nothing and logs no error. It fails at once
 * unless its batch is being prefetched. Only `name` and `done` are used, and `done` may take as long as a
 * copy. */
void engine_watch(struct engine *engine, struct request *request);

/* Says that the reader now waits for a prefetch request. Does nothing if that is ending. */
void engine_hurry(struct engine *engine, struct request *request);

/* True if the request was still waiting, and `done` will now never be called. False if it has been or is
 * about to be. */
bool engine_cancel(struct engine *engine, struct request *request);

/* engine_request for callers that can wait. It sets the request's `done` itself. */
feedfs_status engine_take(struct engine *engine, struct request *request, struct batch **out,
                          feedfs_error *err);

/* Drops what was prefetched for a reader that has gone. Optional: idle readers are forgotten in time. */
void engine_forget_reader(struct engine *engine, uint64_t reader);

/* The file's bytes, valid until the batch is released. */
struct slice batch_bytes(const struct batch *batch);

/* A new read-only descriptor of the batch's slot, which the caller closes. While it, a copy of it or a
 * mapping made from it exists, in any process, the bytes stay as they are, whether or not the batch is
 * released. */
feedfs_status batch_ticket(const struct batch *batch, int *fd, feedfs_error *err);

/* Borrowed until the batch is released. See slots.h. */
const struct slot *batch_slot(const struct batch *batch);

/* Accepts NULL. */
void batch_release(struct batch *batch);

/* Time that a reader reports having waited for `early` requests. */
void engine_count_wait(struct engine *engine, uint64_t ns);

/* The members of stats.json, without the braces, so that a server can add its own. */
void engine_describe_stats(struct engine *engine, struct text *out);

/* errors.log: a line for each failed request, the oldest dropped past a megabyte. */
void engine_describe_errors(struct engine *engine, struct text *out);

/* Adds a line to errors.log for a failure outside a request. */
void engine_log_error(struct engine *engine, const char *what, const feedfs_error *err);

/* spec.yaml. */
void engine_describe_spec(const struct engine *engine, struct text *out);

#endif
