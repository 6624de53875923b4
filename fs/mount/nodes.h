/* The numbers by which the kernel knows places. A file's number spells out its folder, kind and step, so only
 * folders take memory, and each is freed when the kernel has forgotten it and its files. Thread-safe. */
#ifndef FEEDFS_FS_MOUNT_NODES_H
#define FEEDFS_FS_MOUNT_NODES_H

#include "fs/mount/tree.h"

#define ROOT_NODE 1

struct nodes;

/* NULL without memory. */
struct nodes *nodes_new(void);
void nodes_free(struct nodes *nodes);

/* Counts one lookup of `place`, found as `name` in `parent`, and returns its number: 0 without memory. */
uint64_t nodes_remember(struct nodes *nodes, uint64_t parent, const char *name, struct place place);

/* Likewise for a file in the same folder as `near`. */
static inline uint64_t nodes_remember_file(struct nodes *nodes, uint64_t near, struct place place)
{
    return nodes_remember(nodes, near, "", place);
}

void nodes_forget(struct nodes *nodes, uint64_t node, uint64_t lookups);

/* The node must not have been forgotten. */
struct place nodes_place(struct nodes *nodes, uint64_t node);

/* Not counting the root. */
size_t nodes_folder_count(struct nodes *nodes);

#endif
