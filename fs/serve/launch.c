#include "fs/serve/launch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/system/spawn.h"
#include "codec/base/address.h"
#include "codec/base/text_file.h"
#include "fs/serve/protocol.h"

#define TEXT_OF(number) #number
#define VERSION_OF(number) FEEDFS_VERSION "/" TEXT_OF(number)
#define ORDERS_VERSION VERSION_OF(SERVE_VERSION)

#define MAX_ORDERS_BYTES (UINT64_C(1) << 30)
#define MAX_LOG_BYTES 4096

static void write_option(void *context, const char *name, const char *value)
{
    text_append(context, name, strlen(name) + 1);
    text_append(context, value, strlen(value) + 1);
}

/* Returns an errno. */
static int write_orders(int fd, const struct orders *orders, const struct engine_options *options)
{
    struct text file = {0};
    text_append(&file, orders, sizeof *orders);
    text_append(&file, options->source, strlen(options->source) + 1);
    engine_options_visit(options, write_option, &file);
    int failure = file.failed ? ENOMEM : write_fully(fd, file.data, file.size, 0);
    text_free(&file);
    return failure;
}

/* A copy whose number is none of those that the program gets, so that no dup2 closes another's source. */
static int copy_out_of_the_way(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, LAUNCH_ORDERS_FD + 1);
}

static int new_memory_file(const char *name)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        return -1;
    int copy = copy_out_of_the_way(fd);
    close(fd);
    return copy;
}

/* In a session of its own, where no signal for the loader's process group reaches it. Returns an errno. */
static int spawn(struct launch *launch, char *const *words, int listener, int orders)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int failure = posix_spawn_file_actions_adddup2(&files, launch->log, STDOUT_FILENO)
                      ?: posix_spawn_file_actions_adddup2(&files, launch->log, STDERR_FILENO)
                      ?: posix_spawn_file_actions_adddup2(&files, listener, LAUNCH_LISTENER_FD)
                      ?: posix_spawn_file_actions_adddup2(&files, orders, LAUNCH_ORDERS_FD)
                      ?: spawn_apart(&launch->first, words[0], &files, words, environ);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

feedfs_status launch_begin(struct launch *launch, const char *program, int listener, struct orders *orders,
                           const struct engine_options *options, feedfs_error *err)
{
    char shown[PATH_MAX]; /* for `ps` alone */
    snprintf(shown, sizeof shown, "%.*s", BARE(options->source));
    char *words[] = {(char *)program, "serve", ("--" LAUNCH_FLAG), "--", shown, NULL};
    snprintf(orders->version, sizeof orders->version, ORDERS_VERSION);

    int fds[] = {new_memory_file("feedfs-log"), new_memory_file("feedfs-orders"),
                 copy_out_of_the_way(listener)};
    *launch = (struct launch){.log = fds[0]};
    int failure = fds[0] < 0 || fds[1] < 0 || fds[2] < 0 ? errno : write_orders(fds[1], orders, options);
    if (!failure)
        failure = spawn(launch, words, fds[2], fds[1]);
    for (size_t i = failure ? 0 : 1; i < COUNT_OF(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    if (failure == ENOENT)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "cannot find the command %s: put feedfs on PATH, or its path in $FEEDFS", program);
    return failure ? error_sys(err, failure, "cannot start `%s serve`", program) : FEEDFS_OK;
}

void launch_end(struct launch *launch, bool has_answered, struct text *said)
{
    if (waitpid(launch->first, NULL, WNOHANG) == 0) {
        if (!has_answered)
            kill(launch->first, SIGKILL);
        (void)TEMP_FAILURE_RETRY(waitpid(launch->first, NULL, 0));
    }
    char log[MAX_LOG_BYTES];
    ssize_t size = read_fully(launch->log, log, sizeof log, 0);
    close(launch->log);
    while (size > 0 && log[size - 1] == '\n')
        size--;
    const char *before = size > 0 ? memrchr(log, '\n', (size_t)size) : NULL,
               *line = before ? before + 1 : log;
    if (size > 0)
        text_append(said, line, (size_t)(log + size - line));
}

feedfs_status launch_read_orders(struct orders *orders, struct engine_options *options, struct text *file,
                                 feedfs_error *err)
{
    int listens = 0;
    if (getsockopt(LAUNCH_LISTENER_FD, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) !=
            0 ||
        !listens)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "--" LAUNCH_FLAG " is only for a loader that starts a server");
    fcntl(LAUNCH_LISTENER_FD, F_SETFD, FD_CLOEXEC);
    int failure = text_file_read_fd(file, LAUNCH_ORDERS_FD, MAX_ORDERS_BYTES);
    if (failure)
        return error_sys(err, failure, "cannot read the loader's settings");
    if (file->size <= sizeof *orders || strcmp(file->data, ORDERS_VERSION) != 0)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "this is feedfs " ORDERS_VERSION ", and the loader's is %.31s", text_string(file));
    memcpy(orders, file->data, sizeof *orders);
    const char *at = file->data + sizeof *orders, *end = file->data + file->size;
    options->source = at;
    for (at += strlen(at) + 1; at < end && at + strlen(at) < end; at += strlen(at) + 1) {
        struct setting setting = {"", at, at + strlen(at) + 1};
        TRY(engine_options_set(options, setting, err));
        at = setting.value;
    }
    return FEEDFS_OK;
}
