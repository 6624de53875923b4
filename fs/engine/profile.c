#include "fs/engine/profile.h"

#include <sys/resource.h>

#define STOPWATCH_MEMORY_NS 200000 /* timed rows that add up to more are scaled down to half of it */

static struct thread_use thread_use(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (struct thread_use){clock_read_ns(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw, usage.ru_nivcsw};
}

/* How much of the last `ns` the thread slept, as against waiting for a core. */
static uint64_t time_asleep(struct thread_use before, uint64_t ns)
{
    struct thread_use now = thread_use();
    uint64_t off_cpu = saturating_difference(ns, now.cpu_ns - before.cpu_ns),
             sleeps = now.sleeps - before.sleeps;
    return sleeps ? off_cpu / (sleeps + now.preemptions - before.preemptions) * sleeps : 0;
}

void profile_begin(struct profile *profile, bool counts_sleep)
{
    profile->counts_sleep = counts_sleep;
    if (counts_sleep)
        profile->start_use = thread_use();
    profile->start_ns = clock_ns();
}

void profile_end(struct profile *profile, uint64_t end_ns, uint64_t stage_ns[STAGE_COUNT])
{
    uint64_t ns = end_ns - profile->start_ns, *spent = profile->watch.spent, timed = 0;
    uint64_t asleep = profile->counts_sleep ? time_asleep(profile->start_use, ns) : 0;
    stage_ns[STAGE_READ] += asleep;
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        timed += spent[stage];
    for (int stage = 0; stage < STAGE_COUNT && timed > 0; stage++) {
        double fraction = (double)spent[stage] / (double)timed;
        stage_ns[stage] += (uint64_t)(fraction * (double)(ns - asleep));
        if (timed > STOPWATCH_MEMORY_NS)
            spent[stage] = (uint64_t)(fraction * STOPWATCH_MEMORY_NS / 2);
    }
}
