/* No test can cover every GPU and driver, so each route and kernel proves itself on its first batch. */
#include <inttypes.h>

#include "tools/gpu/compare.h"
#include "tools/gpu/stager_state.h"

feedfs_status stager_connect(feedfs_stager *stager, const feedfs_view *like, feedfs_error *err)
{
    bool decodes = stager->wants_decoding && stager->why_no_decoding.status == FEEDFS_OK;
    enum deferral deferral = !stager->uploader.launcher.module ? DEFER_NOTHING
                             : decodes                         ? DEFER_DECODE
                                                               : DEFER_FINISH;
    if (stager->view && deferral == stager->deferral)
        return FEEDFS_OK;
    feedfs_view *view;
    TRY(client_open_for_device(&view, like, deferral, err));
    feedfs_view_set_stride(view, stager->stride);
    feedfs_view_set_timeout(view, stager->timeout_ms);
    feedfs_view_close(stager->view);
    stager->view = view;
    stager->deferral = deferral;
    return FEEDFS_OK;
}

/* The view stays open after a timeout, so that the next try finds its batch further on. */
static feedfs_status compare_with_cpu(feedfs_stager *stager, const feedfs_batch *batch,
                                      feedfs_error *difference, feedfs_error *err)
{
    if (!stager->plain_view)
        TRY(client_open_for_device(&stager->plain_view, stager->view, DEFER_NOTHING, err));
    feedfs_view_set_stride(stager->plain_view, 0);
    feedfs_view_set_timeout(stager->plain_view, stager->timeout_ms);
    feedfs_batch *wanted;
    TRY(feedfs_view_take(stager->plain_view, feedfs_batch_epoch(batch), feedfs_batch_number(batch), &wanted,
                         err));
    feedfs_status status =
        compare_batches(&stager->driver, stager->uploader.stream, batch, wanted, difference, err);
    feedfs_batch_release(wanted);
    feedfs_view_close(stager->plain_view);
    stager->plain_view = NULL;
    return status;
}

/* Returns what is done in its place, or NULL if there is no other way. */
static const char *give_up(feedfs_stager *stager, unsigned suspects, const feedfs_error *difference)
{
    if (suspects & WAY_DECODED) {
        stager->why_no_decoding = *difference;
        return "the host decodes the JPEGs";
    }
    if (suspects & WAY_FINISHED) {
        uploader_give_up_kernels(&stager->uploader, difference);
        return "the host finishes the pictures";
    }
    if (suspects & WAY_DIRECT) {
        uploader_give_up_pins(&stager->uploader, difference);
        return "batches go through a staging buffer";
    }
    return NULL;
}

feedfs_status stager_prove(feedfs_stager *stager, const feedfs_batch *batch, unsigned ways, bool *is_right,
                           feedfs_error *err)
{
    unsigned suspects = ways & ~stager->proven;
    feedfs_error difference;
    difference.status = FEEDFS_OK;
    if (suspects)
        TRY(compare_with_cpu(stager, batch, &difference, err));
    if ((*is_right = difference.status == FEEDFS_OK)) {
        stager->proven |= ways;
        return FEEDFS_OK;
    }
    error_prefix(&difference, "batch %" PRIu64 " of epoch %" PRIu64, feedfs_batch_number(batch),
                 feedfs_batch_epoch(batch));
    const char *instead = give_up(stager, suspects, &difference);
    if (!instead)
        return error_set(err, FEEDFS_ERR_DEVICE, "%s, even after a plain copy", difference.message);
    text_printf(&stager->warning, "%s%s, so from now on %s", stager->warning.size ? "; " : "",
                difference.message, instead);
    return FEEDFS_OK;
}

const char *feedfs_stager_warning(const feedfs_stager *stager)
{
    return stager->warning.size ? text_string(&stager->warning) : NULL;
}
