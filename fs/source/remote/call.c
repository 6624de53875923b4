#include "fs/source/remote/call.h"

#include <stdio.h>

#include "fs/source/remote/retries.h"
#include "fs/source/remote/state.h"

#define REGION_CHANGE_LIMIT 3
#define RENEWAL_LIMIT 2

/* What lasts from one try to the next. */
struct tries {
    struct call *call;
    struct site *site;
    struct stop stop;
    const char *endpoint;
    struct retries retries;
    struct keys keys;
    uint64_t keys_edition;
    unsigned sent, renewals, region_changes;
    uint64_t retry_after;
};

static feedfs_status find_site(struct tries *tries, feedfs_error *err)
{
    struct remote *remote = tries->call->remote;
    const struct address *address = &tries->call->address;
    const uint8_t *start = (const uint8_t *)address->whole;
    struct slice name = {start, address->site.data + address->site.size - start};
    const char *region = remote->settings.region ?: "us-east-1";
    pthread_mutex_lock(&remote->lock);
    struct site *site = tries->site = string_map_add(&remote->sites, name, sizeof *site);
    if (site && !*site->region)
        snprintf(site->region, sizeof site->region, "%s",
                 address_is_googles(address, tries->endpoint) ? "auto" : region);
    pthread_mutex_unlock(&remote->lock);
    return site ? FEEDFS_OK : error_nomem(err);
}

static struct site read_site(const struct tries *tries)
{
    pthread_mutex_lock(&tries->call->remote->lock);
    struct site site = *tries->site;
    pthread_mutex_unlock(&tries->call->remote->lock);
    return site;
}

static void note_answer(struct tries *tries, const struct outcome *outcome)
{
    pthread_mutex_lock(&tries->call->remote->lock);
    tries->site->worked_ns = clock_ns();
    if (outcome->code != CURLE_OPERATION_TIMEDOUT)
        tries->site->usual_wait_ns = (3 * tries->site->usual_wait_ns + outcome->wait_ns) / 4;
    pthread_mutex_unlock(&tries->call->remote->lock);
}

/* False with the call's failure set. */
static bool get_keys(struct tries *tries)
{
    struct call *call = tries->call;
    struct remote *remote = call->remote;
    if (call->address.scheme == SCHEME_WEB || remote->settings.anonymous)
        return true;
    feedfs_error *error = &call->failure.error;
    feedfs_status status =
        credentials_get(&remote->credentials, &tries->keys, &tries->keys_edition, tries->stop, error);
    /* A program that has worked before may be waiting for a service of its own. */
    call->failure.remedy =
        status == FEEDFS_ERR_IO && read_site(tries).worked_ns > 0 ? REMEDY_RETRY : REMEDY_NONE;
    return status == FEEDFS_OK &&
           keys_check_vendor(&tries->keys, &call->address, tries->endpoint, error) == FEEDFS_OK;
}

static bool on_begin(void *context, const struct answer *answer)
{
    struct call *call = context;
    if (!answer_is_unpacked(answer))
        return call->begin(call, answer);
    failure_set(&call->failure, call->accepts_gzip ? REMEDY_NONE : REMEDY_RETRY, 0,
                "the server unpacks the object as it sends it; store it without a Content-Encoding");
    call->accepts_gzip = true;
    return false;
}

static bool on_take(void *context, struct slice bytes)
{
    struct call *call = context;
    atomic_fetch_add_explicit(&call->remote->bytes, bytes.size, memory_order_relaxed);
    return call->take(call, bytes);
}

static void judge(struct tries *tries, const struct request *request, const struct outcome *outcome)
{
    struct call *call = tries->call;
    bool is_good = outcome->has_head && answer_is_good(&outcome->answer);
    call->last_status = outcome->answer.status;
    tries->retry_after = outcome->answer.retry_after;
    if (is_good && outcome->code == CURLE_OK && !call->is_done)
        call->end(call);
    if (!call->is_done && call->failure.error.status == FEEDFS_OK)
        failure_explain(&call->failure, &call->address, request, outcome);
    if (is_good && (call->is_done || call->offset != request->offset))
        note_answer(tries, outcome);
    if (call->offset != request->offset) {
        tries->retries = (struct retries){0};
        tries->renewals = 0;
    }
    tries->retries.stalls += outcome->code == CURLE_OPERATION_TIMEDOUT;
}

/* Leaves the call done, or with a failure. */
static void try_once(struct tries *tries)
{
    struct call *call = tries->call;
    struct remote *remote = call->remote;
    struct site site = read_site(tries);
    struct text url = {0};
    if (call->is_listing)
        url_of_listing(&url, &call->address, tries->endpoint, site.region, call->token);
    else
        url_of_object(&url, &call->address, tries->endpoint, site.region);
    struct request request = {.settings = &remote->settings,
                              .url = text_string(&url),
                              .keys = &tries->keys,
                              .region = site.region,
                              .offset = call->offset,
                              .size = call->size,
                              .etag = call->etag,
                              .follows_redirects = call->address.scheme == SCHEME_WEB,
                              .accepts_gzip = call->accepts_gzip,
                              .patience_ns = retries_patience_ns(&tries->retries, site.usual_wait_ns),
                              .receiver = {on_begin, on_take, call},
                              .stop = tries->stop};
    struct outcome outcome = {0};
    atomic_fetch_add(&remote->requests, 1);
    atomic_fetch_add(&remote->retries, tries->sent++ > 0);
    feedfs_error *error = &call->failure.error;
    if ((url.failed ? error_nomem(error) : request_send(&request, &remote->needs_bundle, &outcome, error)) ==
        FEEDFS_OK)
        judge(tries, &request, &outcome);
    else
        call->failure.remedy = REMEDY_NONE;
    text_free(&outcome.complaint);
    text_free(&url);
}

/* Whether other keys are there now. If none can be had, that becomes the failure. */
static bool renew_keys(struct tries *tries)
{
    struct keys refused = tries->keys;
    tries->keys = (struct keys){0};
    credentials_refuse(&tries->call->remote->credentials, tries->keys_edition);
    bool has_keys = get_keys(tries);
    bool may_help =
        has_keys ? !keys_equal(&refused, &tries->keys) : tries->call->failure.remedy != REMEDY_NONE;
    keys_free(&refused);
    return may_help;
}

static bool change_region(struct tries *tries)
{
    pthread_mutex_lock(&tries->call->remote->lock);
    memcpy(tries->site->region, tries->call->failure.region, REGION_BYTES);
    pthread_mutex_unlock(&tries->call->remote->lock);
    return ++tries->region_changes <= REGION_CHANGE_LIMIT;
}

static bool back_off(struct tries *tries, uint64_t began_ns)
{
    struct call *call = tries->call;
    feedfs_error *error = &call->failure.error;
    uint64_t pause_ns;
    struct setback setback = {call->failure.remedy, read_site(tries).worked_ns > 0, clock_ns() - began_ns,
                              tries->retry_after};
    if (!retries_go_on(&tries->retries, setback, clock_ns(), &pause_ns)) {
        pthread_mutex_lock(&call->remote->lock);
        if (tries->site->worked_ns + tries->retries.lost_ns <=
            clock_ns() + NS_PER_SECOND) /* for nobody else either */
            tries->site->worked_ns = 0;
        pthread_mutex_unlock(&call->remote->lock);
        size_t size = strlen(error->message);
        snprintf(error->message + size, sizeof error->message - size, " (tried %u times)",
                 tries->retries.failures);
        return false;
    }
    for (uint64_t due = clock_ns() + pause_ns, now; (now = clock_ns()) < due;) {
        if (stop_check(tries->stop, error) != FEEDFS_OK)
            return false;
        struct timespec nap = timespec_from_ns(min_u64(due - now, STOP_POLL_MS * NS_PER_MS));
        nanosleep(&nap, NULL);
    }
    return true;
}

static bool try_remedy(struct tries *tries, uint64_t began_ns)
{
    switch (tries->call->failure.remedy) {
    case REMEDY_NONE:
        return false;
    case REMEDY_NEW_KEYS:
        return ++tries->renewals <= RENEWAL_LIMIT && renew_keys(tries);
    case REMEDY_NEW_REGION:
        return change_region(tries);
    default:
        return back_off(tries, began_ns);
    }
}

feedfs_status call_run(struct call *call, feedfs_error *err)
{
    const struct settings *settings = &call->remote->settings;
    if (call->address.scheme != SCHEME_WEB && settings->problem.status != FEEDFS_OK)
        return error_set(err, settings->problem.status, "%s", settings->problem.message);
    struct tries tries = {.call = call,
                          .stop = {&call->remote->stopped, call->progress},
                          .endpoint = settings_endpoint(settings, call->address.scheme)};
    TRY(find_site(&tries, err));
    call->is_done = false;
    call->accepts_gzip = !call->is_listing && address_is_googles(&call->address, tries.endpoint);
    uint64_t began_ns;
    do {
        began_ns = clock_ns();
        call->failure.error.status = FEEDFS_OK;
        call->failure.remedy = REMEDY_NONE;
        if (stop_check(tries.stop, &call->failure.error) == FEEDFS_OK && get_keys(&tries))
            try_once(&tries);
    } while (!call->is_done && try_remedy(&tries, began_ns));
    keys_free(&tries.keys);
    if (call->is_done)
        return FEEDFS_OK;
    if (err)
        *err = call->failure.error;
    return call->failure.error.status;
}

feedfs_status call_name_address(feedfs_status status, const char *address, feedfs_error *err)
{
    if (status != FEEDFS_OK && address_check(address, NULL) == FEEDFS_OK) /* else it may hold a password */
        error_prefix(err, "%.*s", BARE(address));
    return status;
}
