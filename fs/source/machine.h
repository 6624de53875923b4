/* What this process may use, under its affinity and its cgroups (v1 and v2). */
#ifndef FEEDFS_FS_SOURCE_MACHINE_H
#define FEEDFS_FS_SOURCE_MACHINE_H

#include <stdint.h>

unsigned machine_cores(void);
uint64_t machine_memory(void);

#endif
