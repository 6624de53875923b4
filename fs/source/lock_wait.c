#include "fs/source/lock_wait.h"

#include <unistd.h>

#include "cache/folder.h"
#include "cache/samples/samples.h"

#define ACTIVITY "waiting for another process"
#define POLL_US 10000
#define POLLS_PER_REPORT 10
#define POLLS_BEFORE_NOTICE 200

/* Sleeps after try number `polls`. False if the wait is to stop. */
static bool pause_after(struct lock_wait *wait, uint64_t polls)
{
    if (polls == POLLS_BEFORE_NOTICE && !wait->announced) {
        wait->announced = true;
        reporter_notice(wait->reporter,
                        "waiting for another process that is %s and holds a lock in %s; if it is suspended, "
                        "resume or end it",
                        wait->holder_is, store_folder(wait->store));
    }
    usleep(POLL_US);
    return polls % POLLS_PER_REPORT != 0 || reporter_progress(wait->reporter, ACTIVITY, 0, 1);
}

static feedfs_status conclude(const struct lock_wait *wait, uint64_t polls, bool stopped, feedfs_error *err)
{
    if (polls >= POLLS_PER_REPORT && !reporter_progress(wait->reporter, ACTIVITY, 1, 1))
        stopped = true;
    return stopped ? error_set(err, FEEDFS_ERR_STOPPED, "the wait for another process was interrupted")
                   : FEEDFS_OK;
}

feedfs_status lock_wait_take(struct lock_wait *wait, struct digest key, int *lock, feedfs_error *err)
{
    uint64_t polls = 0;
    while ((*lock = store_try_lock(wait->store, key)) == STORE_LOCK_BUSY && pause_after(wait, ++polls)) {
    }
    feedfs_status status = conclude(wait, polls, *lock == STORE_LOCK_BUSY, err);
    if (status != FEEDFS_OK)
        store_unlock(*lock);
    return status;
}

feedfs_status lock_wait_for_key(struct lock_wait *wait, struct digest key, feedfs_error *err)
{
    int lock;
    TRY(lock_wait_take(wait, key, &lock, err));
    store_unlock(lock);
    return FEEDFS_OK;
}

feedfs_status lock_wait_for_quota(struct lock_wait *wait, feedfs_error *err)
{
    uint64_t polls = 0;
    bool held;
    while ((held = samples_quota_is_held(wait->store)) && pause_after(wait, ++polls)) {
    }
    return conclude(wait, polls, held, err);
}
