#include "codec/arena.h"

#include <stdlib.h>

#include "codec/bounds.h"

#define SMALLEST_BLOCK (16 << 10)

struct arena_block {
    struct arena_block *older;
    size_t size;
    _Alignas(ARENA_ALIGN) uint8_t bytes[];
};

static bool add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = malloc(sizeof *block + size + READ_SLACK);
    if (!block)
        return false;
    block->older = arena->blocks;
    block->size = size;
    *arena = (struct arena){.next = block->bytes, .left = size, .blocks = block};
    return true;
}

void *arena_grow(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 4)
        return NULL;
#ifdef ARENA_CHECKED
    return add_block(arena, size) ? arena->next : NULL;
#else
    size_t taken = round_up(size, ARENA_ALIGN);
    if (!add_block(arena, taken + max_u64(SMALLEST_BLOCK, round_up(arena_footprint(arena) / 4, ARENA_ALIGN))))
        return NULL;
    arena->next += taken;
    arena->left -= taken;
    return arena->blocks->bytes;
#endif
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size)
{
    size_t bytes = saturating_product(count, size);
    void *memory = arena_alloc(arena, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

void arena_reset(struct arena *arena)
{
#ifdef ARENA_CHECKED
    arena_free(arena);
#else
    if (!arena->blocks)
        return;
    if (LIKELY(!arena->blocks->older)) {
        arena->next = arena->blocks->bytes;
        arena->left = arena->blocks->size;
        return;
    }
    size_t size = arena_footprint(arena);
    arena_free(arena);
    add_block(arena, size); /* if this fails, so does the next allocation */
#endif
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *arena = (struct arena){0};
}

size_t arena_footprint(const struct arena *arena)
{
    size_t size = 0;
    for (const struct arena_block *block = arena->blocks; block; block = block->older)
        size += block->size;
    return size;
}
