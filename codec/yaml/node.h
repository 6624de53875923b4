/* A YAML or JSON document as a tree whose nodes know their lines. Aliases and merge keys are resolved, keys
 * are distinct, and a scalar stays text until its place says what it means. */
#ifndef FEEDFS_CODEC_YAML_NODE_H
#define FEEDFS_CODEC_YAML_NODE_H

#include "codec/base/arena.h"
#include "codec/base/error.h"

enum node_kind { NODE_SCALAR, NODE_LIST, NODE_MAP };
enum node_style { NODE_BARE, NODE_QUOTED, NODE_BINARY };

struct node_item {
    const struct node *key; /* a scalar; NULL in a list */
    const struct node *value;
};

struct node {
    enum node_kind kind;
    enum node_style style;
    int line;
    int height;        /* levels below it */
    uint64_t weight;   /* nodes in it, with aliases expanded */
    struct slice text; /* followed by a NUL; empty unless it is a scalar */
    const struct node_item *items;
    size_t count;
};

/* The tree lives in `arena`. An empty document is a null. */
feedfs_status node_parse(const struct node **root, struct slice bytes, const char *origin,
                         struct arena *arena, feedfs_error *err);

static inline const char *node_string(const struct node *node)
{
    return (const char *)node->text.data;
}

static inline bool node_is(const struct node *node, const char *word)
{
    return node->kind == NODE_SCALAR && slice_equal(node->text, slice_of(word));
}

bool node_is_null(const struct node *node);

/* NULL if `map` is no map or lacks the key. */
const struct node *node_find(const struct node *map, const char *key);

/* Where a list is expected, anything else stands for a list of one. */
static inline size_t node_length(const struct node *node)
{
    return node->kind == NODE_LIST ? node->count : 1;
}

static inline const struct node *node_at(const struct node *node, size_t index)
{
    return node->kind == NODE_LIST ? node->items[index].value : node;
}

#endif
