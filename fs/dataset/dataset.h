/* What a view of the spec reads: its shards, its plan, and which records it keeps. Views that differ only in
 * batch size or seed share one. Immutable once built. */
#ifndef FEEDFS_FS_DATASET_DATASET_H
#define FEEDFS_FS_DATASET_DATASET_H

#include "cache/samples/samples.h"
#include "codec/plan/plan.h"
#include "fs/dataset/record_table.h"
#include "fs/source/source.h"

/* A run of one shard's records: the unit of work when all records are read. */
struct part {
    const struct dataset *dataset;
    struct shard *shard;
    uint64_t first, count; /* in the shard */
    uint64_t shard_start;  /* the number, in the view's files, of the shard's record 0 */
    uint64_t kept_start;   /* how many records the view keeps before this part */
    uint64_t kept;
    struct record_table *table;   /* NULL if the plan needs none */
    struct sample_shard *samples; /* NULL without a sample cache */
    size_t shard_place;           /* in each frame set */
};

/* How many records each of the shard's parts has, but for the last. */
uint64_t part_records(const struct shard *shard);

/* The cached frames of one tensor. */
struct frame_set {
    struct digest recipe;
    struct sample_shard **shards;
};

/* A mixture has no shards or parts of its own, and its counts are the sums of its sources'. */
struct dataset {
    const struct spec_view *spec;
    const struct dataset **sources; /* of a mixture, as in its spec */
    const struct dataset **leaves;  /* those, with each mixture replaced by its own leaves */
    size_t leaf_count;
    struct shard_list shards;
    struct part *parts; /* one more than `part_count`, for its `kept_start` */
    size_t part_count;
    uint32_t *guide; /* the part that holds kept record i << guide_shift */
    unsigned guide_shift;

    struct wanted_features wanted;
    const char **absent; /* for each wanted key: NULL if a record has it, else a likely fix or "" */
    const struct plan *plan;
    const struct plan *device_plans[DEFERRALS]; /* the one before, where a GPU could do no more */

    uint64_t all_records, bytes; /* in the files */
    bool is_selected;
    uint64_t kept, skipped;
    uint64_t known_bad;            /* of the kept records; only a record table knows any */
    const char *first_bad;         /* the message of one of those, or advice */
    uint64_t bad_marks;            /* a sum of hashes of the bad records' numbers */
    uint64_t total_length;         /* of the kept records, under `pack` */
    uint64_t largest_seen;         /* bytes of the largest of the first records */
    uint64_t table_bytes;          /* of the parts' record tables */
    struct digest contents;        /* of the records, and of the bad ones that move others */
    struct groundwork *groundwork; /* see fs/order/order.h */
    struct arena memory;

    uint64_t frames;              /* of each tensor that has them */
    const uint64_t *frame_starts; /* for each kept record, the number in its shard of its first */
    struct frame_set *frame_sets;
    size_t frame_set_count;

    struct source *source;       /* NULL in a mixture */
    struct workspace *workspace; /* the source's */
};

/* What building a dataset works with. */
struct dataset_resources {
    struct source *source;
    struct store *store;
    unsigned threads;
    const struct reporter *reporter;
};

/* Selects and indexes the shards and compiles the plan. Close the dataset even if this fails. */
feedfs_status dataset_open(struct dataset *dataset, const struct spec_view *spec,
                           const struct dataset_resources *resources, feedfs_error *err);

/* The same for a mixture. `datasets` has one for each of the spec's `views`, and its sources' are open. */
feedfs_status dataset_open_mixture(struct dataset *dataset, const struct spec_view *spec,
                                   const struct spec_view *views, const struct dataset *datasets,
                                   feedfs_error *err);

/* Adds what decides the rows that a source gives to a mixture, but for the records and the mixture's seed. */
void dataset_add_as_source(struct digest *digest, const struct dataset *source);

/* dataset_select for a mixture whose sources have had theirs. */
void dataset_sum_sources(struct dataset *dataset);

/* Settles which records are kept. It fails on damage that the view does not allow to be skipped. */
feedfs_status dataset_select(struct dataset *dataset, const struct dataset_resources *resources,
                             feedfs_error *err);

feedfs_status dataset_attach_samples(struct dataset *dataset, struct samples *samples, feedfs_error *err);
void dataset_close(struct dataset *dataset);

/* The parts of dataset_select and dataset_attach_samples for a plan that has frames. */
feedfs_status dataset_number_frames(struct dataset *dataset, feedfs_error *err);
feedfs_status dataset_attach_frames(struct dataset *dataset, struct samples *samples, feedfs_error *err);

struct kept_record {
    const struct part *part;
    uint32_t row;    /* among the part's kept records */
    uint32_t record; /* in the shard */
};

static inline struct kept_record dataset_kept_record(const struct dataset *dataset, uint64_t kept_number)
{
    const struct part *part = &dataset->parts[dataset->guide[kept_number >> dataset->guide_shift]];
    while (UNLIKELY(kept_number >= part[1].kept_start))
        part++;
    uint32_t row = kept_number - part->kept_start;
    uint32_t left_out = part->table ? record_table_value(part->table, row, RECORD_TABLE_LEFT_OUT) : 0;
    return (struct kept_record){part, row, part->first + row + left_out};
}

/* Its number in the view's files. */
static inline uint64_t kept_record_number(struct kept_record kept)
{
    return kept.part->shard_start + kept.record;
}

/* How many of the records, from the first on, follow each other in one shard. */
static inline size_t kept_records_adjacent(const struct kept_record *records, size_t count)
{
    size_t length = 1;
    while (length < count && records[length].record == records[0].record + length &&
           records[length].part->shard == records[0].part->shard)
        length++;
    return length;
}

static inline uint32_t kept_record_extent(struct kept_record kept, size_t extent)
{
    return record_table_value(kept.part->table, kept.row, RECORD_TABLE_EXTENTS + extent);
}

static inline uint64_t kept_record_length(struct kept_record kept, const struct plan_tensor *tensor)
{
    return tensor->type.dims[0] == DIM_RAGGED ? kept_record_extent(kept, tensor->extent)
                                              : (uint64_t)tensor->type.dims[0];
}

static inline bool kept_record_is_bad(struct kept_record kept)
{
    return kept.part->table && record_table_value(kept.part->table, kept.row, RECORD_TABLE_BAD);
}

/* What a record with these extents adds to `total_length`. */
static inline uint64_t packed_values(const struct plan *plan, const uint32_t *extents)
{
    return plan->lane_count ? tensor_length(plan->lanes->tensor, extents) : 0;
}

#endif
