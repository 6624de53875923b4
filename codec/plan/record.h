/* Takes one record through a plan. Errors name the feature and the cause; the caller adds the record. */
#ifndef FEEDFS_CODEC_PLAN_RECORD_H
#define FEEDFS_CODEC_PLAN_RECORD_H

#include "codec/plan/plan.h"

/* A record on its way into one row: either parsed, or as the values that the sample cache holds. It starts
 * with only `number` set, serves one draw key, and lasts until the run's scratch memory is reset. */
struct record {
    uint64_t number; /* in the view's files */
    const struct feature *found;
    struct value *cached;        /* one for each of the plan's `cached` */
    struct shared_value *shared; /* what the graph has made so far, random crops too */
};

feedfs_status record_parse(const struct plan *plan, struct slice bytes, struct record *record,
                           struct run *run);

/* Fills `cached` from `found`. */
feedfs_status record_decode_cached(const struct plan *plan, struct record *record, struct run *run);

/* Calls `turn` until every `take` that varies has had every item. Each turn starts from the cached values, in
 * scratch memory of its own. */
typedef feedfs_status sweep_turn(const struct plan *plan, struct record record, struct run *run);
feedfs_status record_sweep(const struct plan *plan, struct record *record, sweep_turn *turn, struct run *run);

/* Gives the run's keeper the entry points of a parsed record's JPEGs, and makes no pixels. */
feedfs_status record_learn_jpegs(const struct plan *plan, struct record *record, struct run *run);

/* Takes the value after `from` of the tensor's ops to the one after `to`. */
feedfs_status tensor_run_ops(const struct plan_tensor *tensor, size_t from, size_t to, void *destination,
                             struct value *value, struct run *run);

/* The tensor's value before any op, from a record that is parsed. */
feedfs_status tensor_read(const struct plan_tensor *tensor, struct record *record, struct value *value,
                          struct run *run);

/* record_value_after for a tensor that shares values or has none in `cached`. */
feedfs_status record_compute(const struct plan *plan, const struct plan_tensor *tensor, size_t ops,
                             struct record *record, void *destination, struct value *value, struct run *run);

/* The tensor's value after `ops` ops, which with `cached` are at least its `cached_ops`. It is made at
 * `destination` if an op makes it, and it fits the run's `destination_size`. */
static inline feedfs_status record_value_after(const struct plan *plan, const struct plan_tensor *tensor,
                                               size_t ops, struct record *record, void *destination,
                                               struct value *value, struct run *run)
{
    if (!record->cached || tensor->cached_at < 0 || UNLIKELY(tensor->shared))
        return record_compute(plan, tensor, ops, record, destination, value, run);
    const struct value *cached = &record->cached[tensor->cached_at];
    if (tensor->plain_count) {
        value->items = cached->items;
        value->count = cached->count;
    } else {
        *value = *cached;
    }
    if (tensor->cached_ops == ops)
        return FEEDFS_OK;
    return tensor_run_ops(tensor, tensor->cached_ops, ops, destination, value, run);
}

/* The tensor's final value. */
static inline feedfs_status record_evaluate(const struct plan *plan, const struct plan_tensor *tensor,
                                            struct record *record, void *destination, size_t destination_size,
                                            struct value *value, struct run *run)
{
    run->destination_size = destination_size;
    return record_value_after(plan, tensor, tensor->op_count, record, destination, value, run);
}

/* Names the tensor's feature in front of the message of a bad record. */
feedfs_status tensor_blame(const struct plan_tensor *tensor, feedfs_status status, feedfs_error *err);

/* A bad record if the length is past the `most` that `key` allows, and the tensor is not truncated. */
feedfs_status tensor_check_length(const struct plan_tensor *tensor, uint64_t length, uint64_t most,
                                  const char *key, feedfs_error *err);

/* The same for every variable axis of a padded tensor's final value. */
feedfs_status tensor_check_padding(const struct plan_tensor *tensor, const struct value *value,
                                   feedfs_error *err);

/* Writes the extents of the tensor's final value, one for each ragged axis. */
void tensor_extents(const struct plan_tensor *tensor, const struct value *value, uint32_t *extents);

/* For the record table: whether the view keeps the record, and its extents. With `thorough` it
 * also finds every error that a batch could meet under any draw. Without, it decodes as little as it can. */
feedfs_status record_inspect(const struct plan *plan, struct slice bytes, uint64_t number, bool thorough,
                             bool *kept, uint32_t *extents, struct run *run);

/* The part of that which needs only the extents: whether `pack` and `max_values` can take them. */
feedfs_status record_check_fit(const struct plan *plan, const uint32_t *extents, feedfs_error *err);

#endif
