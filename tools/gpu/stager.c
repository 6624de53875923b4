/* Keeps a view's next batches on their way to the GPU. It has no thread: a driver call from one would break
 * a CUDA graph that the trainer is capturing. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/system/clock.h"
#include "cache/system/file.h"
#include "cache/system/host_mode.h"
#include "tools/client/batch.h"
#include "tools/gpu/stager_state.h"

/* The owner of a staged batch: it keeps the batch's block from being reused. */
struct staged {
    struct batch_owner owner;
    feedfs_stager *stager;
    struct block *block;
    bool is_taken;
    cuda_stream stream;
};

static feedfs_status enter(const feedfs_stager *stager, feedfs_error *err)
{
    if (stager->process != getpid())
        return error_set(
            err, FEEDFS_ERR_USAGE,
            "CUDA does not survive fork: start this process with spawn, and make the loader in it");
    return driver_enter(&stager->driver, err);
}

static void drop_reference(feedfs_stager *stager)
{
    if (atomic_fetch_sub(&stager->references, 1) != 1)
        return;
    bool entered = enter(stager, NULL) == FEEDFS_OK;
    blocks_free_spares(&stager->blocks, &stager->driver);
    if (entered)
        driver_leave(&stager->driver);
    driver_close(&stager->driver);
    pthread_mutex_destroy(&stager->blocks.lock);
    free(stager);
}

static void release_staged(struct batch_owner *owner)
{
    struct staged *staged = (struct staged *)owner;
    feedfs_stager *stager = staged->stager;
    const struct driver *driver = &stager->driver;
    if (stager->process == getpid()) {
        bool entered = enter(stager, NULL) == FEEDFS_OK;
        if (staged->is_taken && driver->cuEventRecord(staged->block->idle, staged->stream) != CUDA_OK)
            driver->cuCtxSynchronize();
        if (entered)
            driver_leave(driver);
        blocks_give_back(&stager->blocks, staged->block);
        drop_reference(stager);
    }
    free(staged);
}

static struct staged *staged_of(const feedfs_batch *batch)
{
    return (struct staged *)batch->owner;
}

/* Takes over the block, whatever happens. */
static feedfs_status wrap(feedfs_batch **out, feedfs_stager *stager, struct block *block,
                          struct batch_file *header, feedfs_error *err)
{
    struct staged *staged = malloc(sizeof *staged);
    if (!staged) {
        blocks_give_back(&stager->blocks, block);
        return error_nomem(err);
    }
    *staged = (struct staged){.owner = {release_staged}, .stager = stager, .block = block};
    atomic_fetch_add(&stager->references, 1);
    return client_batch_adopt(out, header, (uint8_t *)(uintptr_t)block->address, &staged->owner, err);
}

static feedfs_status check_fits_32_bits(const struct file_tensor *tensor, int fd, feedfs_error *err)
{
    uint64_t values[2048], bias = tensor->dtype == FEEDFS_INT64 ? (uint64_t)1 << 31 : 0, all = 0;
    for (uint64_t done = 0; done < tensor->size; done += sizeof values) {
        size_t size = min_u64(tensor->size - done, sizeof values);
        ssize_t got = read_fully(fd, values, size, tensor->offset + done);
        if (got != (ssize_t)size)
            return error_sys(err, got < 0 ? errno : EIO, "cannot read the batch");
        for (size_t i = 0; i < size / sizeof *values; i++)
            all |= values[i] + bias;
    }
    if (all > UINT32_MAX)
        return error_set(err, FEEDFS_ERR_DATA,
                         "tensor '%s' has values that do not fit the 32 bits that JAX would make of it; set "
                         "jax_enable_x64, or bring them into range with `mod` or `hash` in the spec",
                         tensor->name);
    return FEEDFS_OK;
}

static feedfs_status upload(feedfs_stager *stager, struct delivery *delivery, struct batch_file *header,
                            feedfs_batch **out, unsigned *ways, feedfs_error *err)
{
    for (size_t i = 0; stager->needs_32_bits && i < header->tensor_count; i++)
        if (header->tensors[i].dtype == FEEDFS_INT64 || header->tensors[i].dtype == FEEDFS_UINT64)
            TRY(check_fits_32_bits(&header->tensors[i], delivery->ticket, err));
    struct block *block;
    TRY(uploader_send(&stager->uploader, delivery, header, &stager->blocks, &block, ways, err));
    return wrap(out, stager, block, header, err);
}

static feedfs_status send_once(feedfs_stager *stager, uint64_t epoch, uint64_t number, feedfs_batch **out,
                               unsigned *ways, feedfs_error *err)
{
    struct delivery delivery;
    struct batch_file header = {0};
    uint64_t start = clock_ns();
    feedfs_status status = client_receive(stager->view, epoch, number, &delivery, &header, err);
    stager->wait_ns += clock_ns() - start;
    if (status == FEEDFS_OK) {
        IN_PLAIN_MODE(status = upload(stager, &delivery, &header, out, ways, err));
        if (status != FEEDFS_OK)
            error_prefix(err, "batch %" PRIu64 " of epoch %" PRIu64, number, epoch);
        delivery_close(&delivery);
    }
    batch_file_free(&header);
    return status;
}

static void end_trial(feedfs_stager *stager)
{
    feedfs_batch_release(stager->on_trial);
    stager->on_trial = NULL;
}

static feedfs_status send_batch(feedfs_stager *stager, uint64_t epoch, uint64_t number, feedfs_batch **out,
                                feedfs_error *err)
{
    feedfs_batch **trial = &stager->on_trial;
    if (*trial && (feedfs_batch_epoch(*trial) != epoch || feedfs_batch_number(*trial) != number))
        end_trial(stager);
    for (;; end_trial(stager)) {
        bool is_right;
        TRY(stager_connect(stager, stager->view, err));
        if (!*trial)
            TRY(send_once(stager, epoch, number, trial, &stager->trial_ways, err));
        TRY(stager_prove(stager, *trial, stager->trial_ways, &is_right, err));
        if (is_right)
            break;
    }
    *out = *trial;
    *trial = NULL;
    return FEEDFS_OK;
}

/* Sends only batches that the engine has finished, so that the caller waits for a later batch only when that
 * has to prove a way. */
static void send_ahead(feedfs_stager *stager, uint64_t epoch, uint64_t taken)
{
    uint64_t batches = feedfs_view_batches(stager->view);
    while (stager->stride > 0 && stager->ahead_count < BATCHES_AHEAD) {
        uint64_t last = stager->ahead_count ? stager->ahead[stager->ahead_count - 1].number : taken;
        if (last >= batches || stager->stride >= batches - last ||
            !client_is_ready(stager->view, epoch, last + stager->stride))
            return;
        struct sent_ahead *next = &stager->ahead[stager->ahead_count];
        next->epoch = epoch;
        next->number = last + stager->stride;
        next->batch = NULL;
        next->status = send_batch(stager, epoch, next->number, &next->batch, &next->error);
        if (next->status == FEEDFS_ERR_STOPPED)
            return;
        stager->ahead_count++;
    }
}

static void forget_ahead(feedfs_stager *stager)
{
    while (stager->ahead_count > 0)
        feedfs_batch_release(stager->ahead[--stager->ahead_count].batch);
}

static feedfs_status find_or_send(feedfs_stager *stager, uint64_t epoch, uint64_t number, feedfs_batch **out,
                                  feedfs_error *err)
{
    struct sent_ahead *first = stager->ahead;
    if (stager->ahead_count == 0 || first->epoch != epoch || first->number != number) {
        forget_ahead(stager);
        return send_batch(stager, epoch, number, out, err);
    }
    feedfs_status status = first->status;
    if (status == FEEDFS_OK)
        *out = first->batch;
    else if (err)
        *err = first->error;
    memmove(first, first + 1, --stager->ahead_count * sizeof *first);
    return status;
}

static feedfs_status take(feedfs_stager *stager, uint64_t epoch, uint64_t number, cuda_stream stream,
                          feedfs_batch **out, feedfs_error *err)
{
    uploader_poll(&stager->uploader);
    TRY(find_or_send(stager, epoch, number, out, err));
    struct staged *staged = staged_of(*out);
    TRY(DRIVER_CALL(&stager->driver, err, cuStreamWaitEvent, stream, staged->block->idle, 0));
    staged->is_taken = true;
    staged->stream = stream;
    stager->batches++;
    send_ahead(stager, epoch, number);
    return FEEDFS_OK;
}

feedfs_status feedfs_stager_take(feedfs_stager *stager, uint64_t epoch, uint64_t number, void *stream,
                                 feedfs_batch **out, feedfs_error *err)
{
    *out = NULL;
    TRY(enter(stager, err));
    feedfs_status status = take(stager, epoch, number, stream, out, err);
    driver_leave(&stager->driver);
    return client_batch_result(out, status);
}

static feedfs_status start(feedfs_stager *stager, const feedfs_view *view, feedfs_error *err)
{
    TRY(enter(stager, err));
    feedfs_status status = uploader_open(&stager->uploader, &stager->driver, err);
    driver_leave(&stager->driver);
    TRY(status);
    return stager_connect(stager, view, err);
}

feedfs_status feedfs_stager_open(feedfs_stager **out, const feedfs_view *view, int device, feedfs_error *err)
{
    struct driver driver;
    *out = NULL;
    TRY(driver_open(&driver, device, err));
    feedfs_stager *stager = malloc(sizeof *stager);
    if (!stager) {
        driver_close(&driver);
        return error_nomem(err);
    }
    *stager = (feedfs_stager){.references = 1,
                              .process = getpid(),
                              .driver = driver,
                              .blocks.lock = PTHREAD_MUTEX_INITIALIZER,
                              .stride = 1};
    link_init(&stager->blocks.spares);
    feedfs_status status = start(stager, view, err);
    if (status == FEEDFS_OK)
        *out = stager;
    else
        feedfs_stager_close(stager);
    return status;
}

/* A forked child owns none of the driver's objects, and leaves them all alone. */
void feedfs_stager_close(feedfs_stager *stager)
{
    if (!stager)
        return;
    feedfs_view_close(stager->view);
    feedfs_view_close(stager->plain_view);
    text_free(&stager->warning);
    if (stager->process != getpid())
        return;
    forget_ahead(stager);
    end_trial(stager);
    bool entered = enter(stager, NULL) == FEEDFS_OK;
    uploader_close(&stager->uploader);
    blocks_free_spares(&stager->blocks, &stager->driver);
    if (entered)
        driver_leave(&stager->driver);
    drop_reference(stager);
}

void feedfs_stager_set_stride(feedfs_stager *stager, uint64_t stride)
{
    stager->stride = stride;
    feedfs_view_set_stride(stager->view, stride);
}

void feedfs_stager_set_timeout(feedfs_stager *stager, unsigned milliseconds)
{
    stager->timeout_ms = milliseconds;
    feedfs_view_set_timeout(stager->view, milliseconds);
}

feedfs_status feedfs_stager_set_decode(feedfs_stager *stager, feedfs_decode where, feedfs_error *err)
{
    if (where != FEEDFS_DECODE_HOST && where != FEEDFS_DECODE_DEVICE)
        return error_set(err, FEEDFS_ERR_USAGE, "%d is no feedfs_decode", (int)where);
    stager->wants_decoding = where == FEEDFS_DECODE_DEVICE;
    return stager_connect(stager, stager->view, err);
}

void stager_need_32_bits(feedfs_stager *stager)
{
    stager->needs_32_bits = true;
}

feedfs_status staged_share(const feedfs_batch *batch, cuda_stream stream, feedfs_error *err)
{
    const struct staged *staged = staged_of(batch);
    const struct driver *driver = &staged->stager->driver;
    TRY(enter(staged->stager, err));
    feedfs_status status = DRIVER_CALL(driver, err, cuStreamWaitEvent, stream, staged->block->idle, 0);
    driver_leave(driver);
    return status;
}

feedfs_status staged_copy(const feedfs_batch *batch, const feedfs_tensor *tensor, cuda_address dst,
                          feedfs_error *err)
{
    const struct staged *staged = staged_of(batch);
    const struct driver *driver = &staged->stager->driver;
    if (feedfs_tensor_bytes(tensor) == 0)
        return FEEDFS_OK;
    TRY(enter(staged->stager, err));
    feedfs_status status =
        DRIVER_CALL(driver, err, cuMemcpyDtoDAsync, dst, (uintptr_t)feedfs_tensor_data(tensor),
                    feedfs_tensor_bytes(tensor), staged->stream);
    driver_leave(driver);
    return status;
}
