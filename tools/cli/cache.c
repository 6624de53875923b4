/* feedfs cache list|verify|prune */
#include "tools/cli/cache.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/copies/copy_file.h"
#include "cache/entry_points.h"
#include "cache/index.h"
#include "cache/samples/inventory.h"
#include "cache/system/path.h"
#include "fs/source/lock_wait.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"
#include "tools/cli/terminal/progress.h"

struct collector {
    struct cache_contents contents;
    char only[PATH_MAX]; /* the source asked for, or "" */
    struct arena strings;
    int shortage; /* the errno, if a lack of memory or descriptors hid an item or its source */
};

static void add_item(struct collector *collector, struct cache_item item)
{
    if (collector->only[0] && !(item.source[0] && path_within(item.source, collector->only)))
        return;
    item.path = arena_copy(&collector->strings, item.path, strlen(item.path));
    item.source = arena_copy(&collector->strings, item.source, strlen(item.source));
    collector->contents.list.failed |= !item.path || !item.source;
    collector->contents.bytes += item.bytes;
    vector_push(&collector->contents.list, item);
}

static void add_file(void *context, const struct store_entry *entry)
{
    struct collector *collector = context;
    char shard[PATH_MAX];
    errno = 0;
    bool known = entry->kind != STORE_TABLE &&
                 (entry->kind == STORE_COPY ? copy_file_label : index_shard_path)(collector->contents.store,
                                                                                  entry->key, shard);
    if (!known && !collector->shortage)
        collector->shortage = errno_shortage();
    add_item(collector, (struct cache_item){.kind = entry->kind,
                                            .key = entry->key,
                                            .path = entry->path,
                                            .source = known ? shard : "",
                                            .bytes = entry->bytes,
                                            .modified = entry->modified,
                                            .in_use = entry->in_use});
}

static void add_samples(void *collector, const struct sample_folder *folder)
{
    add_item(collector, (struct cache_item){.kind = STORE_SAMPLES,
                                            .path = folder->path,
                                            .source = folder->label ? folder->label : "",
                                            .bytes = folder->bytes,
                                            .shards = folder->shards,
                                            .records = folder->records,
                                            .samples = folder->samples,
                                            .modified = folder->last_use,
                                            .in_use = folder->in_use});
}

/* The files of one folder come together, before those of the folders in it. */
static int compare_items(const void *first, const void *second)
{
    const struct cache_item *a = first, *b = second;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    int order = slice_compare(source_folder_of(a), source_folder_of(b));
    if (!order)
        order = strcmp(a->source, b->source);
    return order ? order : strcmp(a->path, b->path);
}

static feedfs_status collect(struct collector *collector, feedfs_error *err)
{
    static const enum store_kind kinds[] = {STORE_INDEX, STORE_INFLATED, STORE_JPEG, STORE_TABLE, STORE_COPY};
    struct cache_contents *contents = &collector->contents;
    contents->folder = store_folder(contents->store);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        TRY(store_list(contents->store, kinds[i], add_file, collector, err));
    int shortage =
        collector->shortage ? collector->shortage : inventory_list(contents->store, add_samples, collector);
    if (shortage)
        return error_sys(err, shortage, "cannot list the cache folder %s", contents->folder);
    if (contents->list.failed)
        return error_nomem(err);
    if (contents->list.count)
        qsort(contents->list.items, contents->list.count, sizeof(struct cache_item), compare_items);
    return FEEDFS_OK;
}

static const char *samples_name(const struct cache_item *item)
{
    return strrchr(item->path, '/') + 1;
}

/* What `verify` has found, or `prune` has removed. */
struct outcome {
    const struct cache_contents *contents;
    const struct cache_item *item;
    bool json, remove;
    struct text found;
    uint64_t checked_bytes, damaged, freed_bytes, kept_bytes;
    int failure;  /* of the first removal that failed */
    int shortage; /* the errno, if a lack of memory or descriptors kept a file from being checked */
    struct lock_wait wait;
};

static void remove_file(struct outcome *outcome, enum store_kind kind, const char *path)
{
    struct stat file;
    if (lstat(path, &file) == 0 && unlink(path) == 0)
        outcome->freed_bytes += store_file_bytes(kind, &file);
    else if (errno != ENOENT && !outcome->failure)
        outcome->failure = errno;
}

/* False after an interrupt. */
static bool await_quota(struct outcome *outcome)
{
    return !cli_interrupted() && lock_wait_for_quota(&outcome->wait, NULL) == FEEDFS_OK;
}

static void remove_item(struct outcome *outcome, const struct cache_item *item)
{
    if (item->in_use)
        outcome->kept_bytes += item->bytes;
    else if (item->kind != STORE_SAMPLES)
        remove_file(outcome, item->kind, item->path);
    else if (await_quota(outcome))
        outcome->freed_bytes += inventory_remove(outcome->contents->store, samples_name(item));
}

static void note_damage(void *context, const char *path, const char *cause)
{
    struct outcome *outcome = context;
    struct text *out = &outcome->found;
    if (outcome->remove) {
        /* A damaged file may go even while in use. Samples are of no use without their manifest. */
        if (outcome->item->kind == STORE_SAMPLES && !outcome->item->shards)
            remove_item(outcome, outcome->item);
        else
            remove_file(outcome, outcome->item->kind, path);
    } else if (outcome->json) {
        text_add(out, outcome->damaged ? ", {\"path\": " : "{\"path\": ");
        text_json_string(out, slice_of(path));
        text_printf(out, ", \"cause\": \"%s\"}", cause);
    } else {
        text_printable(out, slice_of(path));
        text_printf(out, ": %s\n", cause);
    }
    outcome->damaged++;
}

static bool advance(void *context, uint64_t bytes)
{
    struct outcome *outcome = context;
    struct reporter reporter = cli_reporter();
    outcome->checked_bytes += bytes;
    return reporter.progress(reporter.context, "verifying", outcome->checked_bytes, outcome->contents->bytes);
}

static feedfs_status check_all(struct outcome *outcome, feedfs_error *err)
{
    const struct cache_contents *contents = outcome->contents;
    for (size_t i = 0; i < contents->list.count && !cli_interrupted() && !outcome->shortage; i++) {
        const struct cache_item *item = outcome->item = &contents->list.items[i];
        if (item->kind == STORE_SAMPLES) {
            outcome->shortage = inventory_verify(contents->store, samples_name(item),
                                                 &(struct inventory_check){note_damage, advance, outcome});
            continue;
        }
        bool is_index = item->kind == STORE_INDEX || item->kind == STORE_INFLATED;
        bool intact = (is_index                   ? index_intact
                       : item->kind == STORE_JPEG ? entry_file_intact
                       : item->kind == STORE_COPY ? copy_file_intact
                                                  : store_table_intact)(contents->store, item->key);
        if (!intact && errno_is_shortage(errno))
            outcome->shortage = errno;
        else if (!intact)
            note_damage(outcome, item->path,
                        is_index ? "the index or its inflated copy is missing, cut or damaged"
                                 : "it is cut or damaged");
        advance(outcome, item->bytes);
    }
    advance(outcome, contents->bytes);
    return outcome->shortage ? error_sys(err, outcome->shortage, "cannot check %s", outcome->item->path)
                             : FEEDFS_OK;
}

static feedfs_status verify(const struct cache_contents *contents, bool json, feedfs_error *err)
{
    struct outcome outcome = {.contents = contents, .json = json};
    struct text *out = &outcome.found;
    if (json)
        text_printf(out, "{\"bytes\": %" PRIu64 ", \"damaged\": [", contents->bytes);
    feedfs_status status = check_all(&outcome, err);
    if (status != FEEDFS_OK) {
        text_free(out);
        return status;
    }
    if (json) {
        text_add(out, "]}\n");
    } else if (!outcome.damaged && !cli_interrupted()) {
        text_add(out, "no damage in ");
        text_bytes(out, contents->bytes);
        text_add(out, "\n");
    }
    TRY(cli_print_and_free(out, err));
    if (outcome.damaged)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "%" PRIu64
            " damaged file%s; no batch is affected, and `feedfs cache prune --damaged` frees the space",
            outcome.damaged, plural(outcome.damaged));
    return FEEDFS_OK;
}

static feedfs_status report_pruning(const struct outcome *outcome, bool json, feedfs_error *err)
{
    struct text out = {0};
    if (json) {
        text_printf(&out, "{\"freed_bytes\": %" PRIu64 ", \"in_use_bytes\": %" PRIu64 "}",
                    outcome->freed_bytes, outcome->kept_bytes);
    } else {
        text_add(&out, "freed ");
        text_bytes(&out, outcome->freed_bytes);
        if (outcome->kept_bytes) {
            text_add(&out, "; ");
            text_bytes(&out, outcome->kept_bytes);
            text_add(&out, " is in use and was kept");
        }
    }
    text_add(&out, "\n");
    TRY(cli_print_and_free(&out, err));
    if (outcome->failure)
        return error_sys(err, outcome->failure, "cannot remove everything from %s",
                         outcome->contents->folder);
    return FEEDFS_OK;
}

/* Files of the kind STORE_SEEN are too small to list. They go with the tables, whose names may depend on
 * them. */
static void remove_seen(void *context, const struct store_entry *entry)
{
    (void)context;
    if (!entry->in_use)
        unlink(entry->path);
}

static feedfs_status prune(const struct invocation *call, const struct cache_contents *contents,
                           feedfs_error *err)
{
    struct reporter reporter = cli_reporter();
    struct outcome outcome = {
        .contents = contents, .remove = true, .wait = {contents->store, &reporter, "saving samples", false}};
    uint64_t limit = 0;
    bool damaged = cli_given(call, "damaged"), trim = cli_given(call, "cache-size");
    if (trim)
        TRY(setting_read_size((struct setting){"--", "cache-size", cli_value(call, "cache-size")}, 0, &limit,
                              err));
    if (contents->list.count && store_problem(contents->store))
        outcome.failure = access(contents->folder, W_OK) == 0 ? 0 : errno;
    if (damaged)
        TRY(check_all(&outcome, err));
    if (trim && contents->store && await_quota(&outcome))
        outcome.freed_bytes += inventory_trim(contents->store, limit);
    for (size_t i = 0; i < contents->list.count; i++) {
        const struct cache_item *item = &contents->list.items[i];
        bool was_spared = item->in_use && item->kind == STORE_SAMPLES; /* by the trim, and is only counted */
        if (trim ? was_spared : !damaged)
            remove_item(&outcome, item);
    }
    if (contents->store && !trim && !damaged && !call->arguments[1])
        TRY(store_list(contents->store, STORE_SEEN, remove_seen, NULL, err));
    return report_pruning(&outcome, cli_given(call, "json"), err);
}

static feedfs_status check_usage(const struct invocation *call, feedfs_error *err)
{
    static const struct {
        const char *option, *action;
    } own[] = {{"all", "list"}, {"cache-size", "prune"}, {"damaged", "prune"}};
    const char *action = call->arguments[0];
    if (strcmp(action, "list") != 0 && strcmp(action, "verify") != 0 && strcmp(action, "prune") != 0)
        return error_set(err, FEEDFS_ERR_USAGE, "unknown action \"%s\"; use list, verify or prune", action);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (cli_given(call, own[i].option) && strcmp(action, own[i].action) != 0)
            return error_set(err, FEEDFS_ERR_USAGE, "--%s goes with `feedfs cache %s`", own[i].option,
                             own[i].action);
    if (call->arguments[1] && !call->arguments[1][0])
        return error_set(err, FEEDFS_ERR_USAGE, "the name of SOURCE is empty");
    if (call->arguments[1] && cli_given(call, "cache-size"))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "--cache-size applies to the whole cache, so it takes no SOURCE");
    return FEEDFS_OK;
}

static feedfs_status resolve_source(const char *source, char resolved[PATH_MAX], feedfs_error *err)
{
    if (path_has_scheme(source)) {
        TRY(cli_resolve_source(source, resolved, err));
        for (char *last = resolved + strlen(resolved) - 1; *last == '/'; last--)
            *last = '\0';
    } else if (!path_make_real(source, resolved)) {
        return error_set(err, FEEDFS_ERR_USAGE, "cannot work out the full path of %s", source);
    }
    return FEEDFS_OK;
}

static feedfs_status act(const struct invocation *call, struct collector *collector, feedfs_error *err)
{
    const char *folder = cli_value(call, "cache-dir"), *source = call->arguments[1];
    if (source)
        TRY(resolve_source(source, collector->only, err));
    struct cache_contents *contents = &collector->contents;
    contents->folder = folder;
    if (!folder || access(folder, F_OK) == 0 || errno != ENOENT) { /* opening would make a mistyped folder */
        TRY(store_open(&contents->store, folder, NULL, err));
        TRY(collect(collector, err));
    }
    if (strcmp(call->arguments[0], "list") == 0)
        return cache_list(contents, cli_given(call, "all"), cli_given(call, "json"), err);
    if (strcmp(call->arguments[0], "verify") == 0)
        return verify(contents, cli_given(call, "json"), err);
    return prune(call, contents, err);
}

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    TRY(check_usage(call, err));
    struct collector collector = {0};
    feedfs_status status = act(call, &collector, err);
    store_close(collector.contents.store);
    vector_free(&collector.contents.list);
    arena_free(&collector.strings);
    return status;
}

static const struct cli_option options[] = {
    {"cache-dir", "DIR", "the cache folder (default: $XDG_CACHE_HOME/feedfs)", 0},
    {"json", NULL, "print JSON", 0},
    {"all", NULL, "list: a line for each file", 0},
    {"cache-size", "SIZE", "prune: only samples, the longest unused first, down to SIZE", 0},
    {"damaged", NULL, "prune: only what verify would report", 0},
    {0},
};

const struct command command_cache = {
    .name = "cache",
    .usage = "list|verify|prune [SOURCE]",
    .summary = "show, check or empty the cache folder",
    .details = "list shows the indexes, inflated shards, JPEG entry points, tables, samples\n"
               "and local copies.\n"
               "verify reads all of them and names the damaged files.\n"
               "prune removes whatever no running feedfs is using.\n"
               "With SOURCE, a path or an address, only what came from the data under it counts.",
    .example = "feedfs cache list\nfeedfs cache prune old-data/\nfeedfs cache prune --cache-size 50G",
    .options = options,
    .run = run,
};
