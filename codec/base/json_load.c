#include "codec/base/json_load.h"

struct feed {
    struct slice rest;
    bool ran_short;
};

/* A failed allocation leaves only errno behind, and reading a number clears that. So jansson gets one byte at
 * a time, and errno is looked at before each. */
static size_t feed_byte(void *buffer, size_t capacity, void *context)
{
    (void)capacity;
    struct feed *feed = context;
    feed->ran_short |= errno == ENOMEM;
    if (feed->ran_short || feed->rest.size == 0)
        return 0;
    *(uint8_t *)buffer = *feed->rest.data++;
    feed->rest.size--;
    return 1;
}

feedfs_status json_load_slice(json_t **out, struct slice text, size_t flags, feedfs_error *err)
{
    struct feed feed = {text, false};
    errno = 0;
    *out = json_load_callback(feed_byte, &feed, flags, NULL);
    if (!feed.ran_short && errno != ENOMEM)
        return FEEDFS_OK;
    json_decref(*out);
    *out = NULL;
    return error_nomem(err);
}
