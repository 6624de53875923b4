/* The status and headers of an HTTP answer. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_ANSWER_H
#define FEEDFS_FS_SOURCE_REMOTE_ANSWER_H

#include "fs/source/remote/url.h"
#include "fs/source/remote/version.h"

#define SIZE_UNKNOWN UINT64_MAX

enum http_status {
    HTTP_OK = 200,
    HTTP_PARTIAL = 206,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_TIMEOUT = 408,
    HTTP_GONE = 410,
    HTTP_PRECONDITION_FAILED = 412,
    HTTP_BAD_RANGE = 416,
    HTTP_TOO_MANY = 429,
    HTTP_NOT_IMPLEMENTED = 501,
};

/* What a header did not say is 0 or empty, but for the sizes. */
struct answer {
    int status;
    uint64_t length;
    bool has_range;
    uint64_t first, last, total; /* of Content-Range */
    char etag[1024], generation[32], region[REGION_BYTES];
    time_t modified;
    uint64_t retry_after; /* seconds */
    bool is_chunked;      /* which voids a Content-Length */
    bool is_encoded;      /* it has a Content-Encoding */
    bool is_stored_gzip;  /* says Google's store, which unpacks such an object unless gzip is accepted */
};

/* Takes one line of the head. A status line starts the answer anew, as after a redirect. */
void answer_add_line(struct answer *answer, struct slice line);

static inline bool answer_is_good(const struct answer *answer)
{
    return answer->status == HTTP_OK || answer->status == HTTP_PARTIAL;
}

static inline bool answer_is_unpacked(const struct answer *answer)
{
    return answer->is_stored_gzip && !answer->is_encoded;
}

static inline struct version_marks answer_marks(const struct answer *answer)
{
    return (struct version_marks){answer->etag, answer->generation, answer->modified};
}

#endif
