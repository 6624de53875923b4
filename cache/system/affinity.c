#include "cache/system/affinity.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "codec/base/base.h"

/* Each launcher's count of the ranks on this machine. */
static const char *const rank_counts[] = {"LOCAL_WORLD_SIZE=", "OMPI_COMM_WORLD_LOCAL_SIZE=",
                                          "MPI_LOCALNRANKS=", "SLURM_STEP_TASKS_PER_NODE=", NULL};

/* The greatest number that follows one of `keys` at the start of an entry of /proc/PID/NAME, or 0. */
static long read_number(pid_t process, const char *name, char separator, const char *const *keys)
{
    char path[64], *entry = NULL;
    snprintf(path, sizeof path, "/proc/%d/%s", (int)process, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long greatest = 0;
    for (size_t capacity = 0; getdelim(&entry, &capacity, separator, file) > 0;) {
        for (const char *const *key = keys; *key; key++) {
            long number =
                strncmp(entry, *key, strlen(*key)) == 0 ? strtol(entry + strlen(*key), NULL, 10) : 0;
            greatest = number > greatest ? number : greatest;
        }
    }
    free(entry);
    fclose(file);
    return greatest;
}

/* The nearest ancestor that is not itself a rank (a wrapping script is one), or 0. */
static pid_t find_launcher(void)
{
    pid_t process = getppid();
    while (process > 0 && read_number(process, "environ", '\0', rank_counts) > 1)
        process = (pid_t)read_number(process, "status", '\n', (const char *const[]){"PPid:", NULL});
    return process;
}

static bool contains(const struct affinity *outer, const struct affinity *inner)
{
    struct affinity both;
    CPU_AND_S(sizeof both.cores, both.cores, outer->cores, inner->cores);
    return affinity_count(&both) == affinity_count(inner);
}

struct affinity affinity_of_thread(void)
{
    struct affinity own = {0};
    if (sched_getaffinity(0, sizeof own.cores, own.cores) != 0) {
        long online = sysconf(_SC_NPROCESSORS_ONLN);
        for (long core = 0; core == 0 || core < online; core++)
            CPU_SET_S(core, sizeof own.cores, own.cores);
    }
    return own;
}

struct affinity affinity_of_job(void)
{
    struct affinity own = affinity_of_thread(), job = {0};
    pid_t launcher = find_launcher();
    /* If the launcher's cores do not include ours, as with Slurm's daemons, ask for all cores. */
    if (launcher <= 0 || sched_getaffinity(launcher, sizeof job.cores, job.cores) != 0 ||
        !contains(&job, &own))
        memset(&job, 0xff, sizeof job);
    /* The kernel cuts what is asked for down to the cpuset. */
    if (contains(&own, &job) || !affinity_set(&job))
        return own;
    job = affinity_of_thread();
    affinity_set(&own);
    return job;
}

unsigned affinity_count(const struct affinity *affinity)
{
    return (unsigned)CPU_COUNT_S(sizeof affinity->cores, affinity->cores);
}

bool affinity_set(const struct affinity *affinity)
{
    return sched_setaffinity(0, sizeof affinity->cores, affinity->cores) == 0;
}
