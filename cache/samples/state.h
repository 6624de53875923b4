/* What the parts of the sample cache share. Locks are taken in the order segment draft, quota, catalog. */
#ifndef FEEDFS_CACHE_SAMPLES_STATE_H
#define FEEDFS_CACHE_SAMPLES_STATE_H

#include "cache/samples/location.h"
#include "cache/samples/manifest.h"
#include "cache/samples/pool.h"
#include "cache/samples/segment.h"
#include "codec/base/string_map.h"

#define DRAFTS_PER_SET 8

struct sample_shard {
    _Atomic uint64_t *locations; /* NULL if they did not fit */
    struct sample_set *set;
    uint64_t records;
    uint32_t ordinal; /* in the set's manifest */
    uint32_t seed;    /* of its frames' checksums */
    _Atomic uint64_t cheap_misses;
    atomic_bool has_unsaved; /* a sample became UNSAVED since a sweep last began on the shard */
    uint64_t swept;          /* how far that sweep has come, or 0; guarded by `sweeping` */
};

/* A segment being written. The kernel serializes writes to one file, so a set has several. */
struct segment_draft {
    pthread_mutex_t lock;
    int fd; /* -1 between segments */
    uint32_t segment;
    uint64_t written, reserved;
    struct segment_row *rows;
    uint32_t count, capacity;
};

/* A folder that has samples of a set: its own, or that of another set with the same recipe and some of the
 * same shards. */
struct known_folder {
    struct known_folder *next;
    struct sample_set *set;
    char name[FOLDER_NAME_SIZE];
    struct digest manifest;
    size_t count;               /* of `shards`; 0 if the folder has none of the set's */
    struct folder_use use;      /* guarded by the catalog's lock, like `segments` */
    struct string_map segments; /* those met so far, by id */
    struct folder_shard {
        struct sample_shard *shard; /* NULL if the set has none with these contents */
        uint64_t doubt;             /* LOCATION_UNCONFIRMED if its stamp differs */
    } shards[];                     /* by place in the folder's manifest */
};

/* A *set*: the shards that one call of samples_attach added, under one recipe. It writes to one folder. */
struct sample_set {
    struct sample_set *next;
    struct samples *samples;
    struct manifest manifest; /* sorted by contents, then stamp */
    struct sample_shard *shards;
    uint64_t records;
    bool attached; /* workers can see it */
    struct known_folder *own;
    struct known_folder *folders; /* starts with `own`; guarded by the catalog's lock */
    struct segment_draft drafts[DRAFTS_PER_SET];
};

struct segment {
    struct digest id;
    struct known_folder *folder;
    _Atomic int fd;             /* for reading; -1 unless one is kept open */
    _Atomic uint64_t lost_from; /* frames from this offset on are not in the folder */
};

struct samples {
    struct store *store; /* NULL if nothing is kept on disk */
    char *label;
    uint64_t disk_limit;
    bool disk_only;
    unsigned threads;
    struct sample_set *_Atomic sets;
    struct segment **segments; /* by the number in a location */
    atomic_bool writable;      /* until the disk refuses, and again when a retry is due */

    struct pool pool;
    pthread_mutex_t attaching, sweeping;

    pthread_mutex_t catalog;
    uint32_t segment_count;
    atomic_int spare_descriptors;

    /* The room that was left when this process last summed the files; UINT64_MAX until it has. */
    _Atomic uint64_t counted_room;
    atomic_bool disk_full;  /* the last request for room was refused */
    atomic_bool quota_held; /* a request was refused because another process kept the quota */
    _Atomic uint64_t retry_ns;
    _Atomic uint64_t disk_reserved, disk_unwritten; /* by all processes, as last seen; by this one */
    _Atomic uint64_t faults, failed_publishes;
};

/* A shard of the set with the same contents and, if there is one, the same stamp. NULL if none. */
struct sample_shard *set_find(const struct sample_set *set, const struct sample_shard_id *id);

#endif
