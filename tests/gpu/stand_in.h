/* A libcuda.so.1 for tests, strict where the real one would be silently wrong. Queued work runs only when
 * something waits for it, and any breach of the driver's rules, or leak, ends the process with a message.
 *
 * A test in the same process steers it through stand_in(). For another process, STAND_IN_FAIL=FUNCTION:RESULT
 * makes every call of one function fail, and STAND_IN_SPOILS=WORD sets `spoils`. */
#ifndef FEEDFS_TESTS_GPU_STAND_IN_H
#define FEEDFS_TESTS_GPU_STAND_IN_H

#include <stdbool.h>
#include <stdint.h>

/* Where a bit is flipped. The words are "uploads", "direct" and so on. */
enum spoiling {
    SPOILS_NOTHING,
    SPOILS_UPLOADS,
    SPOILS_DIRECT, /* uploads from registered memory */
    SPOILS_LATER,  /* uploads after the first read back */
    SPOILS_FINISH,
    SPOILS_DECODE,
};

struct stand_in {
    uint64_t fail_from, fail_until; /* the calls so numbered fail; the first is 1 */
    char fail_function[64];
    int fail_result; /* 0 for CUDA_ERROR_UNKNOWN */
    bool no_read_only_pins, no_cubins;
    enum spoiling spoils;

    uint64_t calls, failures, registrations, host_allocations, device_allocations, launches;
    uint64_t bytes_from_registered, bytes_from_allocated; /* by asynchronous copies to the device */
    bool has_read_back;
    uint64_t alive, registered; /* objects of any kind, and registrations, at present */
};

__attribute__((visibility("default"))) struct stand_in *stand_in(void);

/* Makes copies and kernels do nothing, so that only the host's own work takes time. */
__attribute__((visibility("default"))) void stand_in_skip_work(bool skips);

#endif
