/* Ranks' shares of cores, on a made-up machine of 64. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "cache/system/machine.h"
#include "codec/base/base.h"

#define CPUSET UINT64_C(0xffff00) /* the job has 16 */

static uint64_t own, launchers;

int __wrap_sched_getaffinity(pid_t process, size_t size, cpu_set_t *cores)
{
    store_u64(memset(cores, 0, size), process ? launchers : own);
    return 0;
}

int __wrap_sched_setaffinity(pid_t process, size_t size, const cpu_set_t *cores)
{
    assert_true(process == 0 && size >= sizeof own);
    own = load_u64(cores) & CPUSET;
    return 0;
}

/* There is no /proc, and so no quota of the real machine's. */
FILE *__wrap_fopen(const char *path, const char *mode)
{
    assert_true(path && mode);
    return NULL;
}

static void the_jobs_cores_are_divided_once(void **state)
{
    (void)state;
    static const struct {
        uint64_t own, launchers;
        unsigned sharers, threads;
        uint64_t runs_on;
    } cases[] = {
        {CPUSET, CPUSET, 4, 4, CPUSET},     /* not bound */
        {0xf00, UINT64_MAX, 4, 4, 0xf00},   /* bound to its share */
        {0xff00, UINT64_MAX, 4, 4, 0xff00}, /* to a socket */
        {0x100, UINT64_MAX, 4, 4, CPUSET},  /* to one core */
        {0x100, 0x3, 4, 4, CPUSET},         /* by a launcher that runs elsewhere */
        {0x1f00, UINT64_MAX, 3, 5, 0x1f00}, /* to the smaller of uneven shares */
        {0xff00, 0xff00, 4, 2, 0xff00},     /* taskset on the launcher */
        {0x100, 0xff00, 4, 2, 0xff00},      /* and it binds too */
        {0x300, UINT64_MAX, 1, 2, 0x300},   /* taskset on a lone process */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        own = cases[i].own;
        launchers = cases[i].launchers;
        struct affinity before;
        bool is_unbound = machine_unbind(cases[i].sharers, &before);
        assert_int_equal(machine_share_of_cores(cases[i].sharers), cases[i].threads);
        assert_int_equal(own, cases[i].runs_on);
        if (is_unbound)
            affinity_set(&before);
        assert_int_equal(own, cases[i].own);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_jobs_cores_are_divided_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
