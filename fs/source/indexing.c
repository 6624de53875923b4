/* Indexing the shards of a selection that have no index yet. */
#include <stdlib.h>

#include "cache/system/kept_descriptor.h"
#include "fs/source/lock_wait.h"
#include "fs/source/matching.h"

#define FETCHES_AT_ONCE 16   /* while far shards are indexed */
#define DESCRIPTORS_A_SCAN 8 /* with those of its listener, and its part of all others */

struct indexing {
    struct source *source;
    struct candidate **chosen;
    size_t count;
    unsigned ways;       /* for struct shard_file */
    struct relay *relay; /* NULL without a listener */
};

static feedfs_status index_one(void *context, size_t task, unsigned thread, struct progress *progress,
                               feedfs_error *err)
{
    (void)thread;
    const struct indexing *indexing = context;
    struct candidate *candidate = indexing->chosen[task];
    char path[PATH_MAX];
    if (candidate->shard)
        return FEEDFS_OK;
    source_full_path(indexing->source, candidate->file->name, path);
    /* A shard that turns out to fit a portable index gets another stamp, and that index's tables. */
    bool is_heard = indexing->source->options.draft || !matching_has(indexing->source, candidate);
    struct tap tap = {.relay = is_heard ? indexing->relay : NULL, .name = candidate->file->name};
    struct shard_file origin = {.name = candidate->file->name,
                                .path = path,
                                .compression = candidate->sniffed.compression,
                                .far = candidate->far,
                                .held = held_of(candidate),
                                .ways = indexing->ways,
                                .tap = &tap};
    feedfs_status status = shard_index(&candidate->shard, indexing->source, &origin, progress, err);
    if (origin.held && candidate->shard) /* a compressed one has no use for it */
        descriptor_drop(origin.held);
    return status;
}

static feedfs_status index_missing(struct indexing *indexing, feedfs_error *err)
{
    struct source *source = indexing->source;
    struct parallel_work work = {.task = index_one,
                                 .context = indexing,
                                 .threads = source->options.threads,
                                 .reporter = source->options.reporter,
                                 .activity = "indexing"};
    size_t far_count = 0;
    for (size_t i = 0; i < indexing->count; i++) {
        if (!indexing->chosen[i]->shard) {
            far_count += indexing->chosen[i]->far != NULL;
            work.tasks = i + 1;
            work.total += indexing->chosen[i]->size;
        }
    }
    if (far_count) {
        unsigned fetches = min_u64(FETCHES_AT_ONCE, remote_most_requests());
        work.threads = max_u64(work.threads, fetches);
        indexing->ways = divide_up(fetches, far_count);
    }
    work.threads = min_u64(work.threads, max_u64(descriptor_limit() / DESCRIPTORS_A_SCAN, 1));
    return indexing->relay ? relay_run(indexing->relay, &work, err) : parallel_run(&work, err);
}

/* Whether there are shards to index, and a listener that wants their records. */
static bool prepare_listener(const struct indexing *indexing)
{
    struct scan_listener *listener = indexing->source->listener;
    struct scan_list list = {.count = indexing->count};
    bool any_missing = false;
    for (size_t i = 0; i < list.count; i++)
        any_missing |= !indexing->chosen[i]->shard;
    if (!listener || !any_missing || !(list.names = calloc(list.count, sizeof *list.names)))
        return false;
    for (size_t i = 0; i < list.count; i++) {
        list.names[i] = indexing->chosen[i]->file->name;
        list.bytes += indexing->chosen[i]->size;
    }
    bool listens = listener->prepare(listener, list);
    free((void *)list.names);
    return listens;
}

/* Processes that start together share the work: each takes the shards that no other has, and waits for the
 * rest. */
static feedfs_status index_all(struct indexing *indexing, feedfs_error *err)
{
    const struct source *source = indexing->source;
    struct lock_wait wait = {source->options.store, source->options.reporter, "indexing the same shards",
                             false};
    TRY(index_missing(indexing, err));
    for (size_t i = 0; i < indexing->count; i++) {
        char path[PATH_MAX];
        while (!indexing->chosen[i]->shard) {
            source_full_path(source, indexing->chosen[i]->file->name, path);
            TRY(lock_wait_for_key(&wait, index_key(path), err));
            TRY(index_missing(indexing, err));
        }
    }
    return FEEDFS_OK;
}

feedfs_status source_index(struct source *source, struct candidate **chosen, size_t count, feedfs_error *err)
{
    struct indexing indexing = {.source = source, .chosen = chosen, .count = count};
    struct relay relay = {
        .listener = source->listener, .memory = source->options.memory, .threads = source->options.threads};
    matching_begin(source, chosen, count);
    indexing.relay = prepare_listener(&indexing) ? &relay : NULL;
    TRY(index_all(&indexing, err));
    return matching_end(source, chosen, count, err);
}
