/* feedfs vocab: a feature's values, as a file for `lookup`. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "codec/base/text_file.h"
#include "fs/infer/infer.h"
#include "fs/source/side_files.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"

#define PRINT_BYTES 65536

/* *spec stays NULL if there is no spec file and no view to look for. */
static feedfs_status find_spec(const struct invocation *call, const struct cli_source *source,
                               struct spec **spec, feedfs_error *err)
{
    struct fetcher fetcher = source_fetcher(source->source);
    struct spec_overrides overrides = {.without_vocabularies = true, .fetcher = &fetcher};
    if (call->engine.spec_path)
        return spec_load(spec, call->engine.spec_path, &overrides, err);
    struct text path = {0};
    bool exists = source_find_spec(source->source, call->engine.source, &path);
    feedfs_status status = path.failed ? error_nomem(err) : FEEDFS_OK;
    if (status == FEEDFS_OK && exists)
        status = spec_load(spec, path.data, &overrides, err);
    text_free(&path);
    if (status != FEEDFS_OK || exists || !cli_given(call, "view"))
        return status;
    struct text yaml = {0};
    status = infer_spec(source->source, &source->options, &yaml, err);
    if (status == FEEDFS_OK)
        status = spec_parse(spec, text_slice(&yaml), "the inferred spec", ".", &overrides, err);
    text_free(&yaml);
    return status;
}

static feedfs_status find_view(const struct spec *spec, const char *name, const struct spec_view **view,
                               feedfs_error *err)
{
    *view = spec && !name && spec->view_count == 1 ? spec->views : NULL;
    if (!spec || !name)
        return FEEDFS_OK;
    struct text names = {0};
    for (size_t i = 0; i < spec->view_count; i++) {
        if (strcmp(spec->views[i].name, name) == 0)
            *view = &spec->views[i];
        text_printf(&names, "%s%s", i ? ", " : "", spec->views[i].name);
    }
    feedfs_status status = *view ? FEEDFS_OK
                                 : error_set(err, FEEDFS_ERR_USAGE, "there is no view '%s'; the spec has %s",
                                             name, text_string(&names));
    text_free(&names);
    return status;
}

static feedfs_status count_values(const struct invocation *call, struct string_map *counts, feedfs_error *err)
{
    struct cli_source source;
    struct spec *spec = NULL;
    const struct spec_view *view = NULL;
    feedfs_status status = cli_source_open(&source, call, err);
    if (status == FEEDFS_OK)
        status = find_spec(call, &source, &spec, err);
    cli_source_close(&source);
    if (status == FEEDFS_OK)
        status = find_view(spec, cli_value(call, "view"), &view, err);
    if (status == FEEDFS_OK)
        status = count_feature_values(counts, slice_of(cli_value(call, "feature")), view, &call->engine, err);
    spec_free(spec);
    return status;
}

static int compare_entries(const void *a, const void *b)
{
    const struct string_entry *left = a, *right = b;
    uint64_t left_count = load_u64(left->value), right_count = load_u64(right->value);
    if (left_count != right_count)
        return left_count < right_count ? 1 : -1;
    return slice_compare(left->key, right->key);
}

static bool fits_a_line(struct slice value)
{
    return value.size > 0 && !memchr(value.data, '\n', value.size) && !memchr(value.data, '\r', value.size);
}

static feedfs_status print_entries(struct string_entry *entries, size_t count, uint64_t top, struct text *out,
                                   feedfs_error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (fits_a_line(entries[i].key))
            entries[kept++] = entries[i];
    }
    if (kept == 0)
        return error_set(err, FEEDFS_ERR_DATA, "the feature has no value that a vocabulary can hold");
    if (kept < count)
        cli_say("left out values that are empty or hold a line break (%zu); `lookup` takes them as unknown",
                count - kept);
    qsort(entries, kept, sizeof *entries, compare_entries);

    bool for_terminal = isatty(STDOUT_FILENO);
    /* `lookup` drops a byte order mark from the start of the file. If the first value starts with one, add
     * another. */
    text_add(out, text_file_has_mark(entries[0].key) ? "\xef\xbb\xbf" : "");
    for (size_t i = 0; i < kept && i < top; i++) {
        if (for_terminal)
            text_printable(out, entries[i].key);
        else
            text_append(out, entries[i].key.data, entries[i].key.size);
        text_add(out, "\n");
        if (out->size >= PRINT_BYTES)
            TRY(cli_print(out, err));
    }
    return cli_print(out, err);
}

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    uint64_t top = UINT64_MAX;
    TRY(cli_number(call, "top", 1, UINT64_MAX, &top, err));
    if (!cli_given(call, "feature"))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "vocab needs --feature NAME; `feedfs infer SOURCE` shows the names");
    struct string_map counts = {0};
    struct text out = {0};
    feedfs_status status = count_values(call, &counts, err);
    if (status == FEEDFS_OK)
        status = print_entries(counts.entries, counts.count, top, &out, err);
    text_free(&out);
    string_map_free(&counts);
    return status;
}

const struct command command_vocab = {
    .name = "vocab",
    .usage = "SOURCE",
    .summary = "print a feature's values as a vocabulary for `lookup`",
    .details = "One value a line, the most frequent first, and equals in bytewise order.",
    .example = "feedfs vocab data/ --feature company --view train --top 1000 > company.txt",
    .options =
        (const struct cli_option[]){
            {"feature", "F", "the feature or feature list, of strings or integers (required)", 0},
            {"view", "V", "count this view's records (default: the spec's only view, or every shard)", 0},
            {"top", "N", "keep the N most frequent values", 0},
            {0},
        },
    .reads_source = true,
    .run = run,
};
