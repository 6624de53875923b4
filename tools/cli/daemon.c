#include "tools/cli/daemon.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const int passed_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t child;

static void pass_on(int number)
{
    kill(child, number);
}

static _Noreturn void wait_in_foreground(int ready_fd)
{
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
        if (signal(passed_signals[i], pass_on) == SIG_IGN)
            signal(passed_signals[i], SIG_IGN);
    char byte;
    int status = 0;
    if (TEMP_FAILURE_RETRY(read(ready_fd, &byte, 1)) == 1)
        _exit(0);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (WIFSIGNALED(status)) {
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    _exit(WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : 1);
}

/* Notes the inherited descriptors. They are closed only at daemon_detach, since --spec may name one. */
static void list_descriptors(struct daemon *daemon)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        /* One that closes on exec was opened within this program, as by a sanitizer. */
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            vector_push(&daemon->inherited, fd);
    }
    closedir(folder);
}

feedfs_status daemon_fork(struct daemon *daemon, feedfs_error *err)
{
    int ends[2];
    *daemon = (struct daemon){.ready_fd = -1};
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_sys(err, errno, "cannot start the daemon");
    signal(SIGCHLD, SIG_DFL);
    child = fork();
    int number = errno;
    close(child > 0 ? ends[1] : ends[0]);
    if (child > 0)
        wait_in_foreground(ends[0]);
    daemon->ready_fd = ends[1];
    if (child < 0)
        return error_sys(err, number, "cannot start the daemon");
    setsid();
    /* A caller that gives up and kills the command must not get a mount later. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    list_descriptors(daemon);
    return daemon->inherited.failed ? error_nomem(err) : FEEDFS_OK;
}

feedfs_status daemon_detach(struct daemon *daemon, int keep, feedfs_error *err)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return error_sys(err, errno, "/dev/null");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    for (size_t i = 0; i < daemon->inherited.count; i++)
        if (daemon->inherited.items[i] != keep)
            close(daemon->inherited.items[i]);
    prctl(PR_SET_PDEATHSIG, 0);
    if (chdir("/") != 0 || write(daemon->ready_fd, "", 1) != 1)
        return error_sys(err, errno, "cannot go into the background");
    return FEEDFS_OK;
}

void daemon_free(struct daemon *daemon)
{
    if (daemon->ready_fd >= 0)
        close(daemon->ready_fd);
    vector_free(&daemon->inherited);
}
