#include "tools/gpu/command/passes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cache/system/clock.h"
#include "tools/gpu/compare.h"

#define PINNED_SECONDS 0.25
#define PINNED_BURST 8

static double now_seconds(void)
{
    return (double)clock_ns() / 1e9;
}

static uint64_t number_at(const struct workload *work, uint64_t step)
{
    return step * work->world_size + work->rank;
}

feedfs_status time_stager(const struct workload *work, feedfs_stager *stager, struct timing *out,
                          feedfs_error *err)
{
    double start = now_seconds();
    for (uint64_t step = 0; step < work->steps; step++) {
        feedfs_batch *batch;
        TRY(feedfs_stager_take(stager, work->epoch, number_at(work, step), NULL, &batch, err));
        feedfs_batch_release(batch);
    }
    TRY(DRIVER_CALL(work->driver, err, cuStreamSynchronize, NULL));
    struct stager_report report = stager_report(stager);
    double share = (double)work->steps / (double)(report.sent.direct_batches + report.sent.staged_batches);
    *out = (struct timing){work->steps, (uint64_t)((double)report.sent.bytes * share), now_seconds() - start,
                           report.wait_seconds};
    return FEEDFS_OK;
}

static feedfs_status free_buffer(struct device_buffer *buffer, const struct driver *driver,
                                 feedfs_status status, feedfs_error *err)
{
    feedfs_status waited = DRIVER_CALL(driver, status == FEEDFS_OK ? err : NULL, cuStreamSynchronize, NULL);
    device_buffer_free(buffer, driver);
    return status == FEEDFS_OK ? waited : status;
}

static feedfs_status copy_pageable(const feedfs_batch *batch, struct device_buffer *buffer,
                                   const struct driver *driver, uint64_t *bytes, feedfs_error *err)
{
    for (size_t i = 0; i < feedfs_batch_tensor_count(batch); i++) {
        const feedfs_tensor *tensor = feedfs_batch_tensor_at(batch, i);
        uint64_t size = feedfs_tensor_bytes(tensor);
        TRY(device_buffer_reserve(buffer, driver, NULL, size, err));
        if (size > 0)
            TRY(DRIVER_CALL(driver, err, cuMemcpyHtoD, buffer->address, feedfs_tensor_data(tensor), size));
        *bytes += size;
    }
    return FEEDFS_OK;
}

feedfs_status time_pageable(const struct workload *work, struct timing *out, feedfs_error *err)
{
    struct device_buffer buffer = {0};
    feedfs_status status = FEEDFS_OK;
    double start = now_seconds();
    *out = (struct timing){.batches = work->steps};
    for (uint64_t step = 0; step < work->steps && status == FEEDFS_OK; step++) {
        feedfs_batch *batch;
        double asked = now_seconds();
        status = feedfs_view_take(work->view, work->epoch, number_at(work, step), &batch, err);
        out->wait_seconds += now_seconds() - asked;
        if (status == FEEDFS_OK)
            status = copy_pageable(batch, &buffer, work->driver, &out->bytes, err);
        feedfs_batch_release(batch);
    }
    status = free_buffer(&buffer, work->driver, status, err);
    out->seconds = now_seconds() - start;
    return status;
}

static feedfs_status copy_pinned(const struct driver *driver, struct device_buffer *buffer,
                                 const void *source, uint64_t size, struct timing *out, feedfs_error *err)
{
    TRY(device_buffer_reserve(buffer, driver, NULL, size, err));
    *out = (struct timing){0};
    for (double start = now_seconds(); out->seconds < PINNED_SECONDS; out->seconds = now_seconds() - start) {
        for (int i = 0; i < PINNED_BURST; i++)
            TRY(DRIVER_CALL(driver, err, cuMemcpyHtoDAsync, buffer->address, source, size, NULL));
        TRY(DRIVER_CALL(driver, err, cuStreamSynchronize, NULL));
        out->batches += PINNED_BURST;
        out->bytes += PINNED_BURST * size;
    }
    return FEEDFS_OK;
}

feedfs_status time_pinned(const struct driver *driver, uint64_t size, struct timing *out, feedfs_error *err)
{
    struct device_buffer buffer = {0};
    void *source;
    TRY(DRIVER_CALL(driver, err, cuMemHostAlloc, &source, size, 0));
    memset(source, 1, size);
    feedfs_status status =
        free_buffer(&buffer, driver, copy_pinned(driver, &buffer, source, size, out, err), err);
    driver->cuMemFreeHost(source);
    return status;
}

feedfs_status verify_stager(const struct workload *work, feedfs_stager *stager, feedfs_error *err)
{
    for (uint64_t step = 0; step < work->steps; step++) {
        uint64_t number = number_at(work, step);
        feedfs_batch *staged, *wanted;
        TRY(feedfs_stager_take(stager, work->epoch, number, NULL, &staged, err));
        feedfs_status status = feedfs_view_take(work->view, work->epoch, number, &wanted, err);
        feedfs_error difference;
        if (status == FEEDFS_OK)
            status = compare_batches(work->driver, NULL, staged, wanted, &difference, err);
        if (status == FEEDFS_OK && difference.status != FEEDFS_OK)
            status = error_set(err, difference.status, "batch %" PRIu64 ": %s", number, difference.message);
        feedfs_batch_release(wanted);
        feedfs_batch_release(staged);
        TRY(status);
    }
    return FEEDFS_OK;
}
