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

/* The static functions on a workspace are called with its lock held. */

static uint64_t excess(uint64_t bytes, uint64_t over)
{
    return bytes - min_u64(bytes, over);
}

/* Work that could not be done otherwise gets most of the reserve. More work at once gets only half. */
static uint64_t left_in_reserve(const struct workspace *workspace, bool essential)
{
    const struct budget *reserve = workspace->reserve;
    uint64_t share = essential ? reserve->limit - reserve->limit / 8 : reserve->limit / 2;
    return min_u64(excess(share, workspace->from_reserve), excess(reserve->limit, reserve->used));
}

/* The most that one borrower could have. */
static uint64_t capacity(const struct workspace *workspace)
{
    return excess(workspace->size + left_in_reserve(workspace, true), workspace->kept);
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
    uint64_t lacking = excess(workspace->lent + workspace->kept + bytes, workspace->size);
    return lacking == 0 || grow(workspace, lacking, alone) || (alone && !workspace->strict);
}

/* First come, first served, so that a large record is not passed by small ones for ever. Adds at least `need`
 * to *account, and `hope` where that could ever fit. Returns what it added: 0 if `need` cannot fit. */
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
    pthread_cond_broadcast(&workspace->changed);
    return bytes;
}

/* Past its size, a lenient workspace grows by what it keeps, so that this does not crowd out the work. */
static bool keep(struct workspace *workspace, uint64_t bytes, bool may_wait)
{
    if (!workspace->strict)
        workspace->size += excess(workspace->kept + bytes, max_u64(workspace->size / 2, workspace->kept));
    if (workspace->strict && !make_room(workspace, bytes, workspace->lent == 0))
        return may_wait && await_room(workspace, bytes, bytes, &workspace->kept) == bytes;
    workspace->kept += bytes;
    return true;
}

bool workspace_keep(struct workspace *workspace, uint64_t bytes)
{
    pthread_mutex_lock(&workspace->lock);
    bool kept = keep(workspace, bytes, true);
    pthread_mutex_unlock(&workspace->lock);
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
    pthread_mutex_unlock(&workspace->lock);
    return kept;
}

static void repay(struct workspace *workspace, uint64_t *account, uint64_t bytes)
{
    *account -= bytes;
    pthread_cond_broadcast(&workspace->changed);
}

void workspace_unkeep(struct workspace *workspace, uint64_t bytes)
{
    pthread_mutex_lock(&workspace->lock);
    repay(workspace, &workspace->kept, bytes);
    pthread_mutex_unlock(&workspace->lock);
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

/* A thread that has begun its record may finish it; one that has borrowed nothing queues behind the others.
 */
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
    pthread_mutex_lock(&loan->workspace->lock);
    repay(loan->workspace, &loan->workspace->lent, loan->lent);
    pthread_mutex_unlock(&loan->workspace->lock);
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
    if (!loan->denied)
        return false;
    pthread_mutex_lock(&loan->workspace->lock);
    bool could = loan->denied <= LOAN_OWN_BYTES + capacity(loan->workspace);
    pthread_mutex_unlock(&loan->workspace->lock);
    return could;
}

/* `need` and `hope` are totals for the meter. */
static bool borrow(struct loan *loan, uint64_t need, uint64_t hope)
{
    struct workspace *workspace = loan->workspace;
    pthread_mutex_lock(&workspace->lock);
    need = excess(need, LOAN_OWN_BYTES);
    set_lent(loan, await_room(workspace, need, excess(hope, LOAN_OWN_BYTES), &workspace->lent));
    pthread_mutex_unlock(&workspace->lock);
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

/* A first attempt's total includes what earlier records left behind, so it only guides. Later ones start from
 * nothing and show a true need. They ask for more than that, or a record that takes its memory in many steps
 * would start again at each. */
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
