/* Loans from a workspace: the limit, taking turns, and refusals. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>

#include "cache/system/parallel.h"
#include "cache/system/workspace.h"
#include "codec/base/random.h"

#include <cmocka.h>

#define MIB (UINT64_C(1) << 20)
#define THREADS 8

struct rig {
    struct workspace workspace;
    struct budget reserve;
    _Atomic uint64_t in_use, most_in_use;
};

struct borrower {
    struct rig *rig;
    struct loan loan;
};

static void rig_init(struct rig *rig, bool strict, uint64_t size, uint64_t reserve)
{
    *rig = (struct rig){.reserve.limit = reserve};
    workspace_init(&rig->workspace, strict);
    workspace_reset(&rig->workspace, size, &rig->reserve, NULL, NULL);
}

static void shed(void *owner)
{
    struct borrower *borrower = owner;
    borrower->rig->in_use -= borrower->loan.meter.used;
    meter_give(&borrower->loan.meter, borrower->loan.meter.used);
}

static feedfs_status take_in_steps(struct borrower *borrower, uint64_t mebibytes)
{
    struct rig *rig = borrower->rig;
    shed(borrower);
    for (uint64_t i = 0; i < mebibytes; i++) {
        if (!meter_take(&borrower->loan.meter, MIB))
            return FEEDFS_ERR_NOMEM;
        uint64_t now = atomic_fetch_add(&rig->in_use, MIB) + MIB, most = atomic_load(&rig->most_in_use);
        while (now > most && !atomic_compare_exchange_weak(&rig->most_in_use, &most, now)) {
        }
        if (i == mebibytes / 2)
            sched_yield();
    }
    return FEEDFS_OK;
}

static feedfs_status work_on(struct rig *rig, uint64_t mebibytes, feedfs_error *err)
{
    struct borrower borrower = {.rig = rig};
    feedfs_status status;
    loan_open(&borrower.loan, &rig->workspace, shed, &borrower);
    LOAN_RUN(&borrower.loan, status, take_in_steps(&borrower, mebibytes), err);
    shed(&borrower);
    loan_repay(&borrower.loan);
    return status;
}

static feedfs_status random_work(void *context, size_t index, unsigned thread, struct progress *progress,
                                 feedfs_error *err)
{
    (void)thread, (void)progress;
    return work_on(context, random_derive(1, index) % 101, err);
}

static void threads_that_each_want_all_of_it_finish_within_the_limit(void **state)
{
    (void)state;
    struct rig rig;
    rig_init(&rig, true, 100 * MIB, 0);
    struct parallel_work work = {.task = random_work, .context = &rig, .tasks = 300, .threads = THREADS};
    assert_int_equal(parallel_run(&work, NULL), FEEDFS_OK);
    assert_in_range(rig.most_in_use, 90 * MIB, 100 * MIB + THREADS * LOAN_OWN_BYTES);
    assert_int_equal(workspace_usage(&rig.workspace).lent, 0);
}

static void what_cannot_fit_is_refused_only_under_a_given_budget(void **state)
{
    (void)state;
    struct rig rig;
    feedfs_error err;
    rig_init(&rig, true, 10 * MIB, 0);
    assert_int_equal(work_on(&rig, 11, &err), FEEDFS_OK);
    assert_int_equal(work_on(&rig, 12, &err), FEEDFS_ERR_NOMEM);
    assert_non_null(strstr(err.message, "the minimum is --memory 48M"));
    assert_false(workspace_keep(&rig.workspace, 11 * MIB));

    rig_init(&rig, false, 10 * MIB, 0);
    assert_int_equal(work_on(&rig, 1000, &err), FEEDFS_OK);
    assert_true(workspace_keep(&rig.workspace, 1000 * MIB));
    assert_true(workspace_keep_for_good(&rig.workspace, 1000 * MIB));
    assert_int_equal(work_on(&rig, 1000, &err), FEEDFS_OK);
}

static void what_a_record_took_from_the_reserve_is_there_for_it_again(void **state)
{
    (void)state;
    struct rig rig;
    rig_init(&rig, true, 10 * MIB, 80 * MIB);
    assert_int_equal(work_on(&rig, 51, NULL), FEEDFS_OK);
    assert_int_equal(rig.reserve.used, 40 * MIB);
    assert_true(budget_take(&rig.reserve, 40 * MIB));
    assert_false(workspace_keep_for_good(&rig.workspace, MIB));
    assert_int_equal(work_on(&rig, 51, NULL), FEEDFS_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_each_want_all_of_it_finish_within_the_limit),
        cmocka_unit_test(what_cannot_fit_is_refused_only_under_a_given_budget),
        cmocka_unit_test(what_a_record_took_from_the_reserve_is_there_for_it_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
