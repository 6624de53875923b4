/* Divides --memory. The source's share is set aside first, since indexing needs it; the rest is divided once
 * the batches' sizes are known. The workspace has a quarter on top, for what cannot be foreseen. */
#ifndef FEEDFS_FS_ENGINE_SHARES_H
#define FEEDFS_FS_ENGINE_SHARES_H

#include "fs/engine/commons.h"
#include "fs/engine/view.h"
#include "fs/order/tables.h"

/* What an engine yields to the others in the commons. Once it is open, this needs the engine's lock. */
struct yielding {
    struct seat seat;
    bool is_seated, has_default_memory, has_default_threads;
    uint64_t sharers;
    uint64_t unplanned;     /* the part of the default that others had at the start */
    uint64_t set_aside;     /* taken from the samples' budget, to stand for the others' memory */
    uint64_t least_samples; /* of that budget, what is never set aside */
    unsigned cores;         /* the default number of threads */
};

struct shares {
    uint64_t total;
    bool was_given;
    unsigned threads;
    uint64_t tables;                /* the records' tables, the plans, the spec and its vocabularies */
    uint64_t fixed;                 /* those, the program, and what each worker has without borrowing */
    uint64_t least_fixed;           /* all but the slots and the source, with the fewest threads allowed */
    uint64_t slots, added_to_slots; /* under the engine's lock; the second is for oversized batches */
    uint64_t most_slots;            /* that `slots` may grow to */
    struct budget source, samples;
    struct workspace work;
    struct order_tables orders;
    unsigned most_awake; /* of the threads, while other engines are at work */
    struct yielding yielding;
};

/* Until shares_finish, there are no more threads than can index within the budget. */
void shares_begin(struct shares *shares, const struct engine_options *options);

/* What the memory is for. `wake` is as for workspace_reset. */
struct shares_users {
    const struct spec *spec;
    const struct source *source;
    const struct dataset *datasets; /* as the engine has them */
    struct view **views;
    size_t view_count;
    void (*wake)(void *context), *wake_context;
};

/* May lower a number of threads that was not chosen by the user. A budget that is too small is a usage error
 * that gives the least that would do. */
feedfs_status shares_finish(struct shares *shares, const struct engine_options *options,
                            const struct shares_users *users, feedfs_error *err);

/* Tells the commons what the engine uses, with so many workers awake, and makes room for the others. Needs
 * the engine's lock. */
void shares_yield(struct shares *shares, unsigned awake);

/* The budget, less what the others have of it. Needs the engine's lock. */
static inline uint64_t shares_budget(const struct shares *shares)
{
    return shares->total - shares->yielding.set_aside;
}

/* Leaves the commons, once the memory is free. */
void shares_end(struct shares *shares);

static inline uint64_t shares_slot_limit(const struct shares *shares)
{
    return shares->slots + shares->added_to_slots;
}

/* Without a sample cache, prefetching may take the samples' share as it comes to need it, unless records have
 * taken it first. Needs the engine's lock. */
void shares_grow_slots(struct shares *shares, uint64_t wanted);

/* Refuses a variant whose batches shares_finish would have refused, as FEEDFS_ERR_NOMEM. */
feedfs_status shares_check_variant(const struct shares *shares, const struct view *view, feedfs_error *err);

/* Finds `lacking` bytes more for the slots, so that a batch of `bytes` fits. The caller holds no lock and no
 * loan, and adds them to `added_to_slots`. */
feedfs_status shares_find_for_batch(struct shares *shares, uint64_t bytes, uint64_t lacking,
                                    feedfs_error *err);

#endif
