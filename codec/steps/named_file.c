#include "codec/steps/named_file.h"

#include <stdlib.h>

static void write_path(struct text *path, const char *folder, const char *name)
{
    if (name[0] == '/' || path_has_scheme(name)) {
        text_add(path, name);
    } else if (path_is_address(folder)) {
        address_join(path, folder, name);
    } else {
        char *real = realpath(folder, NULL);
        text_printf(path, "%s/%s", real ? real : folder, name);
        free(real);
    }
}

feedfs_status named_file_find(struct named_file *out, struct parser *parser, const struct node *name)
{
    feedfs_error cause;
    if (path_has_scheme(node_string(name)) && address_check(node_string(name), &cause) != FEEDFS_OK)
        return parser_fail(parser, name->line, "%s", cause.message);
    struct text path = {0};
    write_path(&path, parser->folder ? parser->folder : ".", node_string(name));
    *out = (struct named_file){.fetcher = parser->fetcher};
    if (!path.failed) {
        out->whole = arena_copy(parser->memory, path.data, path.size);
        out->path = arena_copy(parser->memory, path.data, address_bare_size(path.data));
    }
    text_free(&path);
    return out->whole && out->path ? FEEDFS_OK : error_nomem(parser->err);
}

feedfs_status named_file_fail(const struct named_file *file, struct parser *parser, int line,
                              const feedfs_error *cause, const char *if_missing)
{
    if (cause->status == FEEDFS_ERR_NOMEM)
        return error_nomem(parser->err);
    bool is_missing = cause->sys_errno == ENOENT;
    /* A store that fails says nothing against the spec. */
    bool is_stores = path_is_address(file->path) && !is_missing;
    feedfs_status status = is_stores ? cause->status : FEEDFS_ERR_SPEC;
    error_format(parser->err, status, 0, "%s%s%s", cause->message, is_missing ? "; " : "",
                 is_missing ? if_missing : "");
    parser_blame(parser, line);
    return status;
}
