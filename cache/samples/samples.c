#include "cache/samples/samples.h"

#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cache/samples/catalog.h"
#include "cache/samples/quota.h"
#include "cache/samples/writer.h"
#include "cache/system/file.h"

#define MAX_KEPT_DESCRIPTORS 4096

uint64_t samples_default_disk_limit(const struct store *store)
{
    struct statvfs disk;
    if (store_problem(store) || statvfs(store_folder(store), &disk) != 0)
        return 0;
    return ((uint64_t)disk.f_bavail * disk.f_frsize + quota_measure(store)) / 4;
}

feedfs_status samples_open(struct samples **out, const struct samples_options *options, feedfs_error *err)
{
    struct samples *samples = *out = malloc(sizeof *samples);
    if (!samples)
        return error_nomem(err);
    *samples = (struct samples){.store = options->disk_limit ? options->store : NULL,
                                .label = strdup(options->label ? options->label : ""),
                                .disk_limit = options->disk_limit,
                                .disk_only = options->disk_only,
                                .threads = options->threads,
                                .attaching = PTHREAD_MUTEX_INITIALIZER,
                                .sweeping = PTHREAD_MUTEX_INITIALIZER,
                                .catalog = PTHREAD_MUTEX_INITIALIZER};
    pool_init(&samples->pool, options->memory);
    if (samples->store) {
        samples->segments = (struct segment **)calloc(LOCATION_SEGMENT_LIMIT, sizeof(struct segment *));
        samples->spare_descriptors = (int)min_u64(descriptor_limit() / 8, MAX_KEPT_DESCRIPTORS);
        samples->disk_reserved = quota_measure(samples->store);
        samples->counted_room = UINT64_MAX;
        samples->writable = !store_problem(samples->store);
    }
    if (!samples->label || (samples->store && !samples->segments)) {
        samples_close(samples);
        *out = NULL;
        return error_nomem(err);
    }
    return FEEDFS_OK;
}

static void set_free(struct sample_set *set)
{
    writer_end(set);
    catalog_end(set);
    free(set->shards);
    free(set->manifest.shards);
    free(set);
}

void samples_close(struct samples *samples)
{
    if (!samples)
        return;
    for (struct sample_set *set = samples->sets, *next; set; set = next) {
        next = set->next;
        set_free(set);
    }
    pool_destroy(&samples->pool);
    free((void *)samples->segments);
    free(samples->label);
    free(samples);
}

void samples_sync(struct samples *samples)
{
    if (!samples->store)
        return;
    for (struct sample_set *set = samples->sets; set; set = set->next) {
        writer_publish(set);
        catalog_scan(set);
    }
    writer_retry(samples);
}

bool samples_audit(struct samples *samples)
{
    samples_sync(samples);
    return samples->store && catalog_find_lost(samples);
}

void samples_resume(struct samples *samples)
{
    samples->retry_ns = 0;
    samples->disk_full = samples->quota_held = false;
    writer_retry(samples);
}

struct samples_usage samples_usage(struct samples *samples)
{
    return (struct samples_usage){
        .memory_bytes = samples->pool.charged,
        .disk_bytes = saturating_difference(samples->disk_reserved, samples->disk_unwritten),
        .faults = samples->faults,
        .failed_publishes = samples->failed_publishes,
        .memory_full = samples->pool.refused,
        .disk_full = samples->disk_full,
        .quota_held = samples->quota_held,
    };
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct sample_shard_id));
}

static int compare_contents(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

static struct sample_shard *search(const struct sample_set *set, const struct sample_shard_id *id,
                                   int (*compare)(const void *, const void *))
{
    const struct sample_shard_id *found =
        bsearch(id, set->manifest.shards, set->manifest.count, sizeof *id, compare);
    return found && found->records == id->records ? &set->shards[found - set->manifest.shards] : NULL;
}

struct sample_shard *set_find(const struct sample_set *set, const struct sample_shard_id *id)
{
    struct sample_shard *shard = search(set, id, compare_ids);
    return shard ? shard : search(set, id, compare_contents);
}

static struct sample_shard *find_attached(struct samples *samples, struct digest recipe,
                                          const struct sample_shard_id *id)
{
    struct sample_shard *shard = NULL;
    for (struct sample_set *set = samples->sets; set && !shard; set = set->next)
        if (digest_equal(set->manifest.recipe, recipe))
            shard = search(set, id, compare_ids);
    return shard;
}

/* Those of `ids` that are not attached yet, sorted, each once. */
static void fill_manifest(struct sample_set *set, const struct sample_shard_id *ids, size_t count)
{
    struct sample_shard_id *shards = set->manifest.shards;
    size_t fresh = 0;
    for (size_t i = 0; i < count; i++)
        if (!find_attached(set->samples, set->manifest.recipe, &ids[i]))
            shards[fresh++] = ids[i];
    qsort(shards, fresh, sizeof *shards, compare_ids);
    for (size_t i = 0; i < fresh; i++)
        if (i == 0 || compare_ids(&shards[i], &shards[set->manifest.count - 1]) != 0)
            shards[set->manifest.count++] = shards[i];
}

uint64_t samples_least_memory(uint64_t records)
{
    return 2 * round_up(records * sizeof(uint64_t), (uint64_t)getpagesize());
}

/* The arrays of locations may take half of the free memory, which leaves the rest to samples, or 7/8 if no
 * sample is kept there. Shards whose arrays do not fit are not cached. */
static void make_shards(struct sample_set *set)
{
    struct samples *samples = set->samples;
    const struct budget *budget = samples->pool.budget;
    uint64_t spare = saturating_difference(budget->limit, budget->used);
    uint64_t room = (samples->disk_only ? spare / 8 * 7 : spare / 2) / sizeof(uint64_t), records = 0;
    size_t fitting = 0;
    while (fitting < set->manifest.count && set->manifest.shards[fitting].records <= room - records)
        records += set->manifest.shards[fitting++].records;
    _Atomic uint64_t *locations = records ? pool_map(&samples->pool, records * sizeof *locations) : NULL;

    for (size_t i = 0; i < set->manifest.count; i++) {
        const struct sample_shard_id *id = &set->manifest.shards[i];
        set->records += id->records;
        set->shards[i] = (struct sample_shard){
            .set = set,
            .records = id->records,
            .ordinal = (uint32_t)i,
            .seed = frame_seed(set->manifest.recipe, id->contents),
        };
        if (locations && i < fitting) {
            set->shards[i].locations = locations;
            locations += id->records;
        }
    }
}

static feedfs_status add_set(struct samples *samples, struct digest recipe, const struct sample_shard_id *ids,
                             size_t count, feedfs_error *err)
{
    struct sample_set *set = calloc(1, sizeof *set);
    if (!set)
        return error_nomem(err);
    set->samples = samples;
    set->manifest = (struct manifest){
        .recipe = recipe, .shards = calloc(count + 1, sizeof *ids), .label = samples->label};
    set->shards = calloc(count + 1, sizeof *set->shards);
    for (size_t i = 0; i < DRAFTS_PER_SET; i++)
        set->drafts[i] = (struct segment_draft){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};
    bool ready = set->manifest.shards && set->shards;
    if (ready) {
        fill_manifest(set, ids, count);
        make_shards(set);
        ready = catalog_start(set);
    }
    if (!ready || !set->manifest.count) {
        set_free(set);
        return ready ? FEEDFS_OK : error_nomem(err);
    }
    if (samples->store)
        catalog_scan(set);
    set->attached = true;
    set->next = samples->sets;
    samples->sets = set;
    return FEEDFS_OK;
}

feedfs_status samples_attach(struct samples *samples, struct digest recipe, const struct sample_shard_id *ids,
                             size_t count, struct sample_shard **out, feedfs_error *err)
{
    pthread_mutex_lock(&samples->attaching);
    feedfs_status status = add_set(samples, recipe, ids, count, err);
    pthread_mutex_unlock(&samples->attaching);
    for (size_t i = 0; i < count && status == FEEDFS_OK; i++)
        out[i] = find_attached(samples, recipe, &ids[i]);
    return status;
}
