#include "fs/source/remote/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define BUFFER_BYTES (128L << 10)
#define REDIRECT_LIMIT 10L
#define SIGN_OF_LIFE_BYTES 256 /* a server that trickles less than this is silent */
#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

struct transfer {
    const struct request *request;
    struct outcome *outcome;
    struct curl_slist *headers;
    uint64_t received; /* since the last sign of life */
    bool skips_bundle, out_of_memory;
};

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    struct outcome *outcome = transfer->outcome;
    const struct receiver *receiver = &transfer->request->receiver;
    if (outcome->has_head && answer_is_good(&outcome->answer)) /* a trailer */
        return size;
    answer_add_line(&outcome->answer, (struct slice){(const uint8_t *)line, size});
    outcome->has_head = size > 0 && (line[0] == '\r' || line[0] == '\n');
    if (!outcome->has_head)
        return size;
    transfer->received = SIGN_OF_LIFE_BYTES;
    if (answer_is_good(&outcome->answer))
        outcome->was_dropped = !receiver->begin(receiver->context, &outcome->answer);
    return outcome->was_dropped ? 0 : size;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    struct outcome *outcome = transfer->outcome;
    const struct receiver *receiver = &transfer->request->receiver;
    transfer->received += size;
    if (!outcome->has_head || !answer_is_good(&outcome->answer)) {
        text_append(&outcome->complaint, bytes, size);
        return outcome->complaint.size < COMPLAINT_LIMIT && !outcome->complaint.failed ? size : 0;
    }
    outcome->bytes += size;
    outcome->was_dropped = !receiver->take(receiver->context, (struct slice){(const uint8_t *)bytes, size});
    return outcome->was_dropped ? 0 : size;
}

/* libcurl's own sockets would pass to every program that the process starts. */
static curl_socket_t on_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct transfer *transfer = context;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd < 0)
        transfer->outcome->sys_errno = errno;
    return fd;
}

static void add_header(struct transfer *transfer, const char *start, const char *value)
{
    struct text line = {0};
    text_printf(&line, "%s%s", start, value);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(transfer->headers, line.data);
    transfer->headers = longer ?: transfer->headers;
    transfer->out_of_memory |= !longer;
    text_free(&line);
}

/* For the functions below, which have `easy` and `transfer`. */
#define SET(option, value)                                                                                   \
    (transfer->out_of_memory |= curl_easy_setopt(easy, option, value) == CURLE_OUT_OF_MEMORY)

static void set_keys(CURL *easy, struct transfer *transfer)
{
    const struct keys *keys = transfer->request->keys;
    if (keys->id) {
        char scope[REGION_BYTES + 16];
        snprintf(scope, sizeof scope, "aws:amz:%s:s3", transfer->request->region);
        SET(CURLOPT_AWS_SIGV4, scope);
        SET(CURLOPT_USERNAME, keys->id);
        SET(CURLOPT_PASSWORD, keys->secret);
        add_header(transfer, "x-amz-content-sha256: ", EMPTY_SHA256);
    }
    if (keys->token)
        add_header(transfer, keys->id ? "x-amz-security-token: " : "Authorization: Bearer ", keys->token);
}

static void set_certificates(CURL *easy, struct transfer *transfer)
{
    const struct settings *settings = transfer->request->settings;
    if (settings->certificate_file || settings->certificate_folder) {
        SET(CURLOPT_CAINFO, settings->certificate_file);
        SET(CURLOPT_CAPATH, settings->certificate_folder);
    } else if (transfer->skips_bundle) {
        SET(CURLOPT_CAINFO, (char *)NULL);
    }
}

static void set_route(CURL *easy, struct transfer *transfer)
{
    const struct request *request = transfer->request;
    SET(CURLOPT_URL, request->url);
    SET(CURLOPT_DISALLOW_USERNAME_IN_URL, 1L);
    /* Only where it is needed, since recent releases sign no such request. */
    SET(CURLOPT_PATH_AS_IS, !request->follows_redirects && url_has_dot_part(request->url) ? 1L : 0L);
    SET(CURLOPT_FOLLOWLOCATION, request->follows_redirects ? 1L : 0L);
    SET(CURLOPT_MAXREDIRS, REDIRECT_LIMIT);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    SET(CURLOPT_REDIR_PROTOCOLS_STR, "https");
#else
    SET(CURLOPT_REDIR_PROTOCOLS, (long)CURLPROTO_HTTPS);
#endif
    if (!string_starts_with(request->url, "https:")) /* a proxy would see the keys */
        SET(CURLOPT_PROXY, "");
    SET(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1); /* what counts is many connections */
    SET(CURLOPT_OPENSOCKETFUNCTION, on_socket);
    SET(CURLOPT_OPENSOCKETDATA, transfer);
}

static void set_options(CURL *easy, struct transfer *transfer)
{
    const struct request *request = transfer->request;
    set_route(easy, transfer);
    set_keys(easy, transfer);
    set_certificates(easy, transfer);
    if (request->size > 0) {
        char range[48];
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, request->offset,
                 request->offset + request->size - 1);
        SET(CURLOPT_RANGE, range);
    }
    if (request->etag)
        add_header(transfer, "If-Match: ", request->etag);
    /* Given as an option it is not signed, which matters because Google's front end rewrites it. */
    SET(CURLOPT_ACCEPT_ENCODING, request->accepts_gzip ? "gzip" : "identity");
    SET(CURLOPT_HTTP_CONTENT_DECODING, 0L);
    SET(CURLOPT_HTTPHEADER, transfer->headers);
    SET(CURLOPT_USERAGENT, "feedfs/" FEEDFS_VERSION);
    SET(CURLOPT_NOSIGNAL, 1L);
    SET(CURLOPT_BUFFERSIZE, BUFFER_BYTES);
    SET(CURLOPT_ERRORBUFFER, transfer->outcome->detail);
    SET(CURLOPT_HEADERFUNCTION, on_header);
    SET(CURLOPT_HEADERDATA, transfer);
    SET(CURLOPT_WRITEFUNCTION, on_body);
    SET(CURLOPT_WRITEDATA, transfer);
}

/* Only time spent in waiting counts as silence, so that neither a slow receiver nor a suspended process
 * looks like a stall. */
static feedfs_status run(CURLM *multi, struct transfer *transfer, feedfs_error *err)
{
    struct outcome *outcome = transfer->outcome;
    for (uint64_t silence = 0;;) {
        int running, left;
        if (curl_multi_perform(multi, &running) != CURLM_OK)
            return error_nomem(err);
        const CURLMsg *message = running ? NULL : curl_multi_info_read(multi, &left);
        outcome->wait_ns = max_u64(outcome->wait_ns, silence);
        if (transfer->received >= SIGN_OF_LIFE_BYTES)
            transfer->received = silence = 0;
        if (!running || silence >= transfer->request->patience_ns) {
            outcome->code = message ? message->data.result : CURLE_OPERATION_TIMEDOUT;
            return FEEDFS_OK;
        }
        TRY(stop_check(transfer->request->stop, err));
        uint64_t start = clock_ns();
        if (curl_multi_poll(multi, NULL, 0, STOP_POLL_MS, NULL) != CURLM_OK)
            return error_nomem(err);
        silence += min_u64(clock_ns() - start, NS_PER_MS * 2 * STOP_POLL_MS);
    }
}

static feedfs_status send_once(const struct request *request, bool skips_bundle, struct outcome *outcome,
                               feedfs_error *err)
{
    struct connection *connection;
    TRY(connections_take(&connection, err));
    struct transfer transfer = {.request = request, .outcome = outcome, .skips_bundle = skips_bundle};
    set_options(connection->easy, &transfer);
    feedfs_status status;
    if (transfer.out_of_memory || curl_multi_add_handle(connection->multi, connection->easy) != CURLM_OK) {
        status = error_nomem(err);
    } else {
        long number = 0;
        status = run(connection->multi, &transfer, err);
        if (!outcome->sys_errno &&
            curl_easy_getinfo(connection->easy, CURLINFO_OS_ERRNO, &number) == CURLE_OK)
            outcome->sys_errno = (int)number;
        curl_multi_remove_handle(connection->multi, connection->easy);
    }
    connections_put(connection);
    curl_slist_free_all(transfer.headers);
    if (status == FEEDFS_OK && (outcome->code == CURLE_OUT_OF_MEMORY || outcome->complaint.failed))
        return error_nomem(err);
    return status;
}

/* Parsing the system's bundle of authorities costs each connection 1 MB and 20 ms, while its folder of them
 * is read only as needed. Some images have nothing but the bundle, which *needs_bundle remembers. */
feedfs_status request_send(const struct request *request, _Atomic bool *needs_bundle, struct outcome *outcome,
                           feedfs_error *err)
{
    if (!*needs_bundle && !request->settings->certificate_file && !request->settings->certificate_folder) {
        TRY(send_once(request, true, outcome, err));
        if (outcome->code != CURLE_PEER_FAILED_VERIFICATION && outcome->code != CURLE_SSL_CACERT_BADFILE)
            return FEEDFS_OK;
        *needs_bundle = true;
        text_free(&outcome->complaint);
        *outcome = (struct outcome){0};
    }
    return send_once(request, false, outcome, err);
}
