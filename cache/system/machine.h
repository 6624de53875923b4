/* What this process may use, under its affinity and its cgroups (v1 and v2). */
#ifndef FEEDFS_CACHE_SYSTEM_MACHINE_H
#define FEEDFS_CACHE_SYSTEM_MACHINE_H

#include <stdint.h>

#include "cache/system/affinity.h"

unsigned machine_cores(void);

/* For one of `sharers` ranks: its part of the job's cores, but no more than the calling thread may run on. */
unsigned machine_share_of_cores(unsigned sharers);

/* Lets the calling thread, and those that it starts, run on all of the job's cores, if it is bound to less
 * than its part. If so it returns true, and `before` is for affinity_set. */
bool machine_unbind(unsigned sharers, struct affinity *before);

/* The NUMA node that the calling thread runs on now. */
unsigned machine_node(void);

uint64_t machine_memory(void);

/* The limits of the cgroups alone, or UINT64_MAX. `process` is a folder like /proc/self. */
uint64_t cgroup_cores(const char *process);
uint64_t cgroup_memory(const char *process);

#endif
