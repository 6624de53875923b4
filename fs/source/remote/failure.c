#include "fs/source/remote/failure.h"

#include <stdio.h>

#include "fs/source/remote/documents.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define CODE_LIMIT 40
#define OLDEST_SIGNING_CURL CURL_VERSION_BITS(7, 88, 0)

/* The request that failed, and the parts of its answer that may be shown. */
struct facts {
    const struct address *address;
    const struct request *request;
    const struct outcome *outcome;
    const char *code; /* may be empty */
    char host[256];
    char said[64]; /* "HTTP 403, AccessDenied" */
};

void failure_set(struct failure *failure, enum remedy remedy, int number, const char *format, ...)
{
    char message[sizeof failure->error.message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    error_format(&failure->error, FEEDFS_ERR_IO, 0, "%s", message);
    failure->error.sys_errno = number;
    failure->remedy = remedy;
}

void failure_set_changed(struct failure *failure)
{
    failure_set(failure, REMEDY_NONE, ESTALE, "the object has changed since it was opened");
}

static const char *address_advice(const struct facts *facts)
{
    if (settings_endpoint(facts->request->settings, facts->address->scheme))
        return "check the endpoint, and that its server runs";
    if (facts->address->scheme == SCHEME_S3)
        return "check the network and the region, or name another server with --endpoint";
    return "check the address and the network";
}

/* libcurl's own text is shown only for TLS, where it holds no URL. */
static void explain_network(struct failure *failure, const struct facts *facts)
{
    const struct outcome *outcome = facts->outcome;
    const char *host = facts->host, *detail = *outcome->detail ? outcome->detail : "no reason given";
    char buffer[128];
    switch (outcome->code) {
    case CURLE_COULDNT_RESOLVE_HOST:
        failure_set(failure, REMEDY_RECONNECT, 0, "cannot reach %s: its name does not resolve; %s", host,
                    address_advice(facts));
        return;
    case CURLE_COULDNT_RESOLVE_PROXY:
        failure_set(failure, REMEDY_RECONNECT, 0,
                    "cannot reach %s: the name in $https_proxy does not resolve", host);
        return;
    case CURLE_COULDNT_CONNECT:
        failure_set(failure, REMEDY_RECONNECT, 0, "cannot reach %s: %s; %s", host,
                    outcome->sys_errno ? strerror_r(outcome->sys_errno, buffer, sizeof buffer)
                                       : "cannot connect",
                    address_advice(facts));
        if (errno_is_limit(outcome->sys_errno))
            error_format(&failure->error, FEEDFS_ERR_IO, outcome->sys_errno, "cannot connect to %s", host);
        return;
    case CURLE_OPERATION_TIMEDOUT:
        if (outcome->has_head)
            failure_set(failure, REMEDY_RETRY, 0, "%s stalled in the middle of an answer", host);
        else
            failure_set(failure, REMEDY_RETRY, 0, "cannot reach %s: it does not answer in time; %s", host,
                        address_advice(facts));
        return;
    case CURLE_PEER_FAILED_VERIFICATION:
        failure_set(failure, REMEDY_NONE, 0,
                    "the TLS certificate of %s is not trusted (%s); for an authority of your own, name its "
                    "certificate's file in $AWS_CA_BUNDLE",
                    host, detail);
        return;
    case CURLE_SSL_CACERT_BADFILE:
        failure_set(failure, REMEDY_NONE, 0,
                    "cannot load the TLS certificates to trust (%s); install ca-certificates, or name a PEM "
                    "file in $AWS_CA_BUNDLE",
                    detail);
        return;
    case CURLE_SSL_CONNECT_ERROR:
        failure_set(failure, strstr(detail, "wrong version") ? REMEDY_RECONNECT : REMEDY_RETRY, 0,
                    "cannot start TLS with %s (%s); check that it speaks https", host, detail);
        return;
    case CURLE_BAD_FUNCTION_ARGUMENT:
        failure_set(failure, REMEDY_NONE, 0, "this release of libcurl refuses the request%s",
                    url_has_dot_part(facts->request->url) ? ", since the key has a part '.' or '..'" : "");
        return;
    case CURLE_URL_MALFORMAT:
        failure_set(failure, REMEDY_NONE, 0, "the URL for %s is malformed", host);
        return;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        failure_set(failure, REMEDY_RECONNECT, 0, "%s does not answer in HTTP; %s", host,
                    address_advice(facts));
        return;
    default:
        failure_set(failure, REMEDY_RETRY, 0, "the connection to %s broke (%s)", host,
                    outcome->code ? curl_easy_strerror(outcome->code) : "the answer was cut short");
    }
}

static bool has_code(const struct facts *facts, const char *code)
{
    return strcmp(facts->code, code) == 0;
}

static bool is_expiry(const struct facts *facts)
{
    return has_code(facts, "ExpiredToken") || has_code(facts, "TokenRefreshRequired");
}

static bool is_wrong_key(const struct facts *facts)
{
    return has_code(facts, "InvalidAccessKeyId") || has_code(facts, "SignatureDoesNotMatch") ||
           has_code(facts, "InvalidToken") || has_code(facts, "InvalidSecurity") ||
           facts->outcome->answer.status == HTTP_UNAUTHORIZED;
}

static void explain_refusal(struct failure *failure, const struct facts *facts)
{
    const char *host = facts->host, *said = facts->said, *origin = facts->request->keys->origin;
    const curl_version_info_data *curl = curl_version_info(CURLVERSION_NOW);
    if (facts->address->scheme == SCHEME_WEB)
        failure_set(failure, REMEDY_NONE, EACCES,
                    "%s denies access (%s); an https:// address must be public, or presigned and not expired",
                    host, said);
    else if (!origin)
        failure_set(failure, REMEDY_NONE, EACCES,
                    "%s denies access without credentials (%s); leave out --anonymous", host, said);
    else if (is_expiry(facts))
        failure_set(failure, REMEDY_NEW_KEYS, 0, "the credentials from %s have expired (%s); %s", origin,
                    said,
                    facts->request->settings->command ? "sign in again"
                                                      : "renew them, or let --credentials-command do so");
    else if (facts->request->keys->id && curl->version_num < OLDEST_SIGNING_CURL)
        failure_set(
            failure, REMEDY_NONE, 0,
            "%s refuses the request (%s), which libcurl %s may have signed wrongly; keys need 7.88 or later",
            host, said, curl->version);
    else if (is_wrong_key(facts))
        failure_set(failure, REMEDY_NEW_KEYS, 0, "%s refuses the credentials from %s (%s); check %s", host,
                    origin, said,
                    facts->request->keys->id ? "the access key and its secret" : "that the token is valid");
    else
        failure_set(failure, REMEDY_NEW_KEYS, EACCES,
                    "%s denies access with the credentials from %s (%s); check that they may list the bucket "
                    "and read its objects",
                    host, origin, said);
}

static void explain_redirect(struct failure *failure, const struct facts *facts)
{
    CURLcode code = facts->outcome->code;
    if (facts->address->scheme != SCHEME_WEB)
        failure_set(
            failure, REMEDY_NONE, 0,
            "%s redirects the request (%s), which is not followed for a bucket; name the right server "
            "with --endpoint, or its region in $AWS_REGION",
            facts->host, facts->said);
    else if (code == CURLE_TOO_MANY_REDIRECTS)
        failure_set(failure, REMEDY_NONE, 0, "%s redirects too many times", facts->host);
    else if (code == CURLE_OK || code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_LOGIN_DENIED ||
             code == CURLE_URL_MALFORMAT)
        failure_set(failure, REMEDY_NONE, 0, "%s redirects to something other than a plain https:// address",
                    facts->host);
    else {
        explain_network(failure, facts);
        error_prefix(&failure->error, "after a redirect");
    }
}

static void explain_answer(struct failure *failure, const struct facts *facts)
{
    const struct answer *answer = &facts->outcome->answer;
    const char *host = facts->host, *said = facts->said;
    int status = answer->status;
    if (status / 100 == 3)
        explain_redirect(failure, facts);
    else if (has_code(facts, "NoSuchBucket"))
        failure_set(failure, REMEDY_NONE, 0, "the bucket does not exist at %s (%s); check its name%s", host,
                    said, facts->address->scheme == SCHEME_WEB ? "" : " and the endpoint");
    else if (status == HTTP_NOT_FOUND || status == HTTP_GONE)
        failure_set(failure, REMEDY_NONE, ENOENT, "no such object at %s (%s)", host, said);
    else if (status == HTTP_PRECONDITION_FAILED || status == HTTP_BAD_RANGE)
        failure_set_changed(failure);
    else if (has_code(facts, "RequestTimeTooSkewed"))
        failure_set(failure, REMEDY_NONE, 0,
                    "this machine's clock is too far from that of %s (%s); set it right", host, said);
    else if (has_code(facts, "InvalidObjectState"))
        failure_set(failure, REMEDY_NONE, 0, "the object is archived (%s); restore it first", said);
    else if (status == HTTP_TOO_MANY || has_code(facts, "SlowDown"))
        failure_set(failure, REMEDY_SLOW_DOWN, 0, "%s throttles our requests (%s)", host, said);
    else if (status == HTTP_FORBIDDEN || is_wrong_key(facts) || is_expiry(facts))
        explain_refusal(failure, facts);
    else if ((status / 100 == 5 && status != HTTP_NOT_IMPLEMENTED) || status == HTTP_TIMEOUT ||
             has_code(facts, "RequestTimeout"))
        failure_set(failure, REMEDY_RETRY, 0, "%s fails (%s)", host, said);
    else
        failure_set(failure, REMEDY_NONE, 0, "%s rejects the request (%s)", host, said);
}

/* A code is a word such as NoSuchKey. Whatever else stands in its place could be an echo of a secret. */
static const char *safe_code(const char *code, const struct request *request)
{
    if (!code || strlen(code) > CODE_LIMIT || code[strspn(code, LETTERS)] || strstr(request->url, code))
        return "";
    const char *secrets[] = {request->keys->id, request->keys->secret, request->keys->token};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        if (secrets[i] && strlen(secrets[i]) >= 8 && (strstr(code, secrets[i]) || strstr(secrets[i], code)))
            return "";
    return code;
}

void failure_explain(struct failure *failure, const struct address *address, const struct request *request,
                     const struct outcome *outcome)
{
    const struct answer *answer = &outcome->answer;
    struct facts facts = {.address = address, .request = request, .outcome = outcome, .code = ""};
    struct slice host = url_host(request->url);
    snprintf(facts.host, sizeof facts.host, "%.*s", (int)host.size, host.data);
    if (answer_is_good(answer) || (!outcome->has_head && answer->status / 100 != 3)) {
        explain_network(failure, &facts);
        return;
    }
    struct document document;
    if (document_parse(&document, text_slice(&outcome->complaint), &failure->error) != FEEDFS_OK) {
        failure->remedy = REMEDY_NONE;
        document_free(&document);
        return;
    }
    facts.code = safe_code(document.code, request);
    snprintf(facts.said, sizeof facts.said, "HTTP %d%s%s", answer->status, *facts.code ? ", " : "",
             facts.code);
    explain_answer(failure, &facts);

    const char *region = *answer->region ? answer->region : document.region ?: "";
    bool is_misdirected =
        answer->status / 100 == 3 || answer->status == 400 || answer->status == HTTP_FORBIDDEN;
    bool lost_its_code = address->scheme != SCHEME_WEB && outcome->code != CURLE_OK && !*facts.code &&
                         outcome->complaint.size < COMPLAINT_LIMIT;
    if (address->scheme != SCHEME_WEB && is_misdirected && region_is_valid(region) &&
        strcmp(region, request->region) != 0) {
        failure->remedy = REMEDY_NEW_REGION;
        snprintf(failure->region, sizeof failure->region, "%s", region);
    } else if (lost_its_code) {
        failure->remedy = REMEDY_RETRY;
    }
    document_free(&document);
}
