/* Where one record's sample is, in one atomic word:
 *
 *   bit 63   bits 48-62   bits 3-47                      bit 2         bits 0-1
 *   UNSAVED  size         address                        UNCONFIRMED   ENTRY_MEMORY
 *            size code    segment (29-47), offset (3-28) UNCONFIRMED   ENTRY_DISK
 *                                                        AWAITED       ENTRY_HELD
 *
 * Addresses and offsets are multiples of 8, so they are stored as they are. Only the worker that holds an
 * entry may change it, and a sample in memory stays there. */
#ifndef FEEDFS_CACHE_SAMPLES_ENTRY_H
#define FEEDFS_CACHE_SAMPLES_ENTRY_H

#include <stdatomic.h>

#include "codec/base/base.h"

enum entry_kind { ENTRY_EMPTY, ENTRY_HELD, ENTRY_MEMORY, ENTRY_DISK };

#define ENTRY_UNCONFIRMED UINT64_C(4)
#define ENTRY_AWAITED UINT64_C(4)
#define ENTRY_UNSAVED (UINT64_C(1) << 63) /* in memory alone */

#define ENTRY_ADDRESS_LIMIT (UINT64_C(1) << 48)
#define ENTRY_OFFSET_LIMIT (UINT64_C(1) << 29)
#define ENTRY_SEGMENT_LIMIT (UINT32_C(1) << 19)

/* A sample in memory of at least this size has its size in the 8 bytes before it. */
#define ENTRY_LONG 0x7fff

/* A size code is exact below this. From here on it is rounded up to 9 bits and has an exponent. */
#define ENTRY_ROUNDED 0x4000

static inline enum entry_kind entry_kind(uint64_t entry)
{
    return (enum entry_kind)(entry & 3);
}

static inline size_t entry_size_bits(uint64_t entry)
{
    return (entry >> 48) & 0x7fff;
}

static inline uint64_t entry_in_memory(const uint8_t *data, size_t size)
{
    return min_u64(size, ENTRY_LONG) << 48 | (uintptr_t)data | ENTRY_MEMORY;
}

static inline const uint8_t *entry_address(uint64_t entry)
{
    return (const uint8_t *)(uintptr_t)(entry & (ENTRY_ADDRESS_LIMIT - 8)); // NOLINT(*-no-int-to-ptr)
}

static inline struct slice entry_sample(uint64_t entry)
{
    const uint8_t *data = entry_address(entry);
    size_t size = entry_size_bits(entry);
    return (struct slice){data, size == ENTRY_LONG ? load_u64(data - 8) : size};
}

static inline uint64_t entry_on_disk(uint32_t segment, uint64_t offset, uint32_t size)
{
    uint64_t code = size;
    if (size >= ENTRY_ROUNDED) {
        uint64_t shift = 23 - (uint64_t)__builtin_clz(size);
        code = ENTRY_ROUNDED | shift << 9 | size >> shift;
    }
    return code << 48 | (uint64_t)segment << 29 | offset | ENTRY_DISK;
}

static inline uint32_t entry_segment(uint64_t entry)
{
    return (uint32_t)(entry >> 29) & (ENTRY_SEGMENT_LIMIT - 1);
}

static inline uint64_t entry_offset(uint64_t entry)
{
    return entry & (ENTRY_OFFSET_LIMIT - 8);
}

/* No less than the stored size, and at most 0.4% more. */
static inline size_t entry_stored_bound(uint64_t entry)
{
    size_t code = entry_size_bits(entry);
    return code < ENTRY_ROUNDED ? code : ((code & 511) + 1) << (code >> 9 & 31);
}

/* False if the entry is no longer `seen`. */
static inline bool entry_replace(_Atomic uint64_t *entry, uint64_t seen, uint64_t value)
{
    return atomic_compare_exchange_strong(entry, &seen, value);
}

/* Sleeps while the entry is held. May return early. */
void entry_await(_Atomic uint64_t *entry);

void entry_wake(_Atomic uint64_t *entry);

static inline void entry_release(_Atomic uint64_t *entry, uint64_t value)
{
    if (UNLIKELY(atomic_exchange(entry, value) & ENTRY_AWAITED))
        entry_wake(entry);
}

#endif
