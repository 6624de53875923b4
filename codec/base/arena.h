/* Memory that is handed out by moving a pointer and given back all at once. Not thread-safe. */
#ifndef FEEDFS_CODEC_BASE_ARENA_H
#define FEEDFS_CODEC_BASE_ARENA_H

#include "codec/base/meter.h"

#if defined(__SANITIZE_ADDRESS__)
#define ARENA_CHECKED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ARENA_CHECKED 1
#endif
#endif

/* Starts as {0}. */
struct arena {
    uint8_t *next;
    size_t left; /* a multiple of ARENA_ALIGN */
    struct arena_block *blocks;
    struct meter *meter; /* counts the blocks, or is NULL */
};

#define ARENA_ALIGN 16

/* The slow half of arena_alloc. */
void *arena_grow(struct arena *arena, size_t size);

/* Uninitialized, and followed by READ_SLACK bytes that may be read but not written. NULL only when memory
 * runs out, also for a size of 0. */
static inline void *arena_alloc(struct arena *arena, size_t size)
{
#ifndef ARENA_CHECKED /* AddressSanitizer sees overruns only if each allocation is its own */
    if (LIKELY(size < arena->left)) {
        size_t taken = (size + ARENA_ALIGN - 1) & ~(size_t)(ARENA_ALIGN - 1);
        void *memory = arena->next;
        arena->next += taken;
        arena->left -= taken;
        return memory;
    }
#endif
    return arena_grow(arena, size);
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size);

/* A copy with a NUL after it. */
void *arena_copy(struct arena *arena, const void *bytes, size_t size);

/* Ends the newest allocation, which must be `memory`. */
void arena_undo(struct arena *arena, const void *memory);

/* Ends every allocation but keeps the memory, so a loop that resets soon stops allocating. */
void arena_reset(struct arena *arena);

/* Leaves the arena empty and usable, with its meter. */
void arena_free(struct arena *arena);

/* The bytes of its blocks, used or not. */
size_t arena_footprint(const struct arena *arena);

#endif
