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
        finisher_load(&uploader->finisher, driver, &uploader->why_no_kernel);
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
    finisher_unload(&uploader->finisher, driver);
    placer_free(&uploader->placer);
    driver->cuStreamDestroy(uploader->stream);
    uploader->stream = NULL;
}

static feedfs_status read_into_staging(struct upload_lane *lane, const struct driver *driver,
                                       const struct delivery *delivery, feedfs_error *err)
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
    ssize_t got = read_fully(delivery->ticket, lane->staging, delivery->size, 0);
    if (got < 0)
        return error_sys(err, errno, "cannot read the batch");
    if ((uint64_t)got < delivery->size)
        return error_set(err, FEEDFS_ERR_DATA, "the batch file was cut short while it was being read");
    return FEEDFS_OK;
}

static feedfs_status load_lane(struct uploader *uploader, struct upload_lane *lane, struct delivery *delivery,
                               feedfs_error *err)
{
    if (lane->busy)
        TRY(DRIVER_CALL(uploader->driver, err, cuEventSynchronize, lane->copied));
    free_lane(lane);
    lane->pin = pins_take(&uploader->pins, uploader->driver, delivery);
    if (lane->pin) {
        lane->ticket = delivery->ticket;
        delivery->ticket = -1;
    } else {
        TRY(read_into_staging(lane, uploader->driver, delivery, err));
    }
    lane->busy = true;
    return FEEDFS_OK;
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
        TRY(DRIVER_CALL(driver, err, cuMemcpyHtoDAsync, block->address + piece.to, source + piece.from,
                        piece.size, uploader->stream));
        uploader->counts.bytes += piece.size;
    }
    TRY(DRIVER_CALL(driver, err, cuEventRecord, lane->copied, uploader->stream));
    for (size_t i = 0; i < placement->job_count; i++) {
        struct finish_job job = placement->jobs[i];
        job.src += block->address;
        job.dst += block->address;
        TRY(finisher_launch(&uploader->finisher, driver, &job, uploader->stream, err));
    }
    return DRIVER_CALL(driver, err, cuEventRecord, block->idle, uploader->stream);
}

feedfs_status uploader_send(struct uploader *uploader, struct delivery *delivery, struct batch_file *header,
                            struct blocks *blocks, struct block **out, feedfs_error *err)
{
    struct device_placement placement;
    struct block *block;
    struct upload_lane *lane = &uploader->lanes[uploader->next_lane];
    TRY(placer_place(&uploader->placer, header, &placement, err));
    if (placement.job_count > 0 && !uploader->finisher.function)
        return error_set(err, FEEDFS_ERR_DEVICE, "the batch needs the GPU kernel: %s",
                         uploader->why_no_kernel.message);
    TRY(blocks_take(blocks, uploader->driver, placement.size, &block, err));

    feedfs_status status = load_lane(uploader, lane, delivery, err);
    if (status == FEEDFS_OK)
        status = queue_work(uploader, lane, &placement, block, err);
    if (status != FEEDFS_OK) {
        drain(uploader); /* no event covers what was queued before the failure */
        blocks_give_back(blocks, block);
        return status;
    }
    uploader->next_lane = (uploader->next_lane + 1) % UPLOAD_LANES;
    if (lane->pin)
        uploader->counts.direct_batches++;
    else
        uploader->counts.staged_batches++;
    if (placement.job_count > 0)
        uploader->counts.finished_batches++;
    *out = block;
    return FEEDFS_OK;
}
