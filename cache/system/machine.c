#include "cache/system/machine.h"

#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cache/system/path.h"

static FILE *open_under(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The file's first or second number, or UINT64_MAX where it says "max" or -1, or is not there. */
static uint64_t read_number(const char *folder, const char *name, int position)
{
    FILE *file = open_under(folder, name);
    if (!file)
        return UINT64_MAX;
    long long numbers[2];
    int count = fscanf(file, "%lld %lld", &numbers[0], &numbers[1]);
    fclose(file);
    return count > position && numbers[position] > 0 ? (uint64_t)numbers[position] : UINT64_MAX;
}

static uint64_t cores_of_quota(uint64_t quota, uint64_t period)
{
    return quota == UINT64_MAX || period == UINT64_MAX ? UINT64_MAX : divide_up(quota, period);
}

static uint64_t cores_allowed(const char *group)
{
    return min_u64(cores_of_quota(read_number(group, "cpu.max", 0), read_number(group, "cpu.max", 1)),
                   cores_of_quota(read_number(group, "cpu.cfs_quota_us", 0),
                                  read_number(group, "cpu.cfs_period_us", 0)));
}

static uint64_t memory_allowed(const char *group)
{
    return min_u64(min_u64(read_number(group, "memory.max", 0), read_number(group, "memory.high", 0)),
                   read_number(group, "memory.limit_in_bytes", 0));
}

static bool list_has(const char *list, const char *word)
{
    return hasmntopt(&(struct mntent){.mnt_opts = (char *)list}, word);
}

/* This process's group in the hierarchy of a v1 controller, or in the v2 hierarchy if that is NULL. */
static bool own_group(const char *process, const char *controller, char group[PATH_MAX])
{
    char line[PATH_MAX];
    bool found = false;
    FILE *file = open_under(process, "cgroup");
    while (file && !found && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        found = path && (controller ? list_has(controllers, controller) : !controllers[0]);
        if (found)
            snprintf(group, PATH_MAX, "%s", path);
    }
    if (file)
        fclose(file);
    return found;
}

/* The tightest limit from `group` up to the top of what is mounted. In a container that top is often the
 * group itself. */
static uint64_t limit_in_mount(const char *mount_root, const char *mount_point, const char *group,
                               uint64_t (*allowed)(const char *group))
{
    char folder[PATH_MAX];
    const char *below = path_within(group, mount_root) ? group + strlen(mount_root) : "";
    if (snprintf(folder, sizeof folder, "%s/%s", mount_point, below) >= PATH_MAX)
        return UINT64_MAX;
    uint64_t limit = allowed(folder);
    for (char *slash; (slash = strrchr(folder + strlen(mount_point), '/'));) {
        *slash = '\0';
        limit = min_u64(limit, allowed(folder));
    }
    return limit;
}

static uint64_t cgroup_limit(const char *process, const char *controller,
                             uint64_t (*allowed)(const char *group))
{
    uint64_t limit = UINT64_MAX;
    char line[2 * PATH_MAX], group[PATH_MAX];
    FILE *mounts = open_under(process, "mountinfo");
    while (mounts && fgets(line, sizeof line, mounts)) {
        char *rest = line, *fields[5];
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&rest, " ");
        if (!rest || !(rest = strstr(rest, " - cgroup")))
            continue;
        rest[strcspn(rest, "\n")] = '\0';
        bool unified = strstr(rest, " - cgroup2 ") == rest;
        if ((unified || list_has(strrchr(rest, ' ') + 1, controller)) &&
            own_group(process, unified ? NULL : controller, group))
            limit = min_u64(limit, limit_in_mount(fields[3], fields[4], group, allowed));
    }
    if (mounts)
        fclose(mounts);
    return limit;
}

uint64_t cgroup_cores(const char *process)
{
    return cgroup_limit(process, "cpu", cores_allowed);
}

uint64_t cgroup_memory(const char *process)
{
    return cgroup_limit(process, "memory", memory_allowed);
}

static unsigned usable_cores(const struct affinity *affinity)
{
    return (unsigned)min_u64(affinity_count(affinity), cgroup_cores("/proc/self"));
}

unsigned machine_cores(void)
{
    struct affinity own = affinity_of_thread();
    return usable_cores(&own);
}

unsigned machine_share_of_cores(unsigned sharers)
{
    if (sharers <= 1)
        return machine_cores();
    struct affinity job = affinity_of_job();
    return (unsigned)min_u64(machine_cores(), divide_up(usable_cores(&job), sharers));
}

bool machine_unbind(unsigned sharers, struct affinity *before)
{
    if (sharers <= 1)
        return false;
    *before = affinity_of_thread();
    struct affinity job = affinity_of_job();
    return affinity_count(before) < usable_cores(&job) / sharers && affinity_set(&job);
}

unsigned machine_node(void)
{
    unsigned node = 0;
#if __GLIBC_PREREQ(2, 29)
    getcpu(NULL, &node); /* which makes no system call */
#else
    syscall(SYS_getcpu, NULL, &node, NULL);
#endif
    return node;
}

uint64_t machine_memory(void)
{
    uint64_t installed =
        saturating_product((uint64_t)sysconf(_SC_PHYS_PAGES), (uint64_t)sysconf(_SC_PAGESIZE));
    return min_u64(installed, cgroup_memory("/proc/self"));
}
