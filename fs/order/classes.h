/* A dataset's items sorted by a key of their records, such as a length or a label. */
#ifndef FEEDFS_FS_ORDER_CLASSES_H
#define FEEDFS_FS_ORDER_CLASSES_H

#include "fs/order/types.h"

struct class
{
    uint64_t first, count; /* among the members */
    uint64_t key;
};

struct classes {
    const struct class *all; /* by rising key */
    size_t count;
    const uint32_t *members; /* the numbers of each class's items, rising */
};

typedef uint64_t class_key_function(const void *context, struct kept_record record);

/* Sets the groundwork's `classes`. A refusal blames the spec's `line`. */
feedfs_status classes_prepare(struct preparation *work, class_key_function *key_of, const void *context,
                              int line);

/* Writes the items at `count` places of the class, from `first` on. With a key they are shuffled by that. */
void class_members(const struct classes *classes, const struct class *class, const uint64_t *key,
                   uint64_t first, size_t count, uint64_t *items);

/* The same, in the order in which the seed breaks ties. */
static inline void class_tied_members(const struct order *order, const struct class *class, uint64_t first,
                                      size_t count, uint64_t *items)
{
    uint64_t key = random_derive(epoch_key(order, 0, PURPOSE_TIES), class->key);
    class_members(order->dataset->groundwork->classes, class, &key, first, count, items);
}

/* The record of its first item. */
struct kept_record class_example(const struct dataset *dataset, const struct class *class);

#endif
