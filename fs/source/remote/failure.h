/* What a failed request means: a message without secrets, and what may help. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_FAILURE_H
#define FEEDFS_FS_SOURCE_REMOTE_FAILURE_H

#include "fs/source/remote/request.h"

enum remedy {
    REMEDY_NONE,
    REMEDY_RECONNECT, /* nothing listens there */
    REMEDY_RETRY,
    REMEDY_SLOW_DOWN,
    REMEDY_NEW_KEYS,
    REMEDY_NEW_REGION,
};

struct failure {
    enum remedy remedy;
    char region[REGION_BYTES]; /* the new one */
    feedfs_error error;
};

/* For an outcome with a bad answer or none, or with a body that was cut. */
void failure_explain(struct failure *failure, const struct address *address, const struct request *request,
                     const struct outcome *outcome);

/* `number` becomes the error's errno without being described. */
PRINTF_LIKE(4)
void failure_set(struct failure *failure, enum remedy remedy, int number, const char *format, ...);

void failure_set_changed(struct failure *failure);

#endif
