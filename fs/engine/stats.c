/* stats.json and errors.log. */
#include <inttypes.h>

#include "fs/engine/state.h"

#define PAUSE_NS UINT64_C(5000000000) /* a longer gap between requests is not training time */
#define ERRORS_BYTES (1 << 20)

void stats_count_request(struct stats *stats, uint64_t now_ns)
{
    if (now_ns <= stats->active_until)
        return;
    if (stats->active_until && now_ns - stats->active_until <= PAUSE_NS)
        stats->active_ns += now_ns - stats->active_until;
    else if (stats->active_until)
        stats->pauses++;
    stats->active_until = now_ns;
}

/* Waits of several readers overlap, so only what lies past `active_until` and `stalled_until` is new. */
void stats_count_wait(struct stats *stats, uint64_t ns, uint64_t now_ns)
{
    if (ns == 0)
        return;
    stats->wait_ns += ns;
    stats_count_request(stats, saturating_difference(now_ns, ns));
    stats->active_ns += saturating_difference(now_ns, stats->active_until);
    stats->active_until = max_u64(now_ns, stats->active_until);
    stats->stalled_ns += min_u64(ns, saturating_difference(now_ns, stats->stalled_until));
    stats->stalled_until = max_u64(now_ns, stats->stalled_until);
}

void engine_count_wait(struct engine *engine, uint64_t ns)
{
    uint64_t now = clock_ns();
    pthread_mutex_lock(&engine->lock);
    stats_count_wait(&engine->stats, min_u64(ns, now - engine->stats.opened_ns), now);
    pthread_mutex_unlock(&engine->lock);
}

void stats_collect(struct stats *stats, struct decoder_counts *counts)
{
    stats->work.decoded += counts->decoded;
    stats->work.hits += counts->hits;
    stats->work.misses += counts->misses;
    stats->work.jpegs.from_entries += counts->jpegs.from_entries;
    stats->work.jpegs.in_order += counts->jpegs.in_order;
    stats->work.jpegs.by_library += counts->jpegs.by_library;
    stats->work.jpegs.learned += counts->jpegs.learned;
    stats->work.jpegs.unsaved += counts->jpegs.unsaved;
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        stats->work.stage_ns[stage] += counts->stage_ns[stage];
    *counts = (struct decoder_counts){0};
}

static void put_count(struct text *out, const char *name, uint64_t count)
{
    text_printf(out, "  \"%s\": %" PRIu64 ",\n", name, count);
}

/* Not with %f, whose decimal mark depends on the locale. */
static void put_seconds(struct text *out, const char *before, const char *name, uint64_t ns,
                        const char *after)
{
    text_printf(out, "%s\"%s\": %" PRIu64 ".%06" PRIu64 "%s", before, name, ns / 1000000000,
                ns % 1000000000 / 1000, after);
}

static void put_times(struct engine *engine, const struct stats *counts, struct text *out)
{
    static const char *const stages[STAGE_COUNT] = {"read",      "inflate", "parse",  "decode",
                                                    "transform", "cache",   "deliver"};
    put_seconds(out, "  ", "uptime_seconds", clock_ns() - counts->opened_ns, ",\n");
    put_seconds(out, "  ", "active_seconds", counts->active_ns, ",\n");
    put_seconds(out, "  ", "stalled_seconds", counts->stalled_ns, ",\n");
    put_seconds(out, "  ", "reader_wait_seconds", counts->wait_ns, ",\n");
    put_seconds(out, "  ", "shard_inflate_seconds", source_usage(engine->source).inflate_ns, ",\n");
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        put_seconds(out, stage ? ", " : "  \"stage_seconds\": {", stages[stage], counts->work.stage_ns[stage],
                    "");
    text_add(out, "},\n");

    const char *decoding = NULL;
    for (size_t i = 0; i < engine->leaf_count && !decoding; i++)
        decoding = engine->leaves[i]->plan->decoding;
    text_printf(out, decoding ? "  \"decoding\": \"%s\",\n" : "  \"decoding\": %s,\n",
                decoding ? decoding : "null");
}

static void put_memory(struct engine *engine, uint64_t slots, uint64_t samples, uint64_t mapped,
                       struct text *out)
{
    struct shares *memory = &engine->memory;
    uint64_t scratch = workspace_usage(&memory->work).lent;
    pthread_mutex_lock(&engine->lock);
    uint64_t tables = engine->variant_count * VARIANT_BYTES;
    shares_yield(memory, memory->threads - engine->workers.idle);
    uint64_t budget = shares_budget(memory);
    pthread_mutex_unlock(&engine->lock);
    tables += order_tables_bytes(&memory->orders);
    uint64_t used = memory->fixed + slots + samples + memory->source.used + scratch + tables;
    text_printf(out,
                "  \"memory\": {\"budget\": %" PRIu64 ", \"used\": %" PRIu64 ", \"slots\": %" PRIu64
                ", \"samples\": %" PRIu64 ", \"mapped\": %" PRIu64 ", \"scratch\": %" PRIu64
                ", \"tables\": %" PRIu64 "},\n",
                budget, used, slots, samples, mapped, scratch, memory->tables + tables);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void put_fetched(struct storage_usage usage, struct text *out)
{
    text_printf(out,
                "  \"fetched\": {\"requests\": %" PRIu64 ", \"retries\": %" PRIu64 ", \"bytes\": %" PRIu64
                "},\n",
                usage.remote.requests, usage.remote.retries, usage.fetched_bytes);
    text_printf(out, "  \"local_copy\": {\"bytes\": %" PRIu64 ", \"limit\": %" PRIu64 ", \"full\": %s},\n",
                usage.copy_bytes, usage.copy_limit, truth(usage.copy_is_full));
}

void engine_describe_stats(struct engine *engine, struct text *out)
{
    pthread_mutex_lock(&engine->lock);
    struct stats counts = engine->stats;
    pthread_mutex_unlock(&engine->lock);
    struct slot_counts slots = slot_pool_counts(&engine->batches.slots);
    struct source_usage source = source_usage(engine->source);
    struct samples_usage samples =
        engine->samples ? samples_usage(engine->samples) : (struct samples_usage){0};

    put_count(out, "threads", engine->memory.threads);
    put_count(out, "batches_built", counts.batches_built);
    put_count(out, "batches_served", counts.batches_served);
    put_count(out, "records_served", counts.records_served);
    put_count(out, "bytes_served", counts.bytes_served);
    put_count(out, "records_decoded", counts.work.decoded);
    put_count(out, "cache_hits", counts.work.hits);
    put_count(out, "cache_misses", counts.work.misses);
    put_count(out, "cache_faults", samples.faults + samples.failed_publishes);
    put_count(out, "errors", counts.errors);
    put_count(out, "memory_waits", workspace_usage(&engine->memory.work).waits);
    put_count(out, "pauses", counts.pauses);
    put_count(out, "slots", slots.slots);
    put_count(out, "slots_made", slots.made);
    put_count(out, "slot_reuses", slots.reuses);
    put_count(out, "slots_forgotten", slots.forgotten);
    put_count(out, "shards_indexed", source.shards_indexed);
    put_count(out, "repairs", source.repairs);
    put_times(engine, &counts, out);
    text_printf(out, "  \"simd\": \"%s\",\n", kernels_best()->name);
    struct jpeg_counts jpegs = counts.work.jpegs;
    text_printf(out,
                "  \"jpeg\": {\"own_decoder\": %s, \"from_entry_points\": %" PRIu64 ", \"in_order\": %" PRIu64
                ", \"by_libjpeg\": %" PRIu64 ", \"learned\": %" PRIu64 ", \"unsaved\": %" PRIu64 "},\n",
                truth(engine->decodes_jpegs), jpegs.from_entries, jpegs.in_order, jpegs.by_library,
                jpegs.learned, jpegs.unsaved);
    put_fetched(source.storage, out);
    put_memory(engine, slots.bytes, samples.memory_bytes, source.mapped_bytes, out);
    text_printf(
        out,
        "  \"cache\": {\"enabled\": %s, \"memory_full\": %s, \"disk_full\": %s, \"disk_bytes\": %" PRIu64
        ", \"disk_limit\": %" PRIu64 ", \"failed_publishes\": %" PRIu64 "}",
        truth(engine->samples), truth(samples.memory_full), truth(samples.disk_full), samples.disk_bytes,
        engine->disk_limit, samples.failed_publishes);
}

void errors_append(struct engine *engine, const char *format, ...)
{
    struct text *log = &engine->errors, line = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(&line, format, args);
    va_end(args);
    pthread_mutex_lock(&engine->lock);
    log->failed = false;
    if (log->size > ERRORS_BYTES) {
        const char *kept = strchrnul(log->data + log->size / 2, '\n');
        kept += *kept != '\0';
        log->size -= kept - log->data;
        memmove(log->data, kept, log->size + 1);
    }
    text_printable(log, text_slice(&line));
    text_add(log, "\n");
    pthread_mutex_unlock(&engine->lock);
    text_free(&line);
}

void engine_log_error(struct engine *engine, const char *what, const feedfs_error *err)
{
    errors_append(engine, "%s: %s", what, err->message);
    pthread_mutex_lock(&engine->lock);
    engine->stats.errors++;
    pthread_mutex_unlock(&engine->lock);
}

void engine_describe_errors(struct engine *engine, struct text *out)
{
    pthread_mutex_lock(&engine->lock);
    text_append(out, engine->errors.data, engine->errors.size);
    pthread_mutex_unlock(&engine->lock);
}
