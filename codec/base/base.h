/* Small things that every file uses. */
#ifndef FEEDFS_CODEC_BASE_BASE_H
#define FEEDFS_CODEC_BASE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records and batches are used in place");

#define HUGE_PAGE ((size_t)2 << 20)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Borrowed bytes. */
struct slice {
    const uint8_t *data;
    size_t size;
};

static inline struct slice slice_of(const char *string)
{
    return (struct slice){(const uint8_t *)string, strlen(string)};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_starts_with(struct slice bytes, const char *start)
{
    size_t size = strlen(start);
    return size <= bytes.size && slice_equal((struct slice){bytes.data, size}, slice_of(start));
}

static inline bool string_starts_with(const char *string, const char *start)
{
    return strncmp(string, start, strlen(start)) == 0;
}

/* Moves `size` bytes from the front of `rest` to `taken`. False if there are not so many. */
static inline bool slice_take(struct slice *rest, uint64_t size, struct slice *taken)
{
    if (UNLIKELY(size > rest->size))
        return false;
    *taken = (struct slice){rest->data, size};
    *rest = (struct slice){rest->data + size, rest->size - size};
    return true;
}

/* Bytewise order. */
static inline int slice_compare(struct slice a, struct slice b)
{
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* For qsort and the like, of numbers or of structs that start with one. */
static inline int compare_u64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return divide_up(value, unit) * unit;
}

/* UINT64_MAX on overflow, which is past every limit. */
static inline uint64_t saturating_product(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline uint64_t saturating_difference(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* Fills `size` bytes, a multiple of `item_size`, with copies of the item. */
static inline void fill_with_item(uint8_t *at, size_t size, const void *item, size_t item_size)
{
    if (size > 0)
        memcpy(at, item, item_size);
    for (size_t done = item_size; done < size; done *= 2)
        memcpy(at + done, at, min_u64(done, size - done));
}

static inline uint16_t load_u16(const void *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint32_t load_u32(const void *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t load_u64(const void *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t double_bits(double value)
{
    return load_u64(&value);
}

static inline void store_u32(void *at, uint32_t value)
{
    memcpy(at, &value, sizeof value);
}

static inline void store_u64(void *at, uint64_t value)
{
    memcpy(at, &value, sizeof value);
}

#endif
