/* The plain mode, against a host that has changed all it can. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cache/system/host_mode.h"
#include "cache/system/thread.h"
#include "tests/support/odd_floats.h"

struct mode {
    uint64_t control;
    int rounding, traps;
    size_t longest_character;
};

static void *note_mode(void *out)
{
    *(struct mode *)out = (struct mode){float_control(), fegetround(), fegetexcept(), MB_CUR_MAX};
    return NULL;
}

static void our_work_is_in_the_plain_mode_and_the_host_keeps_its_own(void **state)
{
    (void)state;
    struct mode plain, odd, on_ours = {0}, on_the_hosts, after;
    pthread_t thread;
    note_mode(&plain);
    assert_non_null(setlocale(LC_ALL, "C.UTF-8"));
    set_odd_floats(FE_ALL_EXCEPT);
    note_mode(&odd);
    if (thread_start(&thread, "test", note_mode, &on_ours) == 0)
        pthread_join(thread, NULL);
    IN_PLAIN_MODE(note_mode(&on_the_hosts));
    note_mode(&after);
    fesetenv(FE_DFL_ENV);
    setlocale(LC_ALL, "C");

    assert_true(odd.control != plain.control && odd.longest_character > plain.longest_character);
    assert_memory_equal(&on_ours, &plain, sizeof plain);
    assert_memory_equal(&on_the_hosts, &plain, sizeof plain);
    assert_memory_equal(&after, &odd, sizeof odd);
}

static void a_write_past_the_limit_fails_and_leaves_no_signal(void **state)
{
    (void)state;
    int fd = memfd_create("test", 0), result;
    struct rlimit before;
    sigset_t blocked;
    signal(SIGXFSZ, SIG_DFL);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    IN_PLAIN_MODE(result = ftruncate(fd, 101));
    int number = errno;
    setrlimit(RLIMIT_FSIZE, &before);
    close(fd);
    assert_true(result == -1 && number == EFBIG);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGXFSZ));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_past_the_limit_fails_and_leaves_no_signal),
        cmocka_unit_test(our_work_is_in_the_plain_mode_and_the_host_keeps_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
