/* libfuse knows passthrough only from 3.17, and distributions ship older ones. So the few messages that it
 * needs are spelled out here, as in <linux/fuse.h> of Linux 6.9. */
#include "fs/mount/passthrough.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_REQUEST_MS 1000 /* the kernel queues it while it mounts, so this is for sandboxes */

struct backing_map {
    int32_t fd;
    uint32_t flags;
    uint64_t padding;
};
#define BACKING_OPEN _IOW(229, 1, struct backing_map)
#define BACKING_CLOSE _IOW(229, 2, uint32_t)

enum { OPEN_DIRECT_IO = 1 << 0, OPEN_PASSTHROUGH = 1 << 7 };

#ifdef FUSE_CAP_PASSTHROUGH

bool passthrough_negotiate(const struct mount *mount, struct fuse_conn_info *connection)
{
    if (!mount->options.copy_only)
        connection->want |= connection->capable & FUSE_CAP_PASSTHROUGH;
    return connection->want & FUSE_CAP_PASSTHROUGH;
}

#else

enum {
    INIT_OPCODE = 26,
    INIT_ASYNC_READ = 1 << 0,
    INIT_READDIRPLUS = 1 << 13,
    INIT_ASYNC_DIO = 1 << 15,
    INIT_PARALLEL_DIROPS = 1 << 18,
    INIT_MAX_PAGES = 1 << 22,
    INIT_HAS_FLAGS2 = 1 << 30,
    INIT2_PASSTHROUGH = 1 << 5,
};

struct init_request {
    uint32_t size, opcode;
    uint64_t unique, node, caller[2];
    uint32_t major, minor, max_readahead, flags, flags2;
};

struct init_reply {
    uint32_t size, error;
    uint64_t unique;
    uint32_t major, minor, max_readahead, flags;
    uint16_t max_background, congestion_threshold;
    uint32_t max_write, time_granularity;
    uint16_t max_pages, map_alignment;
    uint32_t flags2, max_stack_depth, unused[6];
};

/* Answers in libfuse's place, with its settings. Its own answer then finds no request, which it takes for an
 * interrupted one and ignores. */
bool passthrough_negotiate(const struct mount *mount, struct fuse_conn_info *connection)
{
    const struct init_request *request = (const void *)mount->first_request.data;
    if (mount->first_request.size < sizeof *request || request->opcode != INIT_OPCODE ||
        !(request->flags & INIT_HAS_FLAGS2) || !(request->flags2 & INIT2_PASSTHROUGH))
        return false;
    struct init_reply reply = {
        .size = sizeof reply,
        .unique = request->unique,
        .major = 7,
        .minor = 31, /* the newest that every libfuse from 3.10 speaks */
        .max_readahead = connection->max_readahead,
        .flags = INIT_ASYNC_READ | INIT_ASYNC_DIO | INIT_PARALLEL_DIROPS | INIT_MAX_PAGES | INIT_HAS_FLAGS2 |
                 (connection->want & FUSE_CAP_READDIRPLUS ? INIT_READDIRPLUS : 0),
        .max_background = connection->max_background,
        .congestion_threshold = connection->congestion_threshold,
        .max_write = 4096, /* the least, since nothing is written */
        .time_granularity = 1,
        .max_pages = 256,
        .flags2 = mount->options.copy_only ? 0 : INIT2_PASSTHROUGH,
        .max_stack_depth = 1,
    };
    return write(fuse_session_fd(mount->session), &reply, sizeof reply) > 0 && reply.flags2;
}

#endif

static void answer_first_request(struct mount *mount)
{
    struct pollfd device = {.fd = fuse_session_fd(mount->session), .events = POLLIN};
    struct fuse_buf buffer = {0};
    int size =
        poll(&device, 1, FIRST_REQUEST_MS) == 1 ? fuse_session_receive_buf(mount->session, &buffer) : 0;
    if (size > 0) {
        mount->first_request = (struct slice){buffer.mem, (size_t)size};
        fuse_session_process_buf(mount->session, &buffer);
        mount->first_request = (struct slice){0};
    }
    free(buffer.mem);
}

/* Trying it is the only way to tell whether we have the privilege. */
const struct copy_reason *passthrough_start(struct mount *mount)
{
    static const struct copy_reason chosen = {"the mount has --delivery copy", "mount without that flag"};
    static const struct copy_reason not_offered = {"this kernel has no FUSE passthrough",
                                                   "use Linux 6.9 or later, built with it"};
    static const struct copy_reason not_allowed = {
        "FUSE passthrough needs CAP_SYS_ADMIN, outside any user namespace",
        "mount as root, with -o allow_other"};
    answer_first_request(mount);
    if (mount->options.copy_only)
        return &chosen;
    if (!mount->has_passthrough)
        return &not_offered;
    int backing = passthrough_open(mount, memfd_create("feedfs-probe", MFD_CLOEXEC));
    passthrough_close(mount, backing);
    return backing ? NULL : &not_allowed;
}

int passthrough_open(const struct mount *mount, int fd)
{
    struct backing_map map = {.fd = fd};
    int backing = ioctl(fuse_session_fd(mount->session), BACKING_OPEN, &map);
    close(fd);
    return backing > 0 ? backing : 0;
}

void passthrough_close(const struct mount *mount, int backing)
{
    if (backing)
        ioctl(fuse_session_fd(mount->session), BACKING_CLOSE, &backing);
}

/* Only mappings pass through. A read would run on to the end of a larger slot, and splice and sendfile would
 * leave the slot's own pages in a pipe or socket, where no lease sees them and a reuse changes them. */
int passthrough_reply_open(fuse_req_t req, uint64_t handle, int backing)
{
    struct {
        uint64_t handle;
        uint32_t flags;
        int32_t backing;
    } reply = {handle, OPEN_PASSTHROUGH | OPEN_DIRECT_IO, backing};
    return fuse_reply_buf(req, (const char *)&reply, sizeof reply);
}
