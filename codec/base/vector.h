/* Typed arrays that grow. */
#ifndef FEEDFS_CODEC_BASE_VECTOR_H
#define FEEDFS_CODEC_BASE_VECTOR_H

#include <stdlib.h>

#include "codec/base/base.h"

/* Starts as {0}. Growing moves the items. A shortage of memory leaves them as they were and sets `failed`,
 * which stays set, so check either each call or the flag once. To pass a vector around, typedef it. */
#define VECTOR(type)                                                                                         \
    struct {                                                                                                 \
        __typeof__(type) *items;                                                                             \
        size_t count, capacity;                                                                              \
        bool failed;                                                                                         \
    }

/* Makes room for `more` items past `count`. Returns whether there is room. */
#define vector_reserve(vector, more)                                                                         \
    ({                                                                                                       \
        __auto_type grown_ = (vector);                                                                       \
        size_t more_ = (more);                                                                               \
        if (more_ > grown_->capacity - grown_->count)                                                        \
            grown_->items = vector_grow(grown_->items, sizeof *grown_->items, grown_->count, more_,          \
                                        &grown_->capacity, &grown_->failed);                                 \
        more_ <= grown_->capacity - grown_->count;                                                           \
    })

/* Appends one item, which may be a compound literal. Returns whether it did. */
#define vector_push(vector, ...)                                                                             \
    ({                                                                                                       \
        __auto_type pushed_ = (vector);                                                                      \
        __typeof__(*pushed_->items) item_ = (__VA_ARGS__);                                                   \
        bool fits_ = vector_reserve(pushed_, 1);                                                             \
        if (fits_)                                                                                           \
            pushed_->items[pushed_->count++] = item_;                                                        \
        fits_;                                                                                               \
    })

/* Leaves the vector as {0}. */
#define vector_free(vector)                                                                                  \
    do {                                                                                                     \
        __auto_type freed_ = (vector);                                                                       \
        free(freed_->items);                                                                                 \
        *freed_ = (__typeof__(*freed_)){0};                                                                  \
    } while (0)

/* For vector_reserve alone. Returns the items, moved or not. */
static inline void *vector_grow(void *items, size_t item_size, size_t count, size_t more, size_t *capacity,
                                bool *failed)
{
    size_t needed = count + more, wanted = max_u64(needed, max_u64(2 * *capacity, 4));
    void *moved = needed >= count ? reallocarray(items, wanted, item_size) : NULL;
    if (!moved) {
        *failed = true;
        return items;
    }
    *capacity = wanted;
    return moved;
}

#endif
