#include "fs/mount/mount.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fs/mount/batch_io.h"
#include "fs/mount/copy_ahead.h"
#include "fs/mount/documents.h"
#include "fs/mount/open_files.h"
#include "fs/mount/passthrough.h"
#include "fs/mount/point.h"

/* Threads start as needed. An open never blocks one, but a stat may, while an epoch is put in order. */
#define MAX_REQUEST_THREADS 256
#define MAX_IDLE_THREADS 16

#define READ_AHEAD_KIB 4096

/* libfuse takes the last of each option. So the user's can override fsname, but not ro or the subtype. */
static void list_fuse_options(const struct mount_options *options, struct text *out)
{
    text_add(out, "-ofsname=");
    for (const char *at = options->label; *at; at++)
        text_printf(out, "%s%c", strchr(",\\", *at) ? "\\" : "", *at);
    if (*options->fuse_options)
        text_printf(out, ",%s", options->fuse_options);
    text_add(out, ",ro,subtype=" MOUNT_SUBTYPE);
}

static feedfs_status start_session(struct mount *mount, feedfs_error *err)
{
    struct text list = {0};
    list_fuse_options(&mount->options, &list);
    if (list.failed) {
        text_free(&list);
        return error_nomem(err);
    }
    char *words[] = {"feedfs", list.data, NULL};
    struct fuse_args args = FUSE_ARGS_INIT(2, words);
    mount->session = fuse_session_new(&args, &mount_operations, sizeof mount_operations, mount);
    fuse_opt_free_args(&args);
    text_free(&list);
    if (!mount->session)
        return error_set(
            err, FEEDFS_ERR_USAGE,
            "-o %s: it takes FUSE's options (see `man mount.fuse3`) and the flags of `feedfs mount "
            "--help` without their dashes",
            mount->options.fuse_options);
    return FEEDFS_OK;
}

feedfs_status mount_new(struct mount **out, const struct mount_options *options, feedfs_error *err)
{
    struct mount *mount = malloc(sizeof *mount);
    *out = NULL;
    if (!mount)
        return error_nomem(err);
    *mount = (struct mount){.options = *options, .documents_lock = PTHREAD_MUTEX_INITIALIZER};
    link_init(&mount->documents);
    mount->nodes = nodes_new();
    mount->batch_io = batch_io_new(mount);
    mount->files = open_files_new(mount);
    mount->copy_ahead = copy_ahead_new(mount);
    bool is_whole = mount->nodes && mount->batch_io && mount->files && mount->copy_ahead;
    feedfs_status status = is_whole ? start_session(mount, err) : error_nomem(err);
    if (status == FEEDFS_OK)
        *out = mount;
    else
        mount_free(mount);
    return status;
}

/* Page faults otherwise fetch 128 KiB at a time, which takes about 10% more CPU time. Only root may change
 * it. No thread answers requests yet, so this must not make the kernel send one. */
static void widen_read_ahead(const char *point)
{
    struct statx facts;
    if (point_descriptor(point) >= 0 || statx(AT_FDCWD, point, AT_STATX_DONT_SYNC, 0, &facts) != 0)
        return;
    char path[64];
    snprintf(path, sizeof path, "/sys/class/bdi/%u:%u/read_ahead_kb", facts.stx_dev_major,
             facts.stx_dev_minor);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        dprintf(fd, "%d\n", READ_AHEAD_KIB);
        close(fd);
    }
}

#if FUSE_MINOR_VERSION >= 18
/* Where libfuse 3.18.0 to 3.18.2 was built without statx, as conda-forge's is, it never answers that request,
 * and a reader that asks for a birth time (stat, safetensors) hangs. An opcode that it does not know gets
 * ENOSYS, after which the kernel uses getattr. */
static ssize_t read_request(int fd, void *buffer, size_t size, void *context)
{
    (void)context;
    const uint32_t statx_opcode = 52, unknown_opcode = 0;
    uint8_t *opcode = (uint8_t *)buffer + 4;
    ssize_t got = read(fd, buffer, size);
    if (got >= 8 && load_u32(opcode) == statx_opcode)
        store_u32(opcode, unknown_opcode);
    return got;
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *context)
{
    (void)context;
    return writev(fd, parts, count);
}
#endif

feedfs_status mount_attach(struct mount *mount, struct engine *engine, feedfs_error *err)
{
    struct timespec now = timespec_from_ns(clock_read_ns(CLOCK_REALTIME));
    mount->attributes =
        (struct stat){.st_uid = getuid(), .st_gid = getgid(), .st_atim = now, .st_mtim = now, .st_ctim = now};
    mount->engine = engine;
    feedfs_error failure;
    if (handoff_start(&mount->handoff, engine, &failure) != FEEDFS_OK)
        reporter_notice(mount->options.reporter, "clients will read through the mount, which is slower: %s",
                        failure.message);
    if (fuse_set_signal_handlers(mount->session) != 0)
        return error_sys(err, errno, "cannot catch signals");
    mount->catches_signals = true;
    if (fuse_session_mount(mount->session, mount->options.point) != 0) {
        TRY(point_check(mount->options.point, err)); /* it may know the cause */
        return error_set(
            err, FEEDFS_ERR_IO,
            "cannot mount on %s: that needs the fuse3 package and write access to the folder, and in "
            "a container `--cap-add SYS_ADMIN`. " WITHOUT_FUSE_ADVICE,
            mount->options.point);
    }
#if FUSE_MINOR_VERSION >= 18
    const struct fuse_custom_io io = {.read = read_request, .writev = write_reply};
    if (strverscmp(fuse_pkgversion(), "3.18.3") < 0 && /* which mends that, and refuses this call */
        fuse_session_custom_io(mount->session, &io, fuse_session_fd(mount->session)) == -ENOMEM)
        return error_nomem(err);
#endif
    const struct copy_reason *why = mount->why_copies = passthrough_start(mount);
    if (*mount->options.fuse_options && fuse_session_exited(mount->session))
        return error_set(err, FEEDFS_ERR_IO, "%s: the mount ended as it began; check the options in -o",
                         mount->options.point);
    if (why && !mount->options.copy_only)
        reporter_notice(mount->options.reporter,
                        "note: opened files will be copied, which is slower, since %s. To avoid that, "
                        "%s" COPY_ALTERNATIVE,
                        why->cause, why->remedy);
    widen_read_ahead(mount->options.point);
    return FEEDFS_OK;
}

/* Returns 0, the number of the signal that ended it, or a negated errno. */
static int run_loop(struct fuse_session *session)
{
#if FUSE_MINOR_VERSION >= 12
    struct fuse_loop_config *config = fuse_loop_cfg_create();
    if (!config)
        return -ENOMEM;
    fuse_loop_cfg_set_max_threads(config, MAX_REQUEST_THREADS);
    fuse_loop_cfg_set_idle_threads(config, MAX_IDLE_THREADS);
    int result = fuse_session_loop_mt(session, config);
    fuse_loop_cfg_destroy(config);
    return result;
#else
    return fuse_session_loop_mt(session, &(struct fuse_loop_config){.max_idle_threads = MAX_IDLE_THREADS});
#endif
}

feedfs_status mount_serve(struct mount *mount, feedfs_error *err)
{
    int result = run_loop(mount->session);
    prctl(PR_SET_NAME, CLOSING_NAME);
    return result < 0
               ? error_sys(err, -result, "%s: the connection to the kernel failed", mount->options.point)
               : FEEDFS_OK;
}

void mount_free(struct mount *mount)
{
    if (!mount)
        return;
    handoff_stop(mount->handoff);
    batch_io_free(mount->batch_io);
    copy_ahead_free(mount->copy_ahead);
    open_files_free(mount->files);
    if (mount->session)
        fuse_session_unmount(mount->session); /* which does nothing if it is not mounted */
    if (mount->catches_signals)
        fuse_remove_signal_handlers(mount->session);
    if (mount->session)
        fuse_session_destroy(mount->session);
    documents_free(mount);
    nodes_free(mount->nodes);
    free(mount);
}
