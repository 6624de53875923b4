/* Where one record's sample is, in one atomic word:
 *
 *   bit 63   bits 48-62   bits 3-47                      bit 2         bits 0-1
 *   UNSAVED  size         address                        UNCONFIRMED   LOCATION_MEMORY
 *            size code    segment (29-47), offset (3-28) UNCONFIRMED   LOCATION_DISK
 *                                                        AWAITED       LOCATION_HELD
 *
 * Addresses and offsets are multiples of 8, so they are stored as they are. A location is HELD while one
 * worker makes or moves its sample, and only that worker may then change it. A sample in memory stays. */
#ifndef FEEDFS_CACHE_SAMPLES_LOCATION_H
#define FEEDFS_CACHE_SAMPLES_LOCATION_H

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "codec/base/base.h"

enum location_kind { LOCATION_EMPTY, LOCATION_HELD, LOCATION_MEMORY, LOCATION_DISK };

#define LOCATION_UNCONFIRMED UINT64_C(4)     /* see SAMPLE_HIT_UNCONFIRMED */
#define LOCATION_AWAITED UINT64_C(4)         /* another worker sleeps on it */
#define LOCATION_UNSAVED (UINT64_C(1) << 63) /* in memory, and still to be written to disk */

#define LOCATION_ADDRESS_LIMIT (UINT64_C(1) << 48)
#define LOCATION_OFFSET_LIMIT (UINT64_C(1) << 29)
#define LOCATION_SEGMENT_LIMIT (UINT32_C(1) << 19)

/* A sample in memory of at least this size has its size in the 8 bytes before it. */
#define LOCATION_LONG 0x7fff

/* A size code is exact below this. From here on it is rounded up to 9 bits and has an exponent. */
#define LOCATION_ROUNDED 0x4000

static inline enum location_kind location_kind(uint64_t location)
{
    return (enum location_kind)(location & 3);
}

static inline size_t location_size_bits(uint64_t location)
{
    return (location >> 48) & 0x7fff;
}

static inline uint64_t location_in_memory(const uint8_t *data, size_t size)
{
    return min_u64(size, LOCATION_LONG) << 48 | (uintptr_t)data | LOCATION_MEMORY;
}

static inline const uint8_t *location_address(uint64_t location)
{
    return (const uint8_t *)(uintptr_t)(location & (LOCATION_ADDRESS_LIMIT - 8)); // NOLINT(*-no-int-to-ptr)
}

static inline struct slice location_sample(uint64_t location)
{
    const uint8_t *data = location_address(location);
    size_t size = location_size_bits(location);
    return (struct slice){data, size == LOCATION_LONG ? load_u64(data - 8) : size};
}

static inline uint64_t location_on_disk(uint32_t segment, uint64_t offset, uint32_t size)
{
    uint64_t code = size;
    if (size >= LOCATION_ROUNDED) {
        uint64_t shift = 23 - (uint64_t)__builtin_clz(size);
        code = LOCATION_ROUNDED | shift << 9 | size >> shift;
    }
    return code << 48 | (uint64_t)segment << 29 | offset | LOCATION_DISK;
}

static inline uint32_t location_segment(uint64_t location)
{
    return (uint32_t)(location >> 29) & (LOCATION_SEGMENT_LIMIT - 1);
}

static inline uint64_t location_offset(uint64_t location)
{
    return location & (LOCATION_OFFSET_LIMIT - 8);
}

/* No less than the stored size, and at most 0.4% more. */
static inline size_t location_stored_bound(uint64_t location)
{
    size_t code = location_size_bits(location);
    return code < LOCATION_ROUNDED ? code : ((code & 511) + 1) << (code >> 9 & 31);
}

/* False if the location is no longer `seen`. */
static inline bool location_replace(_Atomic uint64_t *location, uint64_t seen, uint64_t value)
{
    return atomic_compare_exchange_strong(location, &seen, value);
}

/* Sleeps while the location is held. May return early. The futex is the low half, which holds the kind. */
static inline void location_await(_Atomic uint64_t *location)
{
    location_replace(location, LOCATION_HELD, LOCATION_HELD | LOCATION_AWAITED);
    syscall(SYS_futex, location, FUTEX_WAIT_PRIVATE, (uint32_t)(LOCATION_HELD | LOCATION_AWAITED), NULL, NULL,
            0);
}

static inline void location_release(_Atomic uint64_t *location, uint64_t value)
{
    if (UNLIKELY(atomic_exchange(location, value) & LOCATION_AWAITED))
        syscall(SYS_futex, location, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

#endif
