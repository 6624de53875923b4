/* The memory that work in progress may take: records, decoded pictures, tables. Threads borrow from it
 * through loans. A thread never waits for memory while it has borrowed some: when it is denied more it frees
 * all that it has, waits for its turn, and starts its record again. So no two threads wait for each other. */
#ifndef FEEDFS_CACHE_SYSTEM_WORKSPACE_H
#define FEEDFS_CACHE_SYSTEM_WORKSPACE_H

#include <pthread.h>

#include "cache/system/budget.h"
#include "codec/base/error.h"
#include "codec/base/meter.h"

/* A workspace gets at least --memory divided by this. Refusals work out their advice from it. */
#define WORKSPACE_DIVISOR 4

/* What each loan may use without borrowing. */
#define LOAN_OWN_BYTES (UINT64_C(1) << 20)

/* Thread-safe. The fields are its own. */
struct workspace {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool strict;
    uint64_t size, lent, kept; /* in all; to loans; for tables */
    struct budget *reserve;
    uint64_t from_reserve; /* the part of `size` that was taken from it, and is not given back */
    uint64_t largest;      /* the most that one record has needed */
    uint64_t next_turn, turn, waits;
    _Atomic unsigned waiting;
    void (*wake)(void *context);
    void *wake_context;
};

/* Unless it is `strict`, what cannot fit is allowed when nothing else is lent, instead of being refused. */
void workspace_init(struct workspace *workspace, bool strict);

/* Starts afresh with `size` bytes, and may take more from `reserve`. No loan may be open. `wake` may be NULL.
 * It is called when a thread begins to wait, so that idle threads repay their loans. */
void workspace_reset(struct workspace *workspace, uint64_t size, struct budget *reserve,
                     void (*wake)(void *context), void *context);

/* Sets memory aside for a table or the like, until workspace_unkeep. False if it can never fit. It may wait,
 * so the thread must have borrowed nothing. */
bool workspace_keep(struct workspace *workspace, uint64_t bytes);
void workspace_unkeep(struct workspace *workspace, uint64_t bytes);

/* The same for memory that stays in use. It comes from the reserve while that lasts, and leaves room for the
 * largest record so far. */
bool workspace_keep_for_good(struct workspace *workspace, uint64_t bytes);

/* FEEDFS_ERR_NOMEM, with a message that `what` needs `bytes`, and the least --memory that would do. */
feedfs_status workspace_refuse(struct workspace *workspace, const char *what, uint64_t bytes,
                               feedfs_error *err);

/* The same, for a caller that knows the `minimum` better. */
feedfs_status memory_refuse(const char *what, uint64_t bytes, uint64_t minimum, feedfs_error *err);

struct workspace_usage {
    uint64_t lent, kept, waits;
    uint64_t capacity; /* the most that one more table or record could have */
};

struct workspace_usage workspace_usage(struct workspace *workspace);

/* One thread's share. It must stay in place while it is open. */
struct loan {
    struct meter meter;          /* for the thread's buffers */
    struct workspace *workspace; /* with NULL, all is granted */
    void (*shed)(void *owner);   /* frees all that the meter counts; may be NULL */
    void *owner;
    uint64_t lent;
    uint64_t denied;    /* the total that the meter last asked for in vain, or 0 */
    uint64_t last_used; /* the meter's total when the loan was last repaid */
};

void loan_open(struct loan *loan, struct workspace *workspace, void (*shed)(void *owner), void *owner);

/* If it has borrowed, sheds its buffers and repays. This must be called before the thread ends, and before it
 * waits for anything that another borrower may have to do first. */
void loan_repay(struct loan *loan);

/* Whether another thread waits for memory, and this one should repay before it goes on. */
static inline bool loan_is_in_the_way(const struct loan *loan)
{
    return loan->lent > 0 && loan->workspace->waiting > 0;
}

/* Whether what was denied would be granted after a wait. */
bool loan_could_wait(struct loan *loan);

/* Waits until `bytes` are granted, for work whose needs are known. False if they can never fit. */
bool loan_await(struct loan *loan, uint64_t bytes);

/* workspace_keep for a thread with a loan, which it repays if it has to wait. */
bool loan_keep(struct loan *loan, uint64_t bytes);

/* For work that failed with FEEDFS_ERR_NOMEM, after `retries` earlier calls. If the meter was the cause, it
 * repays the loan, waits for memory and returns true. If the work can never fit, `err` says so. */
bool loan_recover(struct loan *loan, unsigned retries, feedfs_error *err);

/* Sets `status` to the result of `attempt`, which is repeated for as long as loan_recover advises. */
#define LOAN_RUN(loan, status, attempt, err)                                                                 \
    do {                                                                                                     \
        unsigned retries = 0;                                                                                \
        do                                                                                                   \
            (status) = (attempt);                                                                            \
        while (UNLIKELY((status) == FEEDFS_ERR_NOMEM) && loan_recover(loan, retries++, err));                \
    } while (0)

#endif
