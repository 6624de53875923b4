#include "fs/mount/nodes.h"

#include <search.h>
#include <stdio.h>

#include "codec/base/vector.h"

/* From the top bit down, a node holds a step, a kind and a folder's number. The kind is 0 for the folder
 * itself. */
#define FOLDER_BITS 22
#define KIND_BITS 4
#define STEP_BITS (64 - FOLDER_BITS - KIND_BITS)
#define LOW_BITS(value, bits) ((value) & ((UINT64_C(1) << (bits)) - 1))

_Static_assert(PLACE_KIND_COUNT <= 1 << KIND_BITS, "a node holds its kind");

/* Folders are found by path, not by place: the kernel allows a folder only one name, and a view can have
 * several. */
struct folder {
    struct place place;
    uint64_t lookups; /* its own and its files' */
    uint32_t number;
    char path[];
};

struct number_use {
    struct folder *folder;
    uint32_t next_free;
};

struct nodes {
    pthread_mutex_t lock;
    void *by_path;
    VECTOR(struct number_use) by_number;
    uint32_t first_free, count; /* number 0 is never used, and ends the free list */
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct folder *)a)->path, ((const struct folder *)b)->path);
}

static void free_number(struct nodes *nodes, uint32_t number)
{
    nodes->by_number.items[number] = (struct number_use){.next_free = nodes->first_free};
    nodes->first_free = number;
}

static bool reserve_number(struct nodes *nodes)
{
    if (nodes->first_free)
        return true;
    size_t number = max_u64(nodes->by_number.count, 1);
    if (number >> FOLDER_BITS || !vector_reserve(&nodes->by_number, 2))
        return false;
    nodes->by_number.count = number + 1;
    free_number(nodes, (uint32_t)number);
    return true;
}

static struct folder *find_or_add_folder(struct nodes *nodes, const char *parent, const char *name,
                                         struct place place)
{
    size_t path_size = strlen(parent) + strlen(name) + 2;
    struct folder *folder = reserve_number(nodes) ? malloc(sizeof *folder + path_size) : NULL;
    if (!folder)
        return NULL;
    *folder = (struct folder){.place = place, .number = nodes->first_free};
    snprintf(folder->path, path_size, "%s/%s", parent, name);
    struct folder **found = tsearch(folder, &nodes->by_path, compare_paths);
    if (!found || *found != folder) {
        free(folder);
        return found ? *found : NULL;
    }
    nodes->first_free = nodes->by_number.items[folder->number].next_free;
    nodes->by_number.items[folder->number].folder = folder;
    nodes->count++;
    return folder;
}

struct nodes *nodes_new(void)
{
    struct nodes *nodes = malloc(sizeof *nodes);
    if (!nodes)
        return NULL;
    *nodes = (struct nodes){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (find_or_add_folder(nodes, "", "", (struct place){.kind = PLACE_ROOT}))
        return nodes;
    nodes_free(nodes);
    return NULL;
}

void nodes_free(struct nodes *nodes)
{
    if (!nodes)
        return;
    tdestroy(nodes->by_path, free);
    vector_free(&nodes->by_number);
    free(nodes);
}

static struct folder *folder_of(struct nodes *nodes, uint64_t node)
{
    return nodes->by_number.items[LOW_BITS(node, FOLDER_BITS)].folder;
}

uint64_t nodes_remember(struct nodes *nodes, uint64_t parent, const char *name, struct place place)
{
    if (place.step >> STEP_BITS)
        return 0;
    uint64_t node = 0;
    pthread_mutex_lock(&nodes->lock);
    struct folder *folder = folder_of(nodes, parent);
    if (place_is_folder(place))
        folder = find_or_add_folder(nodes, folder->path, name, place);
    else
        node = (place.step << KIND_BITS | place.kind) << FOLDER_BITS;
    if (folder) {
        folder->lookups++;
        node |= folder->number;
    }
    pthread_mutex_unlock(&nodes->lock);
    return node;
}

void nodes_forget(struct nodes *nodes, uint64_t node, uint64_t lookups)
{
    pthread_mutex_lock(&nodes->lock);
    struct folder *folder = folder_of(nodes, node);
    if (folder->number != ROOT_NODE && (folder->lookups -= lookups) == 0) {
        tdelete(folder, &nodes->by_path, compare_paths);
        free_number(nodes, folder->number);
        nodes->count--;
        free(folder);
    }
    pthread_mutex_unlock(&nodes->lock);
}

struct place nodes_place(struct nodes *nodes, uint64_t node)
{
    pthread_mutex_lock(&nodes->lock);
    struct place place = folder_of(nodes, node)->place;
    pthread_mutex_unlock(&nodes->lock);
    uint64_t file = node >> FOLDER_BITS;
    if (file) {
        place.kind = (enum place_kind)LOW_BITS(file, KIND_BITS);
        place.step = file >> KIND_BITS;
    }
    return place;
}

size_t nodes_folder_count(struct nodes *nodes)
{
    pthread_mutex_lock(&nodes->lock);
    size_t count = nodes->count - 1;
    pthread_mutex_unlock(&nodes->lock);
    return count;
}
