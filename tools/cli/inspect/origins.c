#include <jansson.h>

#include "fs/mount/point.h"
#include "fs/mount/tree.h"
#include "tools/cli/inspect/draws.h"
#include "tools/cli/inspect/forms.h"

static feedfs_status load(const char *batch_path, json_t **list, feedfs_error *err)
{
    char path[PATH_MAX + sizeof ORIGINS_SUFFIX];
    TRY(path_resolve(batch_path, path, err));
    char *suffix = strrchr(path, '.');
    FILE *file = NULL;
    errno = ENOENT;
    if (suffix && strcmp(suffix, BATCH_SUFFIX) == 0) {
        memcpy(suffix, ORIGINS_SUFFIX, sizeof ORIGINS_SUFFIX);
        file = fopen(path, "re");
    }
    if (!file && errno == ENOENT)
        return error_set(err, FEEDFS_ERR_IO,
                         "%s is not on a mount, and only a mount knows where rows came from", batch_path);
    if (!file)
        return point_explain(path, errno, err);
    *list = json_loadf(file, 0, NULL);
    fclose(file);
    if (json_is_array(*list))
        return FEEDFS_OK;
    json_decref(*list);
    return error_set(err, FEEDFS_ERR_DATA, "%s is not a list of origins", path);
}

static long long number_of(const json_t *origin, const char *key)
{
    return json_integer_value(json_object_get(origin, key));
}

/* Only a mixture's origins have a view, and only unrolled ones a step. */
struct columns {
    bool view, step;
};

static void describe_origin(json_t *origin, bool as_json, struct columns columns, struct text *out)
{
    const char *shard = json_string_value(json_object_get(origin, "shard"));
    const char *view = json_string_value(json_object_get(origin, "view"));
    void (*add_text)(struct text *, struct slice) = as_json ? text_json_string : text_printable;
    text_printf(out, as_json ? "{\"row\": %lld, \"record\": %lld, \"shard\": " : "%lld\t%lld\t",
                number_of(origin, "row"), number_of(origin, "record"));
    add_text(out, slice_of(shard ? shard : ""));
    text_printf(out, as_json ? ", \"shard_record\": %lld, \"offset\": %lld" : "\t%lld\t%lld",
                number_of(origin, "shard_record"), number_of(origin, "offset"));
    if (columns.view) {
        text_add(out, as_json ? ", \"view\": " : "\t");
        add_text(out, slice_of(view ? view : ""));
    }
    if (json_object_get(origin, "step"))
        text_printf(out, as_json ? ", \"step\": %lld" : "\t%lld", number_of(origin, "step"));
    else if (columns.step && !as_json)
        text_add(out, "\t-");
    if (as_json)
        draws_add_json(origin, out);
    text_add(out, as_json ? "}\n" : "\n");
}

feedfs_status origins_describe(const char *batch_path, struct shown_span rows, bool as_json, struct text *out,
                               feedfs_error *err)
{
    json_t *list = NULL;
    TRY(load(batch_path, &list, err));
    struct text cells = {0}, draws = {0};
    struct columns columns = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        columns.view |= json_object_get(json_array_get(list, i), "view") != NULL;
        columns.step |= json_object_get(json_array_get(list, i), "step") != NULL;
    }
    text_printf(&cells, "row\trecord\tshard\tshard record\tbyte offset%s%s\n", columns.view ? "\tview" : "",
                columns.step ? "\tstep" : "");
    text_add(&draws, "row\ttensor\tstep\tdrew\n");
    size_t heading_size = draws.size;
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *origin = json_array_get(list, i);
        uint64_t row = (uint64_t)number_of(origin, "row");
        if (row < rows.begin || row >= rows.end)
            continue;
        describe_origin(origin, as_json, columns, as_json ? out : &cells);
        if (!as_json)
            draws_add_cells(origin, &draws);
    }
    static const char *const alignments[2][2] = {{"rrlrr", "rrlrrr"}, {"rrlrrl", "rrlrrlr"}};
    if (!as_json)
        table_lay_out(&cells, alignments[columns.view][columns.step], out);
    if (draws.size > heading_size || draws.failed) {
        text_add(out, "\n");
        table_lay_out(&draws, "rlll", out);
    }
    text_free(&draws);
    text_free(&cells);
    json_decref(list);
    return FEEDFS_OK;
}
