#include "codec/spec/spec.h"

#include <inttypes.h>
#include <stdlib.h>

#include "codec/base/text_file.h"
#include "codec/spec/parts.h"
#include "codec/yaml/scalar.h"

#define SPEC_VERSION 1

/* The version is checked before any other key, since a later version may have keys that this one lacks. */
static feedfs_status check_version(struct parser *parser, const struct node *root)
{
    const struct node *node = node_find(root, "version");
    uint64_t version;
    if (!node || (scalar_read_count(node->text, &version) && version == SPEC_VERSION))
        return FEEDFS_OK;
    return parser_fail(parser, node->line,
                       "this feedfs reads specs of version %d, not '%.20s'; write 'version: %d' or upgrade",
                       SPEC_VERSION, node_string(node), SPEC_VERSION);
}

/* Top-level keys that start with "x-" are a place for anchors. */
static feedfs_status drop_extensions(struct parser *parser, struct node *root)
{
    struct node_item *items;
    size_t count = 0;
    TRY(parser_allocate(parser, root->count, sizeof *items, (void *)&items));
    for (size_t i = 0; i < root->count; i++) {
        if (strncmp(node_string(root->items[i].key), "x-", 2) != 0)
            items[count++] = root->items[i];
    }
    root->items = items;
    root->count = count;
    return FEEDFS_OK;
}

static feedfs_status read_spec(struct parser *parser, struct slice text,
                               const struct spec_overrides *overrides, struct spec *spec)
{
    const struct node *document;
    TRY(node_parse(&document, text, parser->origin, parser->memory, parser->err));
    if (document->kind != NODE_MAP)
        return parser_fail(parser, document->line, "%s; `feedfs infer SOURCE` prints one to start from",
                           node_is_null(document) ? "the spec is empty"
                                                  : "a spec is a map of keys and values");
    parser->dict_root = node_find(document, PLACE_BY_PATH_KEY) ? document : NULL;
    struct node root = *document;
    TRY(check_version(parser, &root));
    TRY(drop_extensions(parser, &root));
    return spec_read_views(parser, &root, overrides, spec);
}

feedfs_status spec_parse(struct spec **out, struct slice text, const char *origin, const char *folder,
                         const struct spec_overrides *overrides, feedfs_error *err)
{
    *out = NULL;
    if (text.size > MAX_SPEC_BYTES)
        return error_set(err, FEEDFS_ERR_SPEC, "%s is larger than the limit of %" PRIu64 " MiB", origin,
                         MAX_SPEC_BYTES >> 20);
    if (overrides && overrides->batch_size > MAX_BATCH_SIZE)
        return error_set(err, FEEDFS_ERR_USAGE, "the batch size must be from 1 to %" PRIu64, MAX_BATCH_SIZE);
    struct spec *spec = calloc(1, sizeof *spec);
    if (!spec)
        return error_nomem(err);
    struct parser parser = {
        .folder = folder, .warnings = &spec->warnings, .memory = &spec->memory, .err = err};
    parser.without_vocabularies = overrides && overrides->without_vocabularies;
    parser.origin = arena_copy(&spec->memory, origin, strlen(origin));
    feedfs_status status = parser.origin ? read_spec(&parser, text, overrides, spec) : error_nomem(err);
    string_map_free(&parser.vocabularies);
    string_map_free(&parser.tokenizers);
    spec->cleanups = parser.cleanups;
    if (status == FEEDFS_OK)
        *out = spec;
    else
        spec_free(spec);
    return status;
}

feedfs_status spec_load(struct spec **out, const char *path, const struct spec_overrides *overrides,
                        feedfs_error *err)
{
    struct text text = {0}, folder = {0};
    const char *slash = strrchr(path, '/');
    /* A pipe, as from <(...), has no folder to keep vocabularies in. */
    bool beside = slash && strncmp(path, "/dev/fd/", 8) != 0 && strcmp(path, "/dev/stdin") != 0;
    text_append(&folder, beside ? path : ".", beside ? (size_t)(slash - path) + 1 : 1);
    *out = NULL;
    feedfs_status status =
        folder.failed ? error_nomem(err) : text_file_read(&text, path, MAX_SPEC_BYTES, err);
    if (status == FEEDFS_OK)
        status = spec_parse(out, text_slice(&text), path, folder.data, overrides, err);
    if (status == FEEDFS_ERR_IO && !(err && errno_is_limit(err->sys_errno))) {
        status = FEEDFS_ERR_SPEC;
        if (err)
            err->status = status;
    }
    text_free(&folder);
    text_free(&text);
    return status;
}

void spec_free(struct spec *spec)
{
    if (!spec)
        return;
    for (const struct spec_cleanup *cleanup = spec->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->object);
    arena_free(&spec->memory);
    free(spec);
}

void spec_print(const struct spec *spec, struct text *out)
{
    bool mixes = false;
    for (size_t i = 0; i < spec->view_count; i++)
        mixes |= spec->views[i].mix.count > 0;
    text_printf(out, "version: %d\n", SPEC_VERSION);
    if (mixes)
        text_printf(out, "seed: %" PRIu64 "\n", spec->views->top_seed);
    text_add(out, "views:\n");
    for (size_t i = 0; i < spec->view_count; i++)
        spec_print_view(&spec->views[i], out);
}
