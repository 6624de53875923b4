/* A view, and the choice of the route by which its batches come. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cache/system/host_mode.h"
#include "codec/base/json_load.h"
#include "fs/handoff/handoff.h"
#include "fs/handoff/protocol.h"
#include "fs/order/order.h"
#include "tools/client/batch.h"
#include "tools/client/channel.h"
#include "tools/client/folder.h"

/* How long a server may take to answer a hello. A mount gets less, since its files can be read instead. */
#define MOUNT_HELLO_MS 10000
#define SOURCE_HELLO_MS 60000

#define HAS_CHANGED "%s: its data or spec has changed since it was opened"

struct view_facts {
    char fingerprint[65];
    uint64_t batches;
    enum last_batch last_batch;
};

struct feedfs_view {
    char *place; /* a folder's absolute path, or with `address` the name of a source's view */
    char *address;
    enum deferral deferral;

    struct text info;
    struct view_facts facts;

    struct channel channel;
    struct map_cache *maps;

    /* With no channel, files are read until the next epoch or failure, and then a route is sought again. */
    bool reads_files;
    uint64_t files_epoch;
    struct stat info_stamp; /* of info.json, just before it was last accepted */
};

const char *feedfs_version(void)
{
    return FEEDFS_VERSION;
}

static bool parse_facts(json_t *root, struct view_facts *facts)
{
    static const char *const policies[] = {LAST_BATCH_WORDS};
    const char *fingerprint, *policy;
    double batches;
    if (json_unpack(root, "{s:s,s:s,s:F}", "fingerprint", &fingerprint, "last_batch", &policy, "batches",
                    &batches) != 0 ||
        strlen(fingerprint) >= sizeof facts->fingerprint || batches < 0 || batches >= 0x1p53)
        return false;
    memcpy(facts->fingerprint, fingerprint, strlen(fingerprint) + 1);
    facts->batches = (uint64_t)batches;
    for (facts->last_batch = 0; facts->last_batch < COUNT_OF(policies); facts->last_batch++)
        if (strcmp(policy, policies[facts->last_batch]) == 0)
            return true;
    return false;
}

/* The first info says what the view is, and any later one must agree. */
static feedfs_status accept_info(feedfs_view *view, struct text *info, feedfs_error *err)
{
    struct view_facts facts;
    json_t *root;
    TRY(json_load_slice(&root, text_slice(info), JSON_DECODE_INT_AS_REAL, err)); /* a seed may pass int64 */
    bool is_valid = parse_facts(root, &facts);
    json_decref(root);
    if (!is_valid)
        return error_set(err, FEEDFS_ERR_DATA, "%s: its info.json is damaged, or not feedfs's", view->place);
    if (view->info.data && strcmp(facts.fingerprint, view->facts.fingerprint) != 0)
        return error_set(err, FEEDFS_ERR_IO, HAS_CHANGED, view->place);
    if (!view->info.data) {
        view->info = *info;
        *info = (struct text){0};
        view->facts = facts;
        view->channel.batches = facts.batches;
    }
    return FEEDFS_OK;
}

static feedfs_status open_channel(feedfs_view *view, const char *address, const char *name, unsigned hello_ms,
                                  feedfs_error *err)
{
    int fd;
    TRY(channel_open(&view->channel, address, name, view->deferral, hello_ms, &fd, err));
    struct text info = {0};
    lseek(fd, 0, SEEK_SET); /* a server of version 0.1.0 leaves it at the end */
    int failure = text_file_read_fd(&info, fd, MAX_TEXT_BYTES);
    feedfs_status status;
    if (failure)
        status = error_sys(err, failure, "cannot read the view's description");
    else
        IN_PLAIN_MODE(status = accept_info(view, &info, err));
    text_free(&info);
    if (status != FEEDFS_OK)
        channel_close(&view->channel);
    return status;
}

static bool connect_by_xattr(feedfs_view *view)
{
    char value[HANDOFF_ADDRESS_SIZE + 1 + HANDOFF_VIEW_CAPACITY];
    ssize_t size = getxattr(view->place, HANDOFF_XATTR, value, sizeof value - 1);
    if (size <= (ssize_t)HANDOFF_ADDRESS_SIZE)
        return false;
    value[size] = value[HANDOFF_ADDRESS_SIZE] = 0;
    return open_channel(view, value, value + HANDOFF_ADDRESS_SIZE + 1, MOUNT_HELLO_MS, NULL) == FEEDFS_OK;
}

static feedfs_status check_folder(feedfs_view *view, feedfs_error *err)
{
    struct stat stamp = folder_stamp_info(view->place);
    struct text info = {0};
    feedfs_status status = folder_read_info(view->place, &info, err);
    if (status == FEEDFS_OK)
        IN_PLAIN_MODE(status = accept_info(view, &info, err));
    if (status == FEEDFS_OK)
        view->info_stamp = stamp;
    text_free(&info);
    return status;
}

static feedfs_status find_route(feedfs_view *view, feedfs_error *err)
{
    view->reads_files = false;
    if (view->address) {
        TRY(open_channel(view, view->address, view->place, SOURCE_HELLO_MS, err));
        view->channel.knows_server = true;
        return FEEDFS_OK;
    }
    TRY(check_folder(view, err));
    view->reads_files = !connect_by_xattr(view);
    return FEEDFS_OK;
}

static feedfs_status open_view(feedfs_view **out, const char *address, const char *place,
                               enum deferral deferral, feedfs_error *err)
{
    *out = NULL;
    feedfs_view *view = malloc(sizeof *view);
    if (!view)
        return error_nomem(err);
    *view = (feedfs_view){
        .place = strdup(place),
        .address = address ? strdup(address) : NULL,
        .deferral = deferral,
        .channel = {.socket = UNFORKED_NONE, .stride = 1, .wants_anchors = true},
        .maps = map_cache_new(),
    };
    bool has_memory = view->place && view->maps && (view->address || !address);
    feedfs_status status = has_memory ? find_route(view, err) : error_nomem(err);
    if (status == FEEDFS_OK)
        *out = view;
    else
        feedfs_view_close(view);
    return status;
}

feedfs_status feedfs_view_open(feedfs_view **out, const char *folder, feedfs_error *err)
{
    char *absolute = realpath(folder, NULL); /* where this fails, so will the open, and it says more */
    feedfs_status status = open_view(out, NULL, absolute ? absolute : folder, DEFER_NOTHING, err);
    free(absolute);
    return status;
}

feedfs_status feedfs_view_connect(feedfs_view **out, const char *address, const char *name, feedfs_error *err)
{
    return open_view(out, address ? address : "", name ? name : "", DEFER_NOTHING, err);
}

feedfs_status client_open_for_device(feedfs_view **out, const feedfs_view *view, enum deferral deferral,
                                     feedfs_error *err)
{
    TRY(open_view(out, view->address, view->place, deferral, err));
    if (strcmp((*out)->facts.fingerprint, view->facts.fingerprint) == 0)
        return FEEDFS_OK;
    feedfs_view_close(*out);
    *out = NULL;
    return error_set(err, FEEDFS_ERR_IO, HAS_CHANGED, view->place);
}

void feedfs_view_close(feedfs_view *view)
{
    if (!view)
        return;
    channel_close(&view->channel);
    map_cache_close(view->maps);
    text_free(&view->info);
    free(view->address);
    free(view->place);
    free(view);
}

const char *feedfs_view_info(const feedfs_view *view)
{
    return text_string(&view->info);
}

const char *feedfs_view_fingerprint(const feedfs_view *view)
{
    return view->facts.fingerprint;
}

uint64_t feedfs_view_batches(const feedfs_view *view)
{
    return view->facts.batches;
}

uint64_t feedfs_view_steps(const feedfs_view *view, uint64_t first, uint64_t rank, uint64_t world_size)
{
    if (first >= view->facts.batches || rank >= world_size)
        return 0;
    return rank_steps(view->facts.batches - first, view->facts.last_batch, rank, world_size);
}

const char *feedfs_view_route(const feedfs_view *view)
{
    return view->address || channel_is_open(&view->channel) ? "handoff" : "files";
}

void feedfs_view_set_stride(feedfs_view *view, uint64_t stride)
{
    view->channel.stride = stride;
}

void feedfs_view_set_timeout(feedfs_view *view, unsigned milliseconds)
{
    view->channel.timeout_ms = milliseconds;
}

static feedfs_status check_range(const feedfs_view *view, uint64_t epoch, uint64_t number, feedfs_error *err)
{
    uint64_t padding = view->facts.last_batch == LAST_BATCH_PAD ? MAX_WORLD_SIZE : 0;
    if (epoch > MAX_EPOCH)
        return error_set(err, FEEDFS_ERR_RANGE, "there is no epoch %" PRIu64 ": the last is %" PRIu64, epoch,
                         MAX_EPOCH);
    if (number >= view->facts.batches + padding)
        return error_set(err, FEEDFS_ERR_RANGE, "there is no batch %" PRIu64 ": an epoch has %" PRIu64,
                         number, view->facts.batches);
    return FEEDFS_OK;
}

static feedfs_status take_file(feedfs_view *view, uint64_t epoch, uint64_t number, struct delivery *out,
                               feedfs_error *err)
{
    feedfs_status status;
    do
        status = number < view->facts.batches
                     ? folder_open_batch(view->place, epoch, number, out, err)
                     : folder_make_blank(view->place, view->info.data, epoch, number, out, err);
    while (status == FEEDFS_ERR_STOPPED && view->channel.timeout_ms == 0);
    /* After the open, so that a folder replaced at any time before it is noticed. */
    if (status == FEEDFS_OK && !folder_has_stamp(view->place, &view->info_stamp)) {
        status = check_folder(view, err);
        if (status != FEEDFS_OK)
            delivery_close(out);
    }
    view->reads_files = status == FEEDFS_OK;
    view->files_epoch = epoch;
    return status;
}

/* Whether the hand-off is at fault and not the batch, so that the mount's file may still open. */
static bool is_fault_of_route(const feedfs_view *view, const feedfs_error *error)
{
    return !channel_is_open(&view->channel) || error->sys_errno == ETOOMANYREFS;
}

static feedfs_status deliver(feedfs_view *view, uint64_t epoch, uint64_t number, struct delivery *out,
                             feedfs_error *err)
{
    TRY(check_range(view, epoch, number, err));
    if (!channel_is_open(&view->channel) && !(view->reads_files && view->files_epoch == epoch))
        TRY(find_route(view, err));
    if (!channel_is_open(&view->channel))
        return take_file(view, epoch, number, out, err);

    feedfs_error error;
    feedfs_status status = channel_take(&view->channel, epoch, number, out, &error);
    if (status == FEEDFS_OK)
        return status;
    if (view->address || !is_fault_of_route(view, &error)) {
        if (err)
            *err = error;
        return status;
    }
    channel_close(&view->channel);
    TRY(check_folder(view, err));
    return take_file(view, epoch, number, out, err);
}

/* Names the batch in a failure to read it, and catches a file that was renamed or copied from elsewhere. */
static feedfs_status check_batch(const feedfs_view *view, uint64_t epoch, uint64_t number,
                                 feedfs_status status, const struct batch_file *header, feedfs_error *err)
{
    if (status == FEEDFS_OK && (header->epoch != epoch || header->batch != number))
        status = error_set(err, FEEDFS_ERR_DATA, "the file holds batch %" PRIu64 " of epoch %" PRIu64,
                           header->batch, header->epoch);
    if (status != FEEDFS_OK)
        error_prefix(err, "%s/epoch-%" PRIu64 "/%08" PRIu64 ".safetensors", view->place, epoch, number);
    return status;
}

feedfs_status feedfs_view_take(feedfs_view *view, uint64_t epoch, uint64_t number, feedfs_batch **out,
                               feedfs_error *err)
{
    *out = NULL;
    struct delivery delivery;
    view->channel.wants_anchors = map_cache_is_usable(view->maps);
    TRY(deliver(view, epoch, number, &delivery, err));
    feedfs_status status = client_batch_new(out, view->maps, &delivery, err);
    delivery_close(&delivery);
    status = check_batch(view, epoch, number, status, status == FEEDFS_OK ? &(*out)->file : NULL, err);
    return client_batch_result(out, status);
}

feedfs_status client_receive(feedfs_view *view, uint64_t epoch, uint64_t number, struct delivery *out,
                             struct batch_file *header, feedfs_error *err)
{
    *out = (struct delivery){.ticket = -1, .anchor = -1};
    TRY(deliver(view, epoch, number, out, err));
    feedfs_status status = batch_file_read(header, out->ticket, out->size, err);
    status = check_batch(view, epoch, number, status, header, err);
    if (status != FEEDFS_OK)
        delivery_close(out);
    return status;
}

bool client_is_ready(feedfs_view *view, uint64_t epoch, uint64_t number)
{
    return !channel_is_open(&view->channel) || check_range(view, epoch, number, NULL) != FEEDFS_OK ||
           channel_is_ready(&view->channel, epoch, number);
}
