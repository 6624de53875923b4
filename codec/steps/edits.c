#include "codec/steps/edits.h"

#include <assert.h>

feedfs_status edits_check(struct program *program, struct op *op, feedfs_error *err)
{
    if (program->holds_indices)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "it changes colors, and these are palette indices; leave the step out for a mask");
    if (op->in.dtype != FEEDFS_UINT8)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "it takes pictures of uint8, and these are %s; put it before scale and normalize, and "
            "give decode_image `depth: 8` for deeper pictures",
            dtype_name(op->in.dtype));
    if (op->in.picture.channels > MOST_CHANNELS)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "it takes grey or color, with or without alpha, and these pictures have %" PRId64
                         " channels; if channels come first, put `transpose: [1, 2, 0]` before it",
                         op->in.picture.channels);
    return FEEDFS_OK;
}

feedfs_status edits_apply(const struct op *op, const struct edit *edits, size_t count,
                          struct picture *picture, struct run *run)
{
    if (count == 0 || run->shapes_only)
        return FEEDFS_OK;
    struct edit_job job = {.source = *picture,
                           .channels = op->in.picture.channels,
                           .edits = edits,
                           .count = count,
                           .kernels = run->kernels};
    TRY(picture_allocate(picture, &job.pixels, picture_extent(picture), job.channels, run));
    job.temporary = picture_temporary(run);
    return edit_picture(&job, run->err);
}

feedfs_status edits_run_fused(const struct op *ops, size_t count, size_t *done, struct value *value,
                              struct run *run)
{
    struct edit edits[MAX_STEPS * MOST_STEP_EDITS];
    size_t edit_count = 0;
    for (*done = 0; *done < count; ++*done) {
        const struct op *op = &ops[*done];
        if (*done > 0 && !op_happens(op, run))
            continue;
        if (!op->type->edits)
            break;
        struct draw draw = {0};
        if (op->type->draw)
            TRY(picture_draw(op, (struct extent){0}, &draw, run, run->err));
        assert(edit_count + MOST_STEP_EDITS <= COUNT_OF(edits));
        edit_count += op->type->edits(op, &draw, edits + edit_count);
    }
    const struct picture *before = value->items;
    struct picture *after;
    TRY(op_allocate(run, value->count, sizeof *after, &after));
    for (size_t i = 0; i < value->count; i++) {
        after[i] = before[i];
        TRY(edits_apply(ops, edits, edit_count, &after[i], run));
    }
    value->items = after;
    return FEEDFS_OK;
}

feedfs_status edits_run_one(const struct op *op, struct value *value, struct run *run)
{
    size_t done;
    return edits_run_fused(op, 1, &done, value, run);
}

feedfs_status edits_bound(const struct op *op, size_t lane, struct wide_values *ends, struct run *run)
{
    (void)op, (void)lane, (void)run;
    return bound_by_count(ends, UINT8_MAX + 1);
}

struct reach edits_reach(const struct op *op, struct extent size)
{
    (void)size;
    return (struct reach){.draws = op->type->draw ? COUNTLESS_DRAWS : 1};
}
