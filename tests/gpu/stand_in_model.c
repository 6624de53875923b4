#include "tests/gpu/stand_in_model.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct object objects[1024] = {{.kind = STREAM}}; /* the first is the default stream */
static size_t object_count = 1;

void breach(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("stand-in libcuda: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(99);
}

struct object *object_new(enum kind kind)
{
    struct object *object = objects;
    while (object->kind != UNUSED || object->queue)
        if (++object == objects + COUNT_OF(objects))
            breach("too many objects");
    *object = (struct object){.kind = kind, .queued = object->queued, .done = object->done};
    object_count = max_u64(object_count, (size_t)(object - objects) + 1);
    stand_in()->alive++;
    return object;
}

void object_end(struct object *object)
{
    if (object->users > 0)
        breach("memory or a module was given up while queued work still needs it");
    object->kind = UNUSED;
    stand_in()->alive--;
}

struct object *object_of(void *handle, enum kind kind)
{
    struct object *object = kind == STREAM && (uintptr_t)handle <= 2 ? objects : handle;
    if (object < objects || object >= objects + object_count || object->kind != kind)
        breach("a handle is stale or of the wrong kind");
    return object;
}

struct object *memory_at(enum kind kind, const void *start, size_t size)
{
    for (struct object *object = objects; object < objects + object_count; object++)
        if (object->kind == kind && (uintptr_t)start < (uintptr_t)object->memory + object->size &&
            (uintptr_t)start + size > (uintptr_t)object->memory)
            return object;
    return NULL;
}

struct object *memory_around(enum kind kind, const void *start, size_t size)
{
    struct object *object = memory_at(kind, start, size);
    if (object && ((const uint8_t *)start < object->memory ||
                   (const uint8_t *)start + size > object->memory + object->size))
        breach("a range of %zu bytes runs over the edge of its memory", size);
    if (!object && kind == DEVICE_MEMORY)
        breach("%zu bytes at %p are not device memory", size, start);
    return object;
}

void work_queue(struct object *stream, struct work work)
{
    struct work **end = &stream->queue;
    while (*end)
        end = &(*end)->next;
    *end = malloc(sizeof work);
    if (!*end)
        breach("out of memory");
    **end = work;
    stream->queued++;
    for (size_t i = 0; i < COUNT_OF(work.uses); i++)
        if (work.uses[i])
            work.uses[i]->users++;
}

static void run_thread(const struct work *work, struct share down, struct share across)
{
#define RUN(name, job_type)                                                                                  \
    if (work->kernel == KERNEL_##name)                                                                       \
        name##_thread(&work->job.job_type, down, across);
    GPU_KERNELS(RUN)
}

/* Backwards, so that a thread that needs an earlier one's work shows. */
static void run_grid(const struct work *work)
{
    for (unsigned y = work->down; y-- > 0;)
        for (unsigned x = work->across; x-- > 0;)
            run_thread(work, (struct share){y, work->down}, (struct share){x, work->across});
}

static bool skips_work;

void stand_in_skip_work(bool skips)
{
    skips_work = skips;
}

static void spoil(const struct work *work)
{
    enum spoiling spoils = stand_in()->spoils;
    bool is_upload = work->kind == COPY && work->uses[0] && work->uses[0]->kind == DEVICE_MEMORY;
    bool is_direct = is_upload && work->uses[1] && work->uses[1]->kind == REGISTERED_MEMORY;
    if (is_upload && (spoils == SPOILS_UPLOADS || (spoils == SPOILS_DIRECT && is_direct) ||
                      (spoils == SPOILS_LATER && stand_in()->has_read_back)))
        *(uint8_t *)work->dst ^= 0x40;
    if (work->kind == LAUNCH && spoils == SPOILS_FINISH && work->kernel == KERNEL_finish_pictures)
        *(uint8_t *)work->job.finish_job.dst ^= 0x40;
    if (work->kind == LAUNCH && spoils == SPOILS_DECODE && work->kernel == KERNEL_resize_pixels &&
        work->job.parcel_job.most_segments > 0)
        *(uint8_t *)work->job.parcel_job.pictures ^= 0x40;
    stand_in()->has_read_back |= work->kind == COPY && !is_upload;
}

/* Other streams run only as far as this one waits for them. */
void work_finish(struct mark mark)
{
    while (mark.stream && mark.stream->done < mark.count) {
        struct work *work = mark.stream->queue;
        if (work->kind == WAIT)
            work_finish(work->awaited);
        else if (work->kind == LAUNCH && !skips_work)
            run_grid(work);
        else if (!skips_work)
            memcpy(work->dst, work->src, work->size);
        spoil(work);
        for (size_t i = 0; i < COUNT_OF(work->uses); i++)
            if (work->uses[i])
                work->uses[i]->users--;
        mark.stream->queue = work->next;
        mark.stream->done++;
        free(work);
    }
}

void work_finish_all(void)
{
    for (struct object *object = objects; object < objects + object_count; object++)
        work_finish(mark_now(object));
}
