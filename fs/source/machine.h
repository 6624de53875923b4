/* What this process may use, under its affinity and its cgroups (v1 and v2). */
#ifndef FEEDFS_FS_SOURCE_MACHINE_H
#define FEEDFS_FS_SOURCE_MACHINE_H

#include <stdint.h>

unsigned machine_cores(void);
uint64_t machine_memory(void);

/* The limits of the cgroups alone, or UINT64_MAX. `process` is a folder like /proc/self. */
uint64_t cgroup_cores(const char *process);
uint64_t cgroup_memory(const char *process);

#endif
