#include "fs/source/reading/pace.h"

#include <sys/resource.h>

#include "cache/system/clock.h"

#define QUICK_READ_NS 50000  /* a quick read takes at most this, plus half a nanosecond a byte */
#define ANNOUNCEMENT_NS 4000 /* what reading ahead costs for a record that did not need it */
#define MOST_CREDIT_NS 4000000
#define SUSPECT_READS 64

static long count_sleeps(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

void read_timer_start(struct read_timer *timer, const struct pace *pace)
{
    timer->sleeps = timer->suspicion || pace_is_slow(pace) ? count_sleeps() : -1;
    timer->began_ns = clock_ns();
}

static bool add_credit(struct pace *pace, int64_t amount)
{
    int64_t before = atomic_load_explicit(&pace->credit_ns, memory_order_relaxed), after;
    do {
        after = before + amount < 0 ? 0 : (int64_t)min_u64((uint64_t)(before + amount), MOST_CREDIT_NS);
    } while (after != before && !atomic_compare_exchange_weak(&pace->credit_ns, &before, after));
    return before == 0 && after > 0;
}

bool read_timer_stop(struct read_timer *timer, struct pace *pace, uint64_t bytes)
{
    uint64_t took = clock_ns() - timer->began_ns;
    if (took > QUICK_READ_NS + bytes / 2) {
        timer->suspicion = SUSPECT_READS;
        if (timer->sleeps >= 0 && count_sleeps() != timer->sleeps)
            return add_credit(pace, (int64_t)took);
    }
    timer->suspicion -= timer->suspicion > 0;
    return add_credit(pace, -(int64_t)(ANNOUNCEMENT_NS + bytes / 8));
}
