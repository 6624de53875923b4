/* Decoded samples, in memory and on disk. A sample is opaque bytes named by a recipe (the steps that made
 * it), a shard's contents and a record's number. Every fault is a miss. */
#ifndef FEEDFS_CACHE_SAMPLES_SAMPLES_H
#define FEEDFS_CACHE_SAMPLES_SAMPLES_H

#include "cache/store.h"
#include "cache/system/budget.h"
#include "codec/base/arena.h"

struct samples; /* the whole cache of one engine; thread-safe */

struct samples_options {
    struct store *store;
    struct budget *memory; /* for samples and their tables */
    uint64_t disk_limit;   /* of all samples in the store; 0 keeps none on disk */
    bool disk_only;        /* for warming: keep no sample in memory */
    const char *label;     /* the source, for `cache list` */
    unsigned threads;      /* that samples_attach may use */
};

/* A quarter of the free space, counting that which samples take already as free. */
uint64_t samples_default_disk_limit(const struct store *store);

/* The memory with which all of these records can be cached on disk. */
uint64_t samples_least_memory(uint64_t records);

feedfs_status samples_open(struct samples **out, const struct samples_options *options, feedfs_error *err);

/* Whether another process holds the lock that writers of samples need. */
bool samples_quota_is_held(const struct store *store);

/* Publishes what is not yet published. Accepts NULL. Every sample_worker must have been freed. */
void samples_close(struct samples *samples);

/* Publishes what was written so far, and picks up what other processes have published. Cheap if little has
 * changed. */
void samples_sync(struct samples *samples);

/* samples_sync, after which sample_on_disk is false for what was removed from the folder meanwhile. Returns
 * whether anything was. No worker may be writing. */
bool samples_audit(struct samples *samples);

/* Lets writes be tried again now, after a refusal. */
void samples_resume(struct samples *samples);

/* Whether the store has a folder of samples under the recipe, for a shard with these contents. */
bool samples_are_stored(const struct store *store, struct digest recipe, struct digest contents);

struct sample_shard; /* the samples of one shard under one recipe */

struct sample_shard_id {
    struct digest contents; /* of each record's length and stored checksum */
    struct digest stamp;    /* of the file's size and times */
    uint64_t records;
};

/* Fills out[i] for shard i, with what the disk holds already. Equal recipes and ids give the same
 * object, which lives until samples_close. */
feedfs_status samples_attach(struct samples *samples, struct digest recipe, const struct sample_shard_id *ids,
                             size_t count, struct sample_shard **out, feedfs_error *err);

struct sample_worker; /* one thread's buffers */

/* `meter`, which may be NULL, counts the buffers for large samples. A sample that it denies room is not
 * compressed, or not saved. */
struct sample_worker *sample_worker_new(struct samples *samples, struct meter *meter);

/* First saves the samples that are in memory alone. Accepts NULL. */
void sample_worker_free(struct sample_worker *worker);

/* Frees those buffers. No miss may be held. */
void sample_worker_shed(struct sample_worker *worker);

/* Three stages of CPU prefetch, each some rows before the next, and the last some rows before sample_find.
 * The second returns whether sample_find is likely to give SAMPLE_HIT. */
void sample_prefetch_location(const struct sample_shard *shard, uint64_t record);
bool sample_prefetch(const struct sample_shard *shard, uint64_t record);
void sample_prefetch_rest(const struct sample_shard *shard, uint64_t record);

enum sample_result {
    SAMPLE_HIT,
    /* A hit that was made from a file with another stamp. The file may have been damaged since without any
     * change to its stored checksums, so the caller checks the record before it uses the sample,
     * and may then call sample_confirm. */
    SAMPLE_HIT_UNCONFIRMED,
    SAMPLE_WANTED,  /* a miss that this worker now holds: it must call sample_reserve or sample_abandon */
    SAMPLE_NO_ROOM, /* a miss, and the cache is full */
};

/* A hit lasts until `scratch` is reset, starts on a multiple of 8 and is followed by READ_SLACK readable
 * bytes. Waits while another worker holds the miss, so that a record is decoded once. */
enum sample_result sample_find(struct sample_worker *worker, struct sample_shard *shard, uint64_t record,
                               struct arena *scratch, struct slice *sample);

/* Makes later hits on the record plain ones. */
void sample_confirm(struct sample_shard *shard, uint64_t record);

/* Room for the sample that this worker holds, to be filled and then committed. NULL abandons it. The room is
 * aligned and followed by slack as a hit is. Once committed, it can be read until the worker's next call. */
void *sample_reserve(struct sample_worker *worker, size_t size);

/* The same, for a sample that is as cheap to make again as to fetch from disk. It is kept in memory alone,
 * and only from the second pass over its shard, so that a single epoch does not pay for it. */
void *sample_reserve_cheap(struct sample_worker *worker, size_t size);

void sample_commit(struct sample_worker *worker);

/* Does nothing if no miss is held. */
void sample_abandon(struct sample_worker *worker);

/* Writes the worker's committed samples to disk. Other workers may be waiting for them, so it is
 * called after each run of rows, also one that failed. */
void sample_flush(struct sample_worker *worker);

/* Spends a few milliseconds writing samples that are in memory alone, which reach the disk in no other way.
 * False if time ran out first. */
bool sample_save(struct sample_worker *worker);

/* Whether the last sample_save ended early because the disk was slow, so that a later one will do more. */
bool sample_save_was_put_off(const struct sample_worker *worker);

struct samples_usage {
    uint64_t memory_bytes, disk_bytes;
    uint64_t faults;           /* damaged samples and failed writes */
    uint64_t failed_publishes; /* segments that were written, and could not be given their lasting name */
    bool memory_full, disk_full;
    bool quota_held; /* since samples_resume, a write was refused because another process kept the quota */
};

struct samples_usage samples_usage(struct samples *samples);

/* Whether finding the sample would cost no read. */
bool sample_in_memory(const struct sample_shard *shard, uint64_t record);

/* Whether the sample is on disk, without reading it. Not for a cache that has been given cheap samples. */
bool sample_on_disk(const struct sample_shard *shard, uint64_t record);

#endif
