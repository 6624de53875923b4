#include "codec/base/arena.h"

#include "codec/base/bounds.h"

#define SMALLEST_BLOCK (16 << 10)
#define MOST_METERED_SPARE (256 << 10) /* kept small, since a meter counts spare room as used */

struct arena_block {
    struct arena_block *older;
    size_t size;
    _Alignas(ARENA_ALIGN) uint8_t bytes[];
};

static size_t block_bytes(size_t size)
{
    return sizeof(struct arena_block) + size + READ_SLACK;
}

static bool add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = meter_malloc(arena->meter, block_bytes(size));
    if (!block)
        return false;
    block->older = arena->blocks;
    block->size = size;
    *arena = (struct arena){.next = block->bytes, .left = size, .blocks = block, .meter = arena->meter};
    return true;
}

static void drop_block(struct arena *arena)
{
    struct arena_block *block = arena->blocks;
    *arena = (struct arena){.blocks = block->older, .meter = arena->meter};
    meter_free(arena->meter, block, block_bytes(block->size));
}

void *arena_grow(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 4)
        return NULL;
#ifdef ARENA_CHECKED
    return add_block(arena, size) ? arena->next : NULL;
#else
    size_t taken = round_up(size, ARENA_ALIGN);
    size_t spare = max_u64(SMALLEST_BLOCK, round_up(arena_footprint(arena) / 4, ARENA_ALIGN));
    if (!add_block(arena, taken + (arena->meter ? min_u64(spare, MOST_METERED_SPARE) : spare)))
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

void arena_undo(struct arena *arena, const void *memory)
{
    if (memory == arena->blocks->bytes) {
        drop_block(arena);
        return;
    }
    size_t taken = arena->next - (const uint8_t *)memory;
    arena->next -= taken;
    arena->left += taken;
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
    while (arena->blocks)
        drop_block(arena);
}

size_t arena_footprint(const struct arena *arena)
{
    size_t size = 0;
    for (const struct arena_block *block = arena->blocks; block; block = block->older)
        size += block->size;
    return size;
}
