#include "codec/yaml/place.h"

#include "codec/base/text.h"
#include "codec/yaml/node.h"

static int item_line(const struct node_item *item)
{
    return item->key ? item->key->line : item->value->line;
}

static void add_key(struct text *path, const struct node *key)
{
    if (key->text.size > 0 && strcspn(node_string(key), ".[]\": ") == key->text.size) {
        text_printf(path, "%s%s", path->size ? "." : "", node_string(key));
        return;
    }
    text_add(path, "[");
    text_json_string(path, key->text);
    text_add(path, "]");
}

/* Goes down through the last item that starts at or before the line. */
static void write_path(struct text *path, const struct node *node, int line)
{
    while (node->count > 0 && item_line(&node->items[0]) <= line) {
        size_t index = node->count - 1;
        while (item_line(&node->items[index]) > line)
            index--;
        if (node->kind == NODE_MAP)
            add_key(path, node->items[index].key);
        else
            text_printf(path, "[%zu]", index);
        node = node->items[index].value;
    }
}

void place_blame(const char *origin, const struct node *dict_root, int line, feedfs_error *err)
{
    if (!dict_root) {
        error_prefix(err, "%s:%d", origin, line);
        return;
    }
    struct text path = {0};
    write_path(&path, dict_root, line);
    error_prefix(err, "spec%s%s", path.size ? ": " : "", text_string(&path));
    text_free(&path);
}
