/* The cores that a thread may run on, and those of the job that it belongs to. */
#ifndef FEEDFS_CACHE_SYSTEM_AFFINITY_H
#define FEEDFS_CACHE_SYSTEM_AFFINITY_H

#include <sched.h>
#include <stdbool.h>

#define MOST_CORES 8192

struct affinity {
    cpu_set_t cores[MOST_CORES / CPU_SETSIZE];
};

/* Of the calling thread. Never empty. */
struct affinity affinity_of_thread(void);

/* The cores of the whole job, of which srun or mpirun may have bound this rank to a few: the launcher's
 * cores, within our cpuset. So a `taskset` on the launcher is respected. */
struct affinity affinity_of_job(void);

unsigned affinity_count(const struct affinity *affinity);

/* For the calling thread, and those that it starts from now on. */
bool affinity_set(const struct affinity *affinity);

#endif
