#include "tools/gpu/uploader.h"

#include <stdlib.h>
#include <unistd.h>

#include "cache/system/file.h"
#include "cache/system/machine.h"

/* Pinned pages cannot be reclaimed, and those of dropped slots are outside the engine's budget. */
#define PINNED_SHARE_OF_MEMORY 4

static bool is_disabled(const char *feature, feedfs_error *why)
{
    const char *list = getenv("FEEDFS_GPU_DISABLE");
    if (!list || !strstr(list, feature))
        return false;
    error_format(why, FEEDFS_ERR_DEVICE, 0, "FEEDFS_GPU_DISABLE names %s", feature);
    return true;
}

feedfs_status uploader_open(struct uploader *uploader, const struct driver *driver, feedfs_error *err)
{
    uploader->driver = driver;
    TRY(DRIVER_CALL(driver, err, cuStreamCreate, &uploader->stream, CUDA_STREAM_NON_BLOCKING));
    for (struct upload_lane *lane = uploader->lanes; lane < uploader->lanes + UPLOAD_LANES; lane++)
        TRY(DRIVER_CALL(driver, err, cuEventCreate, &lane->copied,
                        CUDA_EVENT_NO_TIMING | CUDA_EVENT_BLOCKING_SYNC));
    pins_init(&uploader->pins, driver, machine_memory() / PINNED_SHARE_OF_MEMORY);
    uploader->pins.refused |= is_disabled("pinning", &uploader->pins.why);
    if (!is_disabled("kernel", &uploader->why_no_kernel))
        launcher_load(&uploader->launcher, driver, &uploader->why_no_kernel);
    return FEEDFS_OK;
}

/* The copy has ended, so the engine may now write another batch into the slot. */
static void free_lane(struct upload_lane *lane)
{
    if (lane->pin) {
        lane->pin->copies--;
        close(lane->ticket);
    }
    lane->pin = NULL;
    lane->busy = false;
}

void uploader_poll(struct uploader *uploader)
{
    for (struct upload_lane *lane = uploader->lanes; lane < uploader->lanes + UPLOAD_LANES; lane++)
        if (lane->busy && uploader->driver->cuEventQuery(lane->copied) == CUDA_OK)
            free_lane(lane);
}

/* The wait fails only if the context is lost, and then no copy is running either. */
static void drain(struct uploader *uploader)
{
    uploader->driver->cuStreamSynchronize(uploader->stream);
    for (struct upload_lane *lane = uploader->lanes; lane < uploader->lanes + UPLOAD_LANES; lane++)
        free_lane(lane);
}

void uploader_give_up_kernels(struct uploader *uploader, const feedfs_error *why)
{
    drain(uploader);
    launcher_unload(&uploader->launcher);
    uploader->why_no_kernel = *why;
}

void uploader_give_up_pins(struct uploader *uploader, const feedfs_error *why)
{
    drain(uploader);
    pins_free(&uploader->pins, uploader->driver);
    uploader->pins.refused = true;
    uploader->pins.why = *why;
}

void uploader_close(struct uploader *uploader)
{
    const struct driver *driver = uploader->driver;
    if (!uploader->stream)
        return;
    drain(uploader);
    for (struct upload_lane *lane = uploader->lanes; lane < uploader->lanes + UPLOAD_LANES; lane++) {
        if (lane->staging)
            driver->cuMemFreeHost(lane->staging);
        if (lane->copied)
            driver->cuEventDestroy(lane->copied);
    }
    pins_free(&uploader->pins, driver);
    launcher_unload(&uploader->launcher);
    device_buffer_free(&uploader->scratch, driver);
    placer_free(&uploader->placer);
    driver->cuStreamDestroy(uploader->stream);
    uploader->stream = NULL;
}

static feedfs_status read_into_staging(struct upload_lane *lane, const struct driver *driver,
                                       const struct delivery *delivery,
                                       const struct device_placement *placement, feedfs_error *err)
{
    if (lane->staging_capacity < delivery->size) {
        uint64_t capacity = grown_capacity(lane->staging_capacity, delivery->size);
        void *staging;
        if (lane->staging)
            driver->cuMemFreeHost(lane->staging);
        lane->staging = NULL;
        lane->staging_capacity = 0;
        TRY(DRIVER_CALL(driver, err, cuMemHostAlloc, &staging, capacity, 0));
        lane->staging = staging;
        lane->staging_capacity = capacity;
    }
    for (size_t i = 0; i < placement->piece_count; i++) {
        struct device_piece piece = placement->pieces[i];
        ssize_t got =
            read_fully(delivery->ticket, (uint8_t *)lane->staging + piece.from, piece.size, piece.from);
        if (got < 0)
            return error_sys(err, errno, "cannot read the batch");
        if ((uint64_t)got < piece.size)
            return error_set(err, FEEDFS_ERR_DATA, "the batch file was cut short while it was being read");
    }
    return FEEDFS_OK;
}

static feedfs_status load_lane(struct uploader *uploader, struct upload_lane *lane, struct delivery *delivery,
                               const struct device_placement *placement, feedfs_error *err)
{
    if (lane->busy)
        TRY(DRIVER_CALL(uploader->driver, err, cuEventSynchronize, lane->copied));
    free_lane(lane);
    lane->pin = pins_take(&uploader->pins, uploader->driver, delivery);
    if (lane->pin) {
        lane->ticket = delivery->ticket;
        delivery->ticket = -1;
    } else {
        TRY(read_into_staging(lane, uploader->driver, delivery, placement, err));
    }
    lane->busy = true;
    return FEEDFS_OK;
}

static feedfs_status queue_job(struct uploader *uploader, struct device_job job, const struct block *block,
                               feedfs_error *err)
{
    cuda_address scratch = uploader->scratch.address;
    job.parcels.tensor += scratch;
    job.parcels.scratch += scratch;
    job.parcels.pictures += scratch;
    if (job.has_parcels)
        TRY(launch_parcels(&uploader->launcher, &job.parcels, uploader->stream, err));
    job.finish.src += scratch;
    job.finish.dst += block->address;
    return launch_finish(&uploader->launcher, &job.finish, uploader->stream, err);
}

static feedfs_status queue_work(struct uploader *uploader, const struct upload_lane *lane,
                                const struct device_placement *placement, const struct block *block,
                                feedfs_error *err)
{
    const struct driver *driver = uploader->driver;
    const uint8_t *source = lane->pin ? lane->pin->memory : lane->staging;
    TRY(DRIVER_CALL(driver, err, cuStreamWaitEvent, uploader->stream, block->idle, 0));
    for (size_t i = 0; i < placement->piece_count; i++) {
        struct device_piece piece = placement->pieces[i];
        cuda_address base = piece.is_scratch ? uploader->scratch.address : block->address;
        TRY(DRIVER_CALL(driver, err, cuMemcpyHtoDAsync, base + piece.to, source + piece.from, piece.size,
                        uploader->stream));
        uploader->counts.bytes += piece.size;
    }
    TRY(DRIVER_CALL(driver, err, cuEventRecord, lane->copied, uploader->stream));
    for (size_t i = 0; i < placement->job_count; i++)
        TRY(queue_job(uploader, placement->jobs[i], block, err));
    return DRIVER_CALL(driver, err, cuEventRecord, block->idle, uploader->stream);
}

/* Returns the batch's ways. */
static unsigned count_batch(struct upload_counts *counts, const struct device_placement *placement,
                            bool is_direct)
{
    ++*(is_direct ? &counts->direct_batches : &counts->staged_batches);
    counts->finished_batches += placement->job_count > 0;
    counts->device_decoded += placement->rows[PARCEL_SENT];
    for (enum parcel_refusal refusal = PARCEL_SENT + 1; refusal < PARCEL_REFUSALS; refusal++) {
        counts->host_decoded += placement->rows[refusal];
        counts->last_refusal = placement->rows[refusal] ? refusal : counts->last_refusal;
    }
    return (is_direct ? WAY_DIRECT : WAY_STAGED) | (placement->job_count > 0 ? WAY_FINISHED : 0) |
           (placement->rows[PARCEL_SENT] > 0 ? WAY_DECODED : 0);
}

feedfs_status uploader_send(struct uploader *uploader, struct delivery *delivery, struct batch_file *header,
                            struct blocks *blocks, struct block **out, unsigned *ways, feedfs_error *err)
{
    struct device_placement placement;
    struct block *block;
    struct upload_lane *lane = &uploader->lanes[uploader->next_lane];
    TRY(placer_place(&uploader->placer, delivery->ticket, header, &placement, err));
    if (placement.job_count > 0 && !uploader->launcher.module)
        return error_set(err, FEEDFS_ERR_DEVICE, "the batch needs the GPU kernel: %s",
                         uploader->why_no_kernel.message);
    TRY(device_buffer_reserve(&uploader->scratch, uploader->driver, uploader->stream, placement.scratch_size,
                              err));
    TRY(blocks_take(blocks, uploader->driver, placement.size, &block, err));

    feedfs_status status = load_lane(uploader, lane, delivery, &placement, err);
    if (status == FEEDFS_OK)
        status = queue_work(uploader, lane, &placement, block, err);
    if (status != FEEDFS_OK) {
        drain(uploader); /* no event covers what was queued before the failure */
        blocks_give_back(blocks, block);
        return status;
    }
    uploader->next_lane = (uploader->next_lane + 1) % UPLOAD_LANES;
    *ways = count_batch(&uploader->counts, &placement, lane->pin);
    if (header->rows == 0) /* a batch of padding proves nothing */
        *ways = 0;
    *out = block;
    return FEEDFS_OK;
}
