#include "fs/source/remote/retries.h"

#include "codec/base/random.h"

#define FIRST_PATIENCE_NS (1500 * NS_PER_MS)
#define LONGEST_PATIENCE_NS (30 * NS_PER_SECOND)
#define FIRST_PAUSE_NS (20 * NS_PER_MS)
#define FIRST_THROTTLED_PAUSE_NS (100 * NS_PER_MS)
#define LONGEST_PAUSE_NS (4 * NS_PER_SECOND)
#define LONGEST_RETRY_AFTER 30

/* A store that has worked is outwaited. One that never has is probably misnamed, and someone is waiting. */
#define OUTAGE_NS (90 * NS_PER_SECOND)
#define FIRST_CONTACT_NS (8 * NS_PER_SECOND)
#define FIRST_CONNECTION_NS (500 * NS_PER_MS)

uint64_t retries_patience_ns(const struct retries *retries, uint64_t usual_wait_ns)
{
    uint64_t patience = max_u64(FIRST_PATIENCE_NS, 4 * usual_wait_ns);
    for (unsigned i = 0; i < retries->stalls && patience < LONGEST_PATIENCE_NS; i++)
        patience += patience / 2;
    return min_u64(patience, LONGEST_PATIENCE_NS);
}

static uint64_t time_allowed_ns(struct setback setback)
{
    if (setback.has_worked || setback.remedy == REMEDY_SLOW_DOWN)
        return OUTAGE_NS;
    return setback.remedy == REMEDY_RECONNECT ? FIRST_CONNECTION_NS : FIRST_CONTACT_NS;
}

bool retries_go_on(struct retries *retries, struct setback setback, uint64_t seed, uint64_t *pause_ns)
{
    /* The first try may have been a long transfer that did its work. */
    retries->lost_ns += retries->failures > 0 ? setback.took_ns : min_u64(setback.took_ns, FIRST_PATIENCE_NS);
    if (++retries->failures > 1 && retries->lost_ns >= time_allowed_ns(setback))
        return false;
    uint64_t first = setback.remedy == REMEDY_SLOW_DOWN ? FIRST_THROTTLED_PAUSE_NS : FIRST_PAUSE_NS;
    uint64_t longest = min_u64(first << min_u64(retries->failures - 1, 16), LONGEST_PAUSE_NS);
    *pause_ns = longest / 2 + rng_below(&(struct rng){seed}, longest / 2) +
                min_u64(setback.retry_after, LONGEST_RETRY_AFTER) * NS_PER_SECOND;
    retries->lost_ns += *pause_ns;
    return true;
}
