#include "fs/source/remote/command.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/system/spawn.h"

#define COMMAND "--credentials-command"
#define SECONDS_LIMIT 60
#define OUTPUT_LIMIT (64 << 10)
#define NOT_FOUND_STATUS 127

/* In a session of its own, so that it can be ended with its children. Returns an errno. */
static int spawn(pid_t *child, const struct settings *settings, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int number = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!number)
        number = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!number)
        number = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!number && settings->folder && access(settings->folder, X_OK) == 0)
        number = posix_spawn_file_actions_addchdir_np(&actions, settings->folder);
    char *words[] = {"sh", "-c", (char *)settings->command, NULL};
    if (!number)
        number = spawn_apart(child, "/bin/sh", &actions, words, settings->environment);
    posix_spawn_file_actions_destroy(&actions);
    return number;
}

/* Takes what is there now. False at the end of the output. */
static bool drain(struct text *output, int fd)
{
    char buffer[4096];
    ssize_t size = 1;
    while (output->size <= OUTPUT_LIMIT && !output->failed && (size = read(fd, buffer, sizeof buffer)) > 0)
        text_append(output, buffer, size);
    return size != 0;
}

/* Waits for the child and not for the end of its output, which a program that it left running may hold open.
 * A host that reaps all children leaves `ending` at 0, and then the output alone decides. */
static feedfs_status collect(struct text *output, pid_t child, int fd, int *ending, struct stop stop,
                             feedfs_error *err)
{
    uint64_t due = clock_ns() + SECONDS_LIMIT * NS_PER_SECOND;
    feedfs_status status = FEEDFS_OK;
    while (status == FEEDFS_OK) {
        bool has_ended = waitpid(child, ending, WNOHANG) != 0;
        bool is_open = drain(output, fd);
        if (output->failed)
            status = error_nomem(err);
        else if (output->size > OUTPUT_LIMIT)
            status = error_set(err, FEEDFS_ERR_IO, COMMAND " printed more than %d bytes", OUTPUT_LIMIT);
        else if (!has_ended && clock_ns() > due)
            status = error_set(err, FEEDFS_ERR_IO, COMMAND " did not end within %d s", SECONDS_LIMIT);
        else
            status = stop_check(stop, err);
        if (has_ended)
            return status;
        poll(&(struct pollfd){fd, POLLIN, 0}, is_open, is_open ? STOP_POLL_MS : 1);
    }
    kill(-child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return status;
}

feedfs_status command_run(struct text *output, const struct settings *settings, struct stop stop,
                          feedfs_error *err)
{
    int ends[2], ending = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_sys(err, errno, "cannot run " COMMAND);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    pid_t child = 0;
    int number = spawn(&child, settings, ends[1]);
    close(ends[1]);
    feedfs_status status = number ? error_sys(err, number, "cannot run " COMMAND)
                                  : collect(output, child, ends[0], &ending, stop, err);
    close(ends[0]);
    TRY(status);
    if (WIFSIGNALED(ending))
        return error_set(err, FEEDFS_ERR_IO, COMMAND " was ended by signal %d", WTERMSIG(ending));
    if (WEXITSTATUS(ending) != 0)
        return error_set(err, FEEDFS_ERR_IO, COMMAND " failed with exit status %d; %s", WEXITSTATUS(ending),
                         WEXITSTATUS(ending) == NOT_FOUND_STATUS ? "its program was not found"
                                                                 : "run it by hand to see why");
    return FEEDFS_OK;
}
