#include "codec/spec/spec.h"

#include <inttypes.h>
#include <stdlib.h>

#include "codec/base/address.h"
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
    parser.fetcher = overrides ? overrides->fetcher : NULL;
    parser.origin = arena_copy(&spec->memory, origin, strlen(origin));
    feedfs_status status = parser.origin ? read_spec(&parser, text, overrides, spec) : error_nomem(err);
    string_map_free(&parser.vocabularies);
    string_map_free(&parser.tokenizers);
    spec->cleanups = parser.cleanups;
    if (status != FEEDFS_OK) {
        address_hide_secrets(err);
        spec_free(spec);
        return status;
    }
    *out = spec;
    return FEEDFS_OK;
}

/* A spec that cannot be read is a wrong spec, unless that is the fault of a limit or of a store. */
static feedfs_status read_text(struct text *text, const char *path, const struct fetcher *fetcher,
                               feedfs_error *err)
{
    feedfs_error cause;
    feedfs_status status = fetcher_read(fetcher, path, MAX_SPEC_BYTES, text, &cause);
    if (status == FEEDFS_ERR_IO &&
        (path_is_address(path) ? cause.sys_errno == ENOENT : !errno_is_limit(cause.sys_errno)))
        status = cause.status = FEEDFS_ERR_SPEC;
    if (status != FEEDFS_OK && err)
        *err = cause;
    return status;
}

feedfs_status spec_load(struct spec **out, const char *path, const struct spec_overrides *overrides,
                        feedfs_error *err)
{
    struct text text = {0}, origin = {0}, folder = {0};
    text_append(&origin, path, address_bare_size(path));
    const char *slash = memrchr(path, '/', origin.size);
    /* A pipe, as from <(...), has no folder to keep vocabularies in. */
    bool beside = slash && strncmp(path, "/dev/fd/", 8) != 0 && strcmp(path, "/dev/stdin") != 0;
    text_append(&folder, beside ? path : ".", beside ? (size_t)(slash - path) + 1 : 1);
    *out = NULL;
    feedfs_status status = origin.failed || folder.failed
                               ? error_nomem(err)
                               : read_text(&text, path, overrides ? overrides->fetcher : NULL, err);
    if (status == FEEDFS_OK)
        status = spec_parse(out, text_slice(&text), text_string(&origin), folder.data, overrides, err);
    text_free(&folder);
    text_free(&origin);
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
