/* The stand-in's driver functions. Those that wait or free do their work even when told to fail, as a lost
 * context would; the others then do nothing. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/gpu/stand_in_model.h"
#include "tools/gpu/cuda_api.h"

#define DECLARE(name, suffix, parameters) __attribute__((visibility("default"))) int name##suffix parameters;
CUDA_FUNCTIONS(DECLARE)

enum {
    INVALID_VALUE = 1,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    NO_BINARY = 209,
    NOT_FOUND = 500,
    ALREADY_REGISTERED = 712,
    NOT_SUPPORTED = 801,
    UNKNOWN = 999
};
enum needs { ANYWHERE, IN_CONTEXT, CLEANS_UP };

#define FATBIN_MAGIC 0xba55ed50
#define QUERIES_UNTIL_DONE 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stand_in state;
static pid_t initialized_in;
static int context_references;
static _Thread_local int pushed;

struct stand_in *stand_in(void)
{
    return &state;
}

__attribute__((constructor)) static void read_environment(void)
{
    const char *fail = getenv("STAND_IN_FAIL"), *colon = fail ? strchr(fail, ':') : NULL;
    if (colon) {
        snprintf(state.fail_function, sizeof state.fail_function, "%.*s", (int)(colon - fail), fail);
        state.fail_result = (int)strtol(colon + 1, NULL, 10);
    }
    static const char *const words[] = {"", "uploads", "direct", "later", "finish", "decode"};
    const char *spoils = getenv("STAND_IN_SPOILS");
    for (size_t i = 0; spoils && i < COUNT_OF(words); i++)
        state.spoils = strcmp(spoils, words[i]) == 0 ? i : state.spoils;
}

__attribute__((destructor)) static void check_for_leaks(void)
{
    if (initialized_in == getpid() && (state.alive > 0 || pushed > 0))
        breach("%" PRIu64 " objects leaked, and %d contexts are still current", state.alive, pushed);
}

/* Takes the lock, and gives the result that the call is told to have. */
static int begin(const char *function, enum needs needs)
{
    pthread_mutex_lock(&lock);
    if (initialized_in != getpid() && (initialized_in || strcmp(function, "cuInit") != 0))
        breach("%s before cuInit, or after a fork", function);
    if (pushed == 0 && (needs == IN_CONTEXT || (needs == CLEANS_UP && state.failures == 0)))
        breach("%s with no current context", function);
    state.calls++;
    size_t length = strcspn(function, "_");
    bool named = strlen(state.fail_function) == length && strncmp(function, state.fail_function, length) == 0;
    if (!named && (state.calls < state.fail_from || state.calls > state.fail_until))
        return CUDA_OK;
    state.failures++;
    return state.fail_result ? state.fail_result : UNKNOWN;
}

static void unlock(const int *result)
{
    (void)result;
    pthread_mutex_unlock(&lock);
}

#define BEGIN(needs) __attribute__((cleanup(unlock))) int result = begin(__func__, needs)
#define BEGIN_OR_FAIL(needs)                                                                                 \
    BEGIN(needs);                                                                                            \
    if (result != CUDA_OK)                                                                                   \
    return result

int cuInit(unsigned flags)
{
    BEGIN_OR_FAIL(ANYWHERE);
    initialized_in = getpid();
    return flags == 0 ? CUDA_OK : INVALID_VALUE;
}

int cuGetErrorString(int result, const char **text)
{
    *text = result == CUDA_OUT_OF_MEMORY ? "out of memory" : result == UNKNOWN ? "injected failure" : NULL;
    return *text ? CUDA_OK : INVALID_VALUE;
}

int cuDeviceGetCount(int *count)
{
    BEGIN_OR_FAIL(ANYWHERE);
    *count = 1;
    return CUDA_OK;
}

int cuDeviceGet(int *device, int ordinal)
{
    BEGIN_OR_FAIL(ANYWHERE);
    *device = ordinal;
    return ordinal == 0 ? CUDA_OK : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int size, int device)
{
    BEGIN_OR_FAIL(ANYWHERE);
    snprintf(name, (size_t)size, "Stand-in, not a GPU");
    return device == 0 ? CUDA_OK : INVALID_DEVICE;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    BEGIN_OR_FAIL(ANYWHERE);
    *value = attribute == CUDA_CAN_REGISTER ||
             (attribute == CUDA_CAN_REGISTER_READ_ONLY && !state.no_read_only_pins);
    return device == 0 ? CUDA_OK : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(cuda_context *context, int device)
{
    BEGIN_OR_FAIL(ANYWHERE);
    if (device != 0)
        return INVALID_DEVICE;
    *context = (cuda_context)(void *)&context_references;
    context_references++;
    state.alive++;
    return CUDA_OK;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    BEGIN(ANYWHERE);
    if (device != 0 || context_references == 0)
        breach("the context was released more often than retained");
    state.alive--;
    if (--context_references == 0) {
        if (state.alive > 0 || pushed > 0)
            breach("the context ends with %" PRIu64 " objects leaked, or while current", state.alive);
        work_finish_all();
    }
    return result;
}

int cuCtxPushCurrent_v2(cuda_context context)
{
    BEGIN_OR_FAIL(ANYWHERE);
    if ((void *)context != &context_references || context_references == 0)
        breach("a context was pushed that is not retained");
    pushed++;
    return CUDA_OK;
}

int cuCtxPopCurrent_v2(cuda_context *context)
{
    BEGIN(IN_CONTEXT);
    *context = (cuda_context)(void *)&context_references;
    pushed--;
    return result;
}

int cuCtxSynchronize(void)
{
    BEGIN(CLEANS_UP);
    work_finish_all();
    return result;
}

int cuStreamCreate(cuda_stream *stream, unsigned flags)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    if (flags != CUDA_STREAM_NON_BLOCKING)
        breach("a stream that waits for the default one cannot overlap it");
    *stream = (cuda_stream)object_new(STREAM);
    return CUDA_OK;
}

int cuStreamDestroy_v2(cuda_stream stream)
{
    BEGIN(CLEANS_UP);
    object_end(object_of(stream, STREAM));
    return result;
}

int cuStreamSynchronize(cuda_stream stream)
{
    BEGIN(CLEANS_UP);
    work_finish(mark_now(object_of(stream, STREAM)));
    return result;
}

int cuStreamWaitEvent(cuda_stream stream, cuda_event event, unsigned flags)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    work_queue(object_of(stream, STREAM),
               (struct work){.kind = WAIT, .awaited = object_of(event, EVENT)->mark});
    return flags == 0 ? CUDA_OK : INVALID_VALUE;
}

int cuEventCreate(cuda_event *event, unsigned flags)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    if (flags > (CUDA_EVENT_BLOCKING_SYNC | CUDA_EVENT_NO_TIMING))
        return INVALID_VALUE;
    *event = (cuda_event)object_new(EVENT);
    return CUDA_OK;
}

int cuEventDestroy_v2(cuda_event event)
{
    BEGIN(CLEANS_UP);
    object_end(object_of(event, EVENT));
    return result;
}

int cuEventRecord(cuda_event event, cuda_stream stream)
{
    BEGIN_OR_FAIL(CLEANS_UP);
    struct object *object = object_of(event, EVENT);
    object->mark = mark_now(object_of(stream, STREAM));
    object->queries = 0;
    return CUDA_OK;
}

/* Asking often enough stands for time passing. */
int cuEventQuery(cuda_event event)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    struct object *object = object_of(event, EVENT);
    if (++object->queries >= QUERIES_UNTIL_DONE)
        work_finish(object->mark);
    return !object->mark.stream || object->mark.stream->done >= object->mark.count ? CUDA_OK : CUDA_NOT_READY;
}

int cuEventSynchronize(cuda_event event)
{
    BEGIN(CLEANS_UP);
    work_finish(object_of(event, EVENT)->mark);
    return result;
}

static void *adopt(enum kind kind, void *memory, size_t size)
{
    struct object *object = object_new(kind);
    object->memory = memory;
    object->size = size;
    return memory;
}

/* Aligned no better than the driver promises, and full of rubbish. */
static int allocate(void **out, enum kind kind, size_t size)
{
    if (size == 0)
        return INVALID_VALUE;
    if (posix_memalign(out, 256, size) != 0)
        return CUDA_OUT_OF_MEMORY;
    memset(adopt(kind, *out, size), 0xcd, size);
    return CUDA_OK;
}

static void disown(enum kind kind, void *memory)
{
    struct object *object = memory_at(kind, memory, 1);
    if (!object || object->memory != memory)
        breach("%p is not the start of such memory", memory);
    object_end(object);
}

int cuMemAlloc_v2(cuda_address *address, size_t size)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    void *memory = NULL;
    result = allocate(&memory, DEVICE_MEMORY, size);
    *address = (uintptr_t)memory;
    state.device_allocations++;
    return result;
}

int cuMemFree_v2(cuda_address address)
{
    BEGIN(CLEANS_UP);
    disown(DEVICE_MEMORY, (void *)address);
    free((void *)address);
    return result;
}

int cuMemHostAlloc(void **memory, size_t size, unsigned flags)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    state.host_allocations++;
    return flags == 0 ? allocate(memory, HOST_MEMORY, size) : INVALID_VALUE;
}

int cuMemFreeHost(void *memory)
{
    BEGIN(CLEANS_UP);
    disown(HOST_MEMORY, memory);
    free(memory);
    return result;
}

struct mapping {
    bool found, writable, shared, of_file, in_memory;
};

static struct mapping find_mapping(const void *memory, size_t size)
{
    struct mapping mapping = {0};
    char line[4400], *rest;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (maps && !mapping.found && fgets(line, sizeof line, maps)) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (start <= (uintptr_t)memory && (uintptr_t)memory + size <= end)
            mapping = (struct mapping){true, rest[2] == 'w', rest[4] == 's', strchr(rest, '/') != NULL,
                                       strstr(rest, "/memfd:") || strstr(rest, "/dev/shm/")};
    }
    if (maps)
        fclose(maps);
    return mapping;
}

int cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    struct mapping mapping = find_mapping(memory, size);
    bool read_only = flags & CUDA_REGISTER_READ_ONLY;
    if (read_only && state.no_read_only_pins)
        return NOT_SUPPORTED;
    if (memory_at(REGISTERED_MEMORY, memory, size) || memory_at(HOST_MEMORY, memory, size))
        return ALREADY_REGISTERED;
    if (!mapping.found || (!read_only && (!mapping.writable || (mapping.shared && !mapping.in_memory))))
        return INVALID_VALUE;
    if (mapping.of_file && !mapping.shared)
        breach("pinning a private mapping copies every page");
    adopt(REGISTERED_MEMORY, memory, size);
    state.registrations++;
    state.registered++;
    return CUDA_OK;
}

int cuMemHostUnregister(void *memory)
{
    BEGIN(CLEANS_UP);
    if (!find_mapping(memory, 1).found)
        breach("memory was unmapped while registered");
    disown(REGISTERED_MEMORY, memory);
    state.registered--;
    return result;
}

static struct object *on_device(cuda_address address, size_t size)
{
    return memory_around(DEVICE_MEMORY, (void *)address, size);
}

static struct object *pinned(const void *memory, size_t size)
{
    struct object *object = memory_around(HOST_MEMORY, memory, size);
    return object ? object : memory_around(REGISTERED_MEMORY, memory, size);
}

static void queue_copy(cuda_stream stream, void *dst, struct object *to, const void *src, struct object *from,
                       size_t size)
{
    work_queue(object_of(stream, STREAM),
               (struct work){.kind = COPY, .uses = {to, from}, .dst = dst, .src = src, .size = size});
}

int cuMemcpyHtoD_v2(cuda_address dst, const void *src, size_t size)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    queue_copy(NULL, (void *)dst, on_device(dst, size), src, NULL, size);
    work_finish(mark_now(object_of(NULL, STREAM)));
    return CUDA_OK;
}

int cuMemcpyHtoDAsync_v2(cuda_address dst, const void *src, size_t size, cuda_stream stream)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    struct object *source = pinned(src, size);
    if (!source)
        breach("an asynchronous copy from pageable memory hides a CPU copy");
    *(source->kind == HOST_MEMORY ? &state.bytes_from_allocated : &state.bytes_from_registered) += size;
    queue_copy(stream, (void *)dst, on_device(dst, size), src, source, size);
    return CUDA_OK;
}

int cuMemcpyDtoHAsync_v2(void *dst, cuda_address src, size_t size, cuda_stream stream)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    queue_copy(stream, dst, pinned(dst, size), (void *)src, on_device(src, size), size);
    return CUDA_OK;
}

int cuMemcpyDtoDAsync_v2(cuda_address dst, cuda_address src, size_t size, cuda_stream stream)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    queue_copy(stream, (void *)dst, on_device(dst, size), (void *)src, on_device(src, size), size);
    return CUDA_OK;
}

int cuModuleLoadData(cuda_module *module, const void *image)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    if (load_u32(image) == FATBIN_MAGIC && state.no_cubins)
        return NO_BINARY;
    if (load_u32(image) != FATBIN_MAGIC && !strstr(image, ".entry finish_pictures("))
        return INVALID_IMAGE;
    *module = (cuda_module)object_new(MODULE);
    return CUDA_OK;
}

int cuModuleUnload(cuda_module module)
{
    BEGIN(CLEANS_UP);
    object_end(object_of(module, MODULE));
    return result;
}

/* A function is the address of its module's object, plus its number. */
int cuModuleGetFunction(cuda_function *function, cuda_module module, const char *name)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
#define FIND(kernel, job)                                                                                    \
    if (strcmp(name, #kernel) == 0) {                                                                        \
        *function = (cuda_function)((uintptr_t)object_of(module, MODULE) + KERNEL_##kernel);                 \
        return CUDA_OK;                                                                                      \
    }
    GPU_KERNELS(FIND)
    return NOT_FOUND;
}

_Static_assert(KERNEL_COUNT <= _Alignof(struct object),
               "a function's number must fit below its module's address");

/* Takes the job, and checks that what it names is device memory. */
static void take_job(struct work *work, const void *argument)
{
    if (work->kernel == KERNEL_finish_pictures) {
        struct finish_job job = work->job.finish_job = *(const struct finish_job *)argument;
        size_t count = job.pictures * job.pixels * job.channels;
        work->uses[1] = on_device(job.src, count);
        work->uses[2] = on_device(job.dst, count * (job.dtype == FEEDFS_FLOAT32 ? 4
                                                    : job.dtype == FEEDFS_UINT8 ? 1
                                                                                : 2));
    } else {
        struct parcel_job job = work->job.parcel_job = *(const struct parcel_job *)argument;
        work->uses[1] = on_device(job.tensor, sizeof(struct parcel_tally));
        work->uses[2] = on_device(job.pictures, (size_t)job.rows * job.height * job.width * job.channels);
    }
}

/* The kernel's own code runs on the host, once for each thread of the grid. */
int cuLaunchKernel(cuda_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   cuda_stream stream, void **arguments, void **extra)
{
    BEGIN_OR_FAIL(IN_CONTEXT);
    if (grid_x == 0 || grid_y == 0 || grid_y > 65535 || block_x == 0 || block_x > 1024)
        return INVALID_VALUE;
    if (grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes != 0 || extra)
        breach("the kernel was not written for this launch");
    uintptr_t kernel = (uintptr_t)function % _Alignof(struct object);
    struct work work = {.kind = LAUNCH,
                        .uses = {object_of((void *)((uintptr_t)function - kernel), MODULE)},
                        .kernel = kernel,
                        .across = grid_x * block_x,
                        .down = grid_y};
    take_job(&work, arguments[0]);
    work_queue(object_of(stream, STREAM), work);
    state.launches++;
    return CUDA_OK;
}
