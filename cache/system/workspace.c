#include "cache/system/workspace.h"

#include <inttypes.h>

#define MIB (UINT64_C(1) << 20)

void workspace_init(struct workspace *workspace, bool strict)
{
    *workspace = (struct workspace){
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .strict = strict};
}

void workspace_reset(struct workspace *workspace, uint64_t size, struct budget *reserve,
                     void (*wake)(void *context), void *context)
{
    if (workspace->reserve)
        budget_give(workspace->reserve, workspace->from_reserve);
    workspace->size = size;
    workspace->reserve = reserve;
    workspace->from_reserve = workspace->kept = workspace->largest = 0;
    workspace->wake = wake;
    workspace->wake_context = context;
}

/* From here to keep(), the static functions are called with the lock held. */

/* Wakes the waiting threads after the lock is released, since that is a system call. */
static void unlock_and_wake(struct workspace *workspace)
{
    bool any_waiting = workspace->waiting > 0;
    pthread_mutex_unlock(&workspace->lock);
    if (any_waiting)
        pthread_cond_broadcast(&workspace->changed);
}

/* What the workspace may still take from the reserve: up to 7/8 of it for `essential` work, which cannot be
 * done otherwise, and up to half merely to do more at once. */
static uint64_t left_in_reserve(const struct workspace *workspace, bool essential)
{
    const struct budget *reserve = workspace->reserve;
    uint64_t allowed = essential ? reserve->limit - reserve->limit / 8 : reserve->limit / 2;
    return min_u64(saturating_difference(allowed, workspace->from_reserve),
                   saturating_difference(reserve->limit, reserve->used));
}

/* The most that one borrower could have. */
static uint64_t capacity(const struct workspace *workspace)
{
    return saturating_difference(workspace->size + left_in_reserve(workspace, true), workspace->kept);
}

static bool grow(struct workspace *workspace, uint64_t bytes, bool essential)
{
    if (bytes > left_in_reserve(workspace, essential) || !budget_take(workspace->reserve, bytes))
        return false;
    workspace->size += bytes;
    workspace->from_reserve += bytes;
    return true;
}

/* Whether `bytes` more can be lent or kept now. `alone` says that no other thread has borrowed. */
static bool make_room(struct workspace *workspace, uint64_t bytes, bool alone)
{
    uint64_t lacking = saturating_difference(workspace->lent + workspace->kept + bytes, workspace->size);
    return lacking == 0 || grow(workspace, lacking, alone) || (alone && !workspace->strict);
}

/* Waits for room in order of arrival, so that small records cannot starve a large one. Adds at least `need`
 * to *account, and up to `hope` if that could ever fit. Returns what it added: 0 if `need` can never fit. The
 * caller must end with unlock_and_wake, for the next in line. */
static uint64_t await_room(struct workspace *workspace, uint64_t need, uint64_t hope, uint64_t *account)
{
    uint64_t turn = workspace->next_turn++, bytes;
    bool announced = false;
    workspace->waiting++;
    for (;;) {
        bytes = max_u64(need, min_u64(hope, capacity(workspace)));
        if (workspace->turn == turn) {
            if (workspace->strict && need > capacity(workspace))
                bytes = 0;
            if (bytes == 0 || make_room(workspace, bytes, workspace->lent == 0))
                break;
            if (workspace->lent == 0) /* the reserve has just shrunk */
                continue;
        }
        if (announced) {
            pthread_cond_wait(&workspace->changed, &workspace->lock);
            continue;
        }
        announced = true;
        workspace->waits++;
        pthread_mutex_unlock(&workspace->lock);
        if (workspace->wake)
            workspace->wake(workspace->wake_context);
        pthread_mutex_lock(&workspace->lock);
    }
    *account += bytes;
    workspace->waiting--;
    workspace->turn++;
    return bytes;
}

/* A workspace that is not strict grows once tables take half of it, so that they do not crowd out records. */
static bool keep(struct workspace *workspace, uint64_t bytes, bool may_wait)
{
    if (!workspace->strict)
        workspace->size +=
            saturating_difference(workspace->kept + bytes, max_u64(workspace->size / 2, workspace->kept));
    if (workspace->strict && !make_room(workspace, bytes, workspace->lent == 0))
        return may_wait && await_room(workspace, bytes, bytes, &workspace->kept) == bytes;
    workspace->kept += bytes;
    return true;
}

bool workspace_keep(struct workspace *workspace, uint64_t bytes)
{
    pthread_mutex_lock(&workspace->lock);
    bool kept = keep(workspace, bytes, true);
    unlock_and_wake(workspace);
    return kept;
}

bool workspace_keep_for_good(struct workspace *workspace, uint64_t bytes)
{
    pthread_mutex_lock(&workspace->lock);
    bool kept = !workspace->strict || bytes + workspace->largest <= capacity(workspace);
    if (kept) {
        grow(workspace, min_u64(bytes, left_in_reserve(workspace, true)), true);
        kept = keep(workspace, bytes, true);
    }
    unlock_and_wake(workspace);
    return kept;
}

/* Takes the lock itself. `account` is the workspace's `lent` or `kept`. */
static void repay(struct workspace *workspace, uint64_t *account, uint64_t bytes)
{
    pthread_mutex_lock(&workspace->lock);
    *account -= bytes;
    unlock_and_wake(workspace);
}

void workspace_unkeep(struct workspace *workspace, uint64_t bytes)
{
    repay(workspace, &workspace->kept, bytes);
}

feedfs_status memory_refuse(const char *what, uint64_t bytes, uint64_t minimum, feedfs_error *err)
{
    return error_set(err, FEEDFS_ERR_NOMEM,
                     "%s needs at least %" PRIu64 " MiB, more than --memory leaves for it: "
                     "the minimum is --memory %" PRIu64 "M",
                     what, divide_up(bytes, MIB), divide_up(minimum, MIB));
}

feedfs_status workspace_refuse(struct workspace *workspace, const char *what, uint64_t bytes,
                               feedfs_error *err)
{
    pthread_mutex_lock(&workspace->lock);
    uint64_t beside = workspace->kept + workspace->largest;
    pthread_mutex_unlock(&workspace->lock);
    return memory_refuse(what, bytes, (bytes + beside) * WORKSPACE_DIVISOR, err);
}

struct workspace_usage workspace_usage(struct workspace *workspace)
{
    pthread_mutex_lock(&workspace->lock);
    struct workspace_usage usage = {workspace->lent, workspace->kept, workspace->waits, capacity(workspace)};
    pthread_mutex_unlock(&workspace->lock);
    return usage;
}

static void set_lent(struct loan *loan, uint64_t bytes)
{
    loan->lent = bytes;
    loan->meter.granted = LOAN_OWN_BYTES + bytes;
}

/* The meter's callback. A thread that has borrowed may finish its record; others must not pass the queue. */
static bool extend(struct meter *meter, uint64_t total)
{
    struct loan *loan = (struct loan *)meter;
    struct workspace *workspace = loan->workspace;
    uint64_t more = total - meter->granted;
    pthread_mutex_lock(&workspace->lock);
    bool granted = (loan->lent > 0 || workspace->waiting == 0) &&
                   make_room(workspace, more, workspace->lent == loan->lent);
    if (granted) {
        workspace->lent += more;
        workspace->largest = max_u64(workspace->largest, loan->lent + more);
    }
    pthread_mutex_unlock(&workspace->lock);
    if (granted)
        set_lent(loan, loan->lent + more);
    else
        loan->denied = total;
    return granted;
}

void loan_open(struct loan *loan, struct workspace *workspace, void (*shed)(void *owner), void *owner)
{
    *loan = (struct loan){.meter = {.granted = workspace ? LOAN_OWN_BYTES : UINT64_MAX, .extend = extend},
                          .workspace = workspace,
                          .shed = shed,
                          .owner = owner};
}

static void shed_and_repay(struct loan *loan)
{
    if (loan->shed)
        loan->shed(loan->owner);
    meter_drop_library(&loan->meter);
    repay(loan->workspace, &loan->workspace->lent, loan->lent);
    set_lent(loan, 0);
    loan->denied = 0;
}

void loan_repay(struct loan *loan)
{
    if (loan->lent == 0)
        return;
    loan->last_used = loan->meter.used;
    shed_and_repay(loan);
}

bool loan_could_wait(struct loan *loan)
{
    return loan->denied && loan->denied <= LOAN_OWN_BYTES + workspace_usage(loan->workspace).capacity;
}

/* `need` and `hope` are totals for the meter. */
static bool borrow(struct loan *loan, uint64_t need, uint64_t hope)
{
    struct workspace *workspace = loan->workspace;
    pthread_mutex_lock(&workspace->lock);
    need = saturating_difference(need, LOAN_OWN_BYTES);
    set_lent(loan,
             await_room(workspace, need, saturating_difference(hope, LOAN_OWN_BYTES), &workspace->lent));
    unlock_and_wake(workspace);
    return loan->lent >= need;
}

bool loan_await(struct loan *loan, uint64_t bytes)
{
    loan_repay(loan);
    return bytes <= loan->meter.granted || borrow(loan, bytes, bytes);
}

bool loan_keep(struct loan *loan, uint64_t bytes)
{
    pthread_mutex_lock(&loan->workspace->lock);
    bool kept = keep(loan->workspace, bytes, false);
    pthread_mutex_unlock(&loan->workspace->lock);
    if (kept)
        return true;
    loan_repay(loan);
    return workspace_keep(loan->workspace, bytes);
}

/* The total denied to a first attempt includes buffers left by earlier records, so it is only a hint. Later
 * attempts start from nothing and show a true need. They ask for more than that, or a record that allocates
 * in many steps would start again at each. */
bool loan_recover(struct loan *loan, unsigned retries, feedfs_error *err)
{
    uint64_t denied = loan->denied;
    if (!denied)
        return false;
    struct workspace *workspace = loan->workspace;
    shed_and_repay(loan);
    if (retries == 0)
        return borrow(loan, 0, max_u64(denied, loan->last_used));
    bool granted = borrow(loan, denied, denied + (retries == 1 ? denied / 8 : denied));
    pthread_mutex_lock(&workspace->lock);
    uint64_t kept = workspace->kept;
    if (granted)
        workspace->largest = max_u64(workspace->largest, denied);
    pthread_mutex_unlock(&workspace->lock);
    if (!granted)
        (void)memory_refuse("the record", denied, (denied + kept) * WORKSPACE_DIVISOR, err);
    return granted;
}
