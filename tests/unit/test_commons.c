/* Engines that share the default threads and memory. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "fs/engine/shares.h"

#define CORES 8

static void begin(struct shares *shares, uint64_t threads)
{
    *shares = (struct shares){0};
    shares_begin(shares, &(struct engine_options){.threads = threads, .memory = 1 << 30, .in_commons = true});
    shares->yielding.cores = shares->most_awake = CORES;
}

static void end(struct shares *shares)
{
    shares_end(shares);
    order_tables_close(&shares->orders);
}

static unsigned allowed(struct shares *shares, unsigned awake)
{
    shares_yield(shares, awake);
    return shares->most_awake;
}

static void an_engine_gets_the_idle_cores_and_at_least_an_even_part(void **state)
{
    (void)state;
    struct shares train, validation, given;
    begin(&train, 0);
    begin(&validation, 0);
    begin(&given, CORES);
    assert_int_equal(allowed(&given, CORES), CORES);
    assert_int_equal(allowed(&train, CORES), CORES);
    assert_int_equal(allowed(&validation, 1), CORES / 2);
    assert_int_equal(allowed(&train, CORES), CORES - 1);
    assert_int_equal(allowed(&validation, CORES / 2), CORES / 2);
    assert_int_equal(allowed(&train, CORES), CORES / 2);
    assert_int_equal(allowed(&given, CORES), CORES);
    end(&validation);
    assert_int_equal(allowed(&train, CORES / 2), CORES);
    end(&train);
    end(&given);
}

static struct usage usage_of_others(uint64_t sharers)
{
    struct seat seat;
    seat_take(&seat);
    struct usage others = seat_exchange(&seat, (struct usage){0}, sharers);
    seat_leave(&seat);
    return others;
}

static void a_server_counts_until_it_is_killed(void **state)
{
    (void)state;
    struct digest job = {(uint64_t)getpid() << 32 ^ clock_ns(), 0};
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    commons_enter_job(job, false);
    pid_t server = fork();
    if (server == 0) {
        struct seat seat;
        commons_enter_job(job, true);
        seat_take(&seat);
        seat_exchange(&seat, (struct usage){800, 4, 1}, 1);
        close(ends[1]);
        pause();
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &(char){0}, 1), 0);
    close(ends[0]);
    struct usage whole = usage_of_others(1), quarter = usage_of_others(4);
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
    struct usage after = usage_of_others(1);
    commons_leave_job();
    assert_memory_equal(&whole, &((struct usage){800, 4, 1}), sizeof whole);
    assert_memory_equal(&quarter, &((struct usage){200, 1, 1}), sizeof quarter);
    assert_memory_equal(&after, &((struct usage){0}), sizeof after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_engine_gets_the_idle_cores_and_at_least_an_even_part),
        cmocka_unit_test(a_server_counts_until_it_is_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
