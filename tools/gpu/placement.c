#include "tools/gpu/placement.h"

/* They are kept by name, since the order of a view's tensors varies with their sizes. */
static feedfs_status learn_traits(struct placer *placer, const struct batch_file *header, feedfs_error *err)
{
    if (placer->traits_text && strcmp(placer->traits_text, header->traits) == 0)
        return FEEDFS_OK;
    struct arena *arena = &placer->traits_memory;
    const struct tensor_traits *traits;
    arena_reset(arena);
    placer->traits_text = NULL;
    string_map_free(&placer->deferred);
    TRY(batch_file_traits(header, arena, &traits, err));
    for (size_t i = 0; i < header->tensor_count; i++)
        if (traits[i].is_deferred &&
            !string_map_put(&placer->deferred, slice_of(header->tensors[i].name), &traits[i], sizeof *traits))
            return error_nomem(err);
    placer->traits_text = arena_copy(arena, header->traits, strlen(header->traits));
    return placer->traits_text ? FEEDFS_OK : error_nomem(err);
}

static uint64_t reserve(struct device_placement *placement, uint64_t size)
{
    uint64_t offset = round_up(placement->size, DEVICE_ALIGN);
    placement->size = offset + size;
    return offset;
}

/* Neighbours in the file that stay neighbours go in one copy. */
static void add_piece(struct device_placement *placement, struct device_piece piece)
{
    struct device_piece *last =
        placement->piece_count ? &placement->pieces[placement->piece_count - 1] : NULL;
    if (last && last->from + last->size == piece.from && last->to + last->size == piece.to)
        last->size += piece.size;
    else if (piece.size > 0)
        placement->pieces[placement->piece_count++] = piece;
}

feedfs_status placer_place(struct placer *placer, struct batch_file *header, struct device_placement *out,
                           feedfs_error *err)
{
    TRY(learn_traits(placer, header, err));
    arena_reset(&placer->scratch);
    *out = (struct device_placement){
        .pieces = arena_zeroed(&placer->scratch, header->tensor_count, sizeof *out->pieces),
        .jobs = arena_zeroed(&placer->scratch, placer->deferred.count, sizeof *out->jobs)};
    if (!out->pieces || !out->jobs)
        return error_nomem(err);

    for (struct file_tensor *tensor = header->tensors; tensor < header->tensors + header->tensor_count;
         tensor++) {
        struct device_piece piece = {tensor->offset, reserve(out, tensor->size), tensor->size};
        add_piece(out, piece);
        tensor->offset = piece.to;

        const struct tensor_traits *traits = string_map_find(&placer->deferred, slice_of(tensor->name));
        if (!traits)
            continue;
        struct finish_job *job = &out->jobs[out->job_count++];
        if (!finish_plan(job, tensor, traits, header->rows))
            return error_set(err, FEEDFS_ERR_DATA,
                             "tensor '%s' has steps left that this GPU kernel cannot do; use one version of "
                             "feedfs for the mount and the loader",
                             tensor->name);
        job->src = piece.to;
        job->dst = tensor->offset = reserve(out, tensor->size);
    }
    return FEEDFS_OK;
}

void placer_free(struct placer *placer)
{
    arena_free(&placer->scratch);
    arena_free(&placer->traits_memory);
    string_map_free(&placer->deferred);
    *placer = (struct placer){0};
}
