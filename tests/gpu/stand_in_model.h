/* The stand-in's objects, and the work that its streams have queued. The caller holds the one lock. */
#ifndef FEEDFS_TESTS_GPU_STAND_IN_MODEL_H
#define FEEDFS_TESTS_GPU_STAND_IN_MODEL_H

#include "codec/base/base.h"
#include "tests/gpu/stand_in.h"
#include "tools/gpu/kernel_list.h"

enum kind { UNUSED, STREAM, EVENT, MODULE, DEVICE_MEMORY, HOST_MEMORY, REGISTERED_MEMORY };

/* The moment at which a stream has done so many pieces of work. */
struct mark {
    struct object *stream;
    uint64_t count;
};

struct work {
    enum { WAIT, COPY, LAUNCH } kind;
    struct object *uses[3]; /* which must outlive it */
    struct mark awaited;
    void *dst;
    const void *src;
    size_t size;
    enum gpu_kernel kernel;
    union kernel_job {
        struct finish_job finish_job;
        struct parcel_job parcel_job;
    } job;
    unsigned across, down; /* threads in the grid */
    struct work *next;
};

struct object {
    enum kind kind;
    unsigned users; /* queued work */

    uint8_t *memory;
    size_t size;

    struct work *queue;
    uint64_t queued, done; /* never reset, so a mark outlives its stream */

    struct mark mark;
    unsigned queries;
};

__attribute__((noreturn)) PRINTF_LIKE(1) void breach(const char *format, ...);

struct object *object_new(enum kind kind);
void object_end(struct object *object);

/* Handles of streams include the default ones. Anything but a live object of that kind is a breach. */
struct object *object_of(void *handle, enum kind kind);

/* The memory of that kind that overlaps the range, or NULL. */
struct object *memory_at(enum kind kind, const void *start, size_t size);

/* The same, where a range that runs over its edge is a breach. */
struct object *memory_around(enum kind kind, const void *start, size_t size);

void work_queue(struct object *stream, struct work work);
void work_finish(struct mark mark);
void work_finish_all(void);

static inline struct mark mark_now(struct object *stream)
{
    return (struct mark){stream, stream->queued};
}

#endif
