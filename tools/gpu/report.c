/* What a stager says of its work. */
#include <inttypes.h>

#include "cache/system/host_mode.h"
#include "tools/gpu/stager_state.h"

/* The reason that holds for the most pictures comes first. */
static const char *why_host_decodes(const feedfs_stager *stager)
{
    static const char *const refusals[PARCEL_REFUSALS] = {
        [PARCEL_NO_DECODER] = "the engine leaves every JPEG to libjpeg",
        [PARCEL_FOREIGN] = "a picture was not a clean baseline JPEG",
        [PARCEL_TOO_SMALL] = "a JPEG was too small for its entry points to be kept",
        [PARCEL_NEW] = ("a JPEG had no entry points yet; the first epoch or `feedfs warm` learns them, "
                        "if the cache folder can be written"),
        [PARCEL_PADS] = "a crop reached outside its picture",
        [PARCEL_TOO_LARGE] = "a JPEG was too large",
    };
    const struct uploader *uploader = &stager->uploader;
    if (!stager->wants_decoding)
        return "decoding on the device was not asked for";
    if (stager->why_no_decoding.status != FEEDFS_OK)
        return stager->why_no_decoding.message;
    if (!uploader->launcher.module)
        return uploader->why_no_kernel.message;
    if (uploader->placer.why_no_parcels.status != FEEDFS_OK)
        return uploader->placer.why_no_parcels.message;
    if (uploader->placer.traits_text && !uploader->placer.has_parcels)
        return "the view has no JPEGs, --memory is too small for batches of them, or the batches come as "
               "plain files or from an earlier release";
    return refusals[uploader->counts.last_refusal];
}

struct stager_report stager_report(const feedfs_stager *stager)
{
    const struct uploader *uploader = &stager->uploader;
    struct upload_counts sent = uploader->counts;
    const char *routes[2][2] = {{NULL, "staged"}, {"direct", "mixed"}};
    return (struct stager_report){
        .sent = sent,
        .batches = stager->batches,
        .registrations = uploader->pins.registrations,
        .wait_seconds = (double)stager->wait_ns / 1e9,
        .route = routes[sent.direct_batches > 0][sent.staged_batches > 0],
        .why_staged = sent.staged_batches > 0 ? uploader->pins.why.message : NULL,
        .why_no_kernel = uploader->launcher.module ? NULL : uploader->why_no_kernel.message,
        .why_host_decodes = why_host_decodes(stager),
    };
}

static void add_string(struct text *out, const char *key, const char *value)
{
    text_printf(out, ", \"%s\": ", key);
    if (value)
        text_json_string(out, slice_of(value));
    else
        text_add(out, "null");
}

feedfs_status feedfs_stager_stats(const feedfs_stager *stager, char **json, feedfs_error *err)
{
    struct host_mode host;
    host_mode_suspend(&host);
    struct stager_report report = stager_report(stager);
    struct text out = {0};
    text_printf(&out,
                "{\"batches\": %" PRIu64 ", \"direct_batches\": %" PRIu64 ", \"staged_batches\": %" PRIu64
                ", \"kernel_batches\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"registrations\": %" PRIu64
                ", \"device_decoded\": %" PRIu64 ", \"host_decoded\": %" PRIu64 ", \"wait_seconds\": ",
                report.batches, report.sent.direct_batches, report.sent.staged_batches,
                report.sent.finished_batches, report.sent.bytes, report.registrations,
                report.sent.device_decoded, report.sent.host_decoded);
    text_real(&out, report.wait_seconds, true);
    host_mode_resume(&host);
    add_string(&out, "device", stager->driver.name);
    add_string(&out, "route", report.route);
    add_string(&out, "why_staged", report.why_staged);
    add_string(&out, "why_no_kernel", report.why_no_kernel);
    add_string(&out, "why_host_decodes", report.why_host_decodes);
    add_string(&out, "warning", feedfs_stager_warning(stager));
    text_add(&out, "}\n");
    *json = out.failed ? NULL : out.data;
    if (*json)
        return FEEDFS_OK;
    text_free(&out);
    return error_nomem(err);
}
