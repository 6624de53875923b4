#include "cache/owner.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cache/store_state.h"
#include "cache/system/file.h"

/* An owner's bits are, from the top: 30 for its machine, 12 of its start time, and its process id. A machine
 * is one boot of a kernel, under one host name and one PID namespace. Machine 0 is unknown. */
#define PID_BITS 22
#define PROCESS_BITS 34
#define PID_MASK ((UINT64_C(1) << PID_BITS) - 1)
#define PROCESS_MASK ((UINT64_C(1) << PROCESS_BITS) - 1)

#define FIELDS_FROM_STATE_TO_START 19 /* in /proc/PID/stat */

static bool read_line(const char *path, char *line, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t got = read_fully(fd, line, size - 1, 0);
    close(fd);
    line[got > 0 ? got : 0] = '\0';
    return got > 0;
}

struct process {
    uint64_t bits; /* the low PROCESS_BITS of its owner */
    bool is_zombie;
};

static bool look_up(const char *path, struct process *out)
{
    char line[1024];
    const char *field = read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    if (!field || !field[1])
        return false;
    out->is_zombie = field[2] == 'Z';
    for (int i = 0; field && i <= FIELDS_FROM_STATE_TO_START; i++)
        field = strchr(field + 1, ' ');
    if (field)
        out->bits = (strtoull(field, NULL, 10) << PID_BITS | strtoull(line, NULL, 10)) & PROCESS_MASK;
    return field;
}

uint64_t owner_of_this_process(void)
{
    char boot[64], host[HOST_NAME_MAX + 1] = "";
    struct stat pids;
    struct process self;
    /* The last test fails where /proc shows another namespace's processes. */
    if (!read_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot) ||
        stat("/proc/self/ns/pid", &pids) != 0 || !look_up("/proc/self/stat", &self) ||
        (self.bits & PID_MASK) != (uint64_t)getpid())
        return (uint64_t)getpid();
    gethostname(host, sizeof host - 1);
    struct digest machine = {0};
    digest_add_string(&machine, boot);
    digest_add_string(&machine, host);
    digest_add_number(&machine, pids.st_ino);
    return (machine.low & ~PROCESS_MASK) | self.bits;
}

bool owner_has_abandoned(const struct store *store, uint64_t owner, int fd)
{
    if (!file_lock(fd, LOCK_EX, 0))
        return false;
    uint64_t machine = owner >> PROCESS_BITS;
    if (machine && machine == store->owner >> PROCESS_BITS) {
        pid_t pid = (pid_t)(owner & PID_MASK);
        char path[32];
        struct process found;
        snprintf(path, sizeof path, "/proc/%d/stat", pid);
        if (look_up(path, &found))
            return found.is_zombie || found.bits != (owner & PROCESS_MASK);
        if (kill(pid, 0) != 0 && errno == ESRCH)
            return true;
    }
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_mtime < time(NULL) + store->clock_ahead - OWNER_SILENCE_SECONDS;
}
