#include "tools/gpu/placement.h"

#include "cache/system/file.h"
#include "tools/gpu/resize_threads.h"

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
    placer->has_parcels = false;
    placer->why_no_parcels.status = FEEDFS_OK;
    for (size_t i = 0; i < header->tensor_count; i++) {
        const char *name = header->tensors[i].name;
        placer->has_parcels |= traits[i].decoded_shape.count > 0;
        if (traits[i].why_host_decodes && placer->why_no_parcels.status == FEEDFS_OK)
            error_format(&placer->why_no_parcels, FEEDFS_ERR_DEVICE, 0, "tensor '%s': %s", name,
                         traits[i].why_host_decodes);
        if (traits[i].is_deferred &&
            !string_map_put(&placer->deferred, slice_of(name), &traits[i], sizeof *traits))
            return error_nomem(err);
    }
    placer->traits_text = arena_copy(arena, header->traits, strlen(header->traits));
    return placer->traits_text ? FEEDFS_OK : error_nomem(err);
}

static uint64_t reserve(uint64_t *total, uint64_t size)
{
    uint64_t offset = round_up(*total, DEVICE_ALIGN);
    *total = offset + size;
    return offset;
}

/* Neighbours in the file that stay neighbours go in one copy. */
static void add_piece(struct device_placement *placement, struct device_piece piece)
{
    struct device_piece *last =
        placement->piece_count ? &placement->pieces[placement->piece_count - 1] : NULL;
    if (last && last->is_scratch == piece.is_scratch && last->from + last->size == piece.from &&
        last->to + last->size == piece.to)
        last->size += piece.size;
    else if (piece.size > 0)
        placement->pieces[placement->piece_count++] = piece;
}

static uint64_t send_to_scratch(struct device_placement *placement, uint64_t from, uint64_t size)
{
    uint64_t to = reserve(&placement->scratch_size, size);
    add_piece(placement, (struct device_piece){from, to, size, true});
    return to;
}

/* Turns `tensor` into the uint8 pictures that its parcels will become. False if the two make no sense. */
static bool place_parcels(struct device_placement *placement, struct parcel_job *job,
                          struct file_tensor *tensor, struct trait_list shape, int fd, uint64_t rows)
{
    struct parcel_tally tally;
    const double *sizes = shape.values;
    if (shape.count != 3 ||
        !(sizes[0] >= 1 && sizes[1] >= 1 && sizes[0] * sizes[1] <= (double)MAX_PICTURE_PIXELS) ||
        !(sizes[2] >= 1 && sizes[2] <= PARCEL_CHANNELS) || tensor->rank != 2 ||
        read_fully(fd, &tally, sizeof tally, tensor->offset) != sizeof tally || tally.used > tensor->size)
        return false;
    *job = (struct parcel_job){.tensor = send_to_scratch(placement, tensor->offset, tally.used),
                               .rows = (uint32_t)rows,
                               .height = (uint32_t)sizes[0],
                               .width = (uint32_t)sizes[1],
                               .channels = (uint32_t)sizes[2],
                               .most_segments = tally.most_segments};
    tensor->rank = 4;
    memcpy(tensor->shape + 1, (uint64_t[]){job->height, job->width, job->channels},
           3 * sizeof *tensor->shape);
    tensor->size = tensor->shape[0] * job->height * job->width * job->channels;
    job->scratch = reserve(&placement->scratch_size, tally.scratch);
    job->pictures = reserve(&placement->scratch_size, tensor->size);
    for (int i = 0; i < PARCEL_REFUSALS; i++)
        placement->rows[i] += tally.rows[i];
    return true;
}

static bool place_job(struct device_placement *placement, struct file_tensor *tensor,
                      const struct tensor_traits *traits, int fd, uint64_t rows)
{
    struct device_job *job = &placement->jobs[placement->job_count++];
    job->has_parcels = traits->decoded_shape.count > 0;
    if (job->has_parcels && !place_parcels(placement, &job->parcels, tensor, traits->decoded_shape, fd, rows))
        return false;
    uint64_t pictures =
        job->has_parcels ? job->parcels.pictures : send_to_scratch(placement, tensor->offset, tensor->size);
    if (!finish_plan(&job->finish, tensor, traits, rows))
        return false;
    job->finish.src = pictures;
    job->finish.dst = tensor->offset = reserve(&placement->size, tensor->size);
    return true;
}

feedfs_status placer_place(struct placer *placer, int fd, struct batch_file *header,
                           struct device_placement *out, feedfs_error *err)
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
        const struct tensor_traits *traits = string_map_find(&placer->deferred, slice_of(tensor->name));
        if (!traits) {
            struct device_piece piece = {tensor->offset, reserve(&out->size, tensor->size), tensor->size,
                                         false};
            add_piece(out, piece);
            tensor->offset = piece.to;
        } else if (!place_job(out, tensor, traits, fd, header->rows)) {
            return error_set(err, FEEDFS_ERR_DATA,
                             "tensor '%s' has steps left that the GPU kernels cannot do; use one version of "
                             "feedfs for the mount and the loader",
                             tensor->name);
        }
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
