/* feedfs cache list */
#include <inttypes.h>
#include <time.h>

#include "tools/cli/cache.h"
#include "tools/cli/terminal/output.h"

static const char *const kind_names[] = {
    [STORE_INDEX] = "index",  [STORE_INFLATED] = "inflated", [STORE_JPEG] = "jpeg",
    [STORE_TABLE] = "tables", [STORE_SAMPLES] = "samples",   [STORE_COPY] = "copy"};

/* One line: an item, or the files of one kind that were made from the shards of one folder. */
struct line {
    struct cache_item sum;
    struct slice source;
    uint64_t files;
};

static struct line gather_line(const struct cache_item *items, size_t count, bool all)
{
    struct line line = {items[0], slice_of(items[0].source), 1};
    if (all || line.sum.kind == STORE_SAMPLES)
        return line;
    line.source = source_folder_of(items);
    line.sum.path = NULL;
    for (; line.files < count; line.files++) {
        const struct cache_item *item = &items[line.files];
        if (item->kind != line.sum.kind || !slice_equal(source_folder_of(item), line.source))
            break;
        line.sum.bytes += item->bytes;
        line.sum.in_use |= item->in_use;
        line.sum.modified = item->modified > line.sum.modified ? item->modified : line.sum.modified;
    }
    return line;
}

static void add_json(struct text *out, const struct line *line)
{
    const struct cache_item *sum = &line->sum;
    text_printf(out, "{\"kind\": \"%s\", \"source\": ", kind_names[sum->kind]);
    if (line->source.size)
        text_json_string(out, line->source);
    else
        text_add(out, "null");
    text_printf(out, ", \"bytes\": %" PRIu64 ", \"modified\": %" PRId64 ", \"in_use\": %s", sum->bytes,
                (int64_t)sum->modified, sum->in_use ? "true" : "false");
    if (sum->kind == STORE_SAMPLES)
        text_printf(out, ", \"shards\": %" PRIu64 ", \"records\": %" PRIu64 ", \"samples\": %" PRIu64,
                    sum->shards, sum->records, sum->samples);
    else
        text_printf(out, ", \"files\": %" PRIu64, line->files);
    if (sum->path) {
        text_add(out, ", \"path\": ");
        text_json_string(out, slice_of(sum->path));
    }
    text_add(out, "}");
}

static void add_contents(struct text *out, const struct line *line)
{
    if (line->sum.kind != STORE_SAMPLES) {
        text_printf(out, "%" PRIu64 " %s%s", line->files, line->sum.kind == STORE_TABLE ? "file" : "shard",
                    plural(line->files));
        return;
    }
    if (line->sum.records)
        text_printf(out, "%" PRIu64 "%% of ", line->sum.samples * 100 / line->sum.records);
    text_count(out, (double)max_u64(line->sum.records, line->sum.samples));
    text_add(out, " records");
}

static void add_age(struct text *out, const struct cache_item *sum)
{
    const double day = 86400, seconds = difftime(time(NULL), sum->modified);
    if (sum->in_use)
        text_add(out, "in use");
    else if (seconds >= 2 * day)
        text_printf(out, "%.0f days", seconds / day);
    else
        text_duration(out, seconds > 0 ? seconds : 0);
}

#define COLUMNS "%-8s  %10s  %-23s  %-9s  "

static void add_row(struct text *out, const struct line *line)
{
    struct text size = {0}, contents = {0}, age = {0};
    text_bytes(&size, line->sum.bytes);
    add_contents(&contents, line);
    add_age(&age, &line->sum);
    text_printf(out, COLUMNS, kind_names[line->sum.kind], text_string(&size), text_string(&contents),
                text_string(&age));
    text_printable(out, line->source.size ? line->source : slice_of("-"));
    text_add(out, "\n");
    text_free(&size);
    text_free(&contents);
    text_free(&age);
}

static void describe_as_json(const struct cache_contents *contents, bool all, struct text *out)
{
    text_add(out, "{\"folder\": ");
    text_json_string(out, slice_of(contents->folder));
    text_printf(out, ", \"bytes\": %" PRIu64 ", \"entries\": [", contents->bytes);
    for (size_t i = 0; i < contents->list.count;) {
        struct line line = gather_line(contents->list.items + i, contents->list.count - i, all);
        text_add(out, i ? ",\n  " : "\n  ");
        add_json(out, &line);
        i += line.files;
    }
    text_add(out, contents->list.count ? "\n]}\n" : "]}\n");
}

static void describe_as_table(const struct cache_contents *contents, bool all, struct text *out)
{
    if (contents->list.count)
        text_printf(out, "%s" COLUMNS "SOURCE%s\n", cli_style(STYLE_BOLD), "KIND", "SIZE", "HOLDS", "AGE",
                    cli_style(STYLE_PLAIN));
    for (size_t i = 0; i < contents->list.count;) {
        struct line line = gather_line(contents->list.items + i, contents->list.count - i, all);
        add_row(out, &line);
        i += line.files;
    }
    if (contents->list.count)
        text_bytes(out, contents->bytes);
    text_add(out, contents->list.count ? " in " : "nothing in ");
    text_printable(out, slice_of(contents->folder));
    text_add(out, "\n");
}

feedfs_status cache_list(const struct cache_contents *contents, bool all, bool json, feedfs_error *err)
{
    struct text out = {0};
    (json ? describe_as_json : describe_as_table)(contents, all, &out);
    return cli_print_and_free(&out, err);
}
