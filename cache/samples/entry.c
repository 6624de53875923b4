#include "cache/samples/entry.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The futex is the entry's low half, which holds its kind. */
void entry_await(_Atomic uint64_t *entry)
{
    entry_replace(entry, ENTRY_HELD, ENTRY_HELD | ENTRY_AWAITED);
    syscall(SYS_futex, entry, FUTEX_WAIT_PRIVATE, (uint32_t)(ENTRY_HELD | ENTRY_AWAITED), NULL, NULL, 0);
}

void entry_wake(_Atomic uint64_t *entry)
{
    syscall(SYS_futex, entry, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
