#include "cache/samples/location.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The futex is the location's low half, which holds its kind. */
void location_await(_Atomic uint64_t *location)
{
    location_replace(location, LOCATION_HELD, LOCATION_HELD | LOCATION_AWAITED);
    syscall(SYS_futex, location, FUTEX_WAIT_PRIVATE, (uint32_t)(LOCATION_HELD | LOCATION_AWAITED), NULL, NULL,
            0);
}

void location_wake(_Atomic uint64_t *location)
{
    syscall(SYS_futex, location, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
