/* What limits a training job, judged from two readings of a mount's stats.json. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_VERDICT_H
#define FEEDFS_TOOLS_CLI_INSPECT_VERDICT_H

#include <jansson.h>

#include "codec/base/base.h"

enum work {
    WORK_READ,
    WORK_INFLATE,
    WORK_PARSE,
    WORK_DECODE,
    WORK_TRANSFORM,
    WORK_CACHE,
    WORK_DELIVER,
    WORK_COUNT
};

/* The keys of "stage_seconds" in stats.json. */
extern const char *const work_names[WORK_COUNT];

/* What happened between the readings. Shares run from 0 to 1. */
struct activity {
    double seconds; /* in which readers were at work */
    double records, batches, bytes;
    double waiting_share; /* of `seconds`, in which some reader waited */
    double busy_share;    /* of the workers' time */
    double work_seconds[WORK_COUNT], work_shares[WORK_COUNT];
    double cache_hits, cache_misses, errors;
};

/* A NULL `before` is the start of the mount. */
struct activity activity_between(const json_t *before, const json_t *now);

struct verdict {
    const char *bound; /* "idle", "reader" or "input" */
    const char *stage; /* under "input": one of work_names, "prefetch", or NULL if unknown */
    char text[160];
    const char *advice; /* NULL if nothing in feedfs would help */
};

struct verdict verdict_for(const struct activity *activity, const json_t *now);

/* A member of stats.json, or with a `group` a member of that member. 0 if it is missing. */
double stats_number(const json_t *stats, const char *group, const char *key);

#endif
