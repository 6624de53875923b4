/* feedfs serve. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "codec/base/address.h"
#include "fs/engine/commons.h"
#include "fs/serve/door.h"
#include "fs/serve/launch.h"
#include "fs/serve/member.h"
#include "tools/cli/daemon.h"
#include "tools/cli/options.h"
#include "tools/cli/terminal/output.h"
#include "tools/cli/terminal/progress.h"

struct server {
    struct engine_options engine;
    struct door_options door;
    bool is_by_hand;
    char name[SOCKET_CAPACITY];
    const char *path;       /* of --socket, once that is ours to remove */
    struct stat path_about; /* of it then */
};

static void ignore_signal(int number)
{
    (void)number;
}

/* A scheduler warns all of a job's processes, and the trainer may then want more batches before it saves. A
 * handler, unlike SIG_IGN, is not passed on to a --credentials-command. */
static void outlast_warnings(void)
{
    static const int warnings[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        sigaction(warnings[i], &(struct sigaction){.sa_handler = ignore_signal, .sa_flags = SA_RESTART},
                  NULL);
}

/* As an orphan it is out of reach of launchers that kill a rank's children. It keeps the loader's working
 * folder, to which the settings may refer. */
static feedfs_status leave_the_loader(feedfs_error *err)
{
    int folder = open(".", O_PATH | O_CLOEXEC);
    struct daemon daemon;
    feedfs_status status = daemon_fork(&daemon, err);
    if (status == FEEDFS_OK) {
        outlast_warnings();
        status = daemon_detach(&daemon, -1, err);
    }
    if (status == FEEDFS_OK && folder >= 0 && fchdir(folder) != 0)
        status = error_sys(err, errno, "cannot enter the loader's folder");
    if (folder >= 0)
        close(folder);
    daemon_free(&daemon);
    return status;
}

static feedfs_status prepare_for_loaders(struct server *server, struct text *settings, feedfs_error *err)
{
    struct orders orders;
    TRY(launch_read_orders(&orders, &server->engine, settings, err));
    TRY(leave_the_loader(err));
    affinity_set(&orders.cores);
    snprintf(server->name, sizeof server->name, "%.*s", SOCKET_CAPACITY - 1, orders.socket);
    server->engine.sharers = 0;
    server->engine.in_commons = true;
    server->door.named = LAUNCH_LISTENER_FD;
    server->door.identity = orders.identity;
    commons_enter_job(orders.job, true);
    return FEEDFS_OK;
}

static feedfs_status listen_at_name(struct server *server, feedfs_error *err)
{
    struct identity identity;
    feedfs_status status = identity_find(&identity, &server->engine, err);
    if (identity.is_private) /* loaders can join only by the socket */
        identity = (struct identity){.source = identity.source};
    else if (status != FEEDFS_OK)
        return status;
    server->door.identity = identity.whole;
    for (unsigned i = 0; i < IDENTITY_NAMES && server->door.named < 0; i++) {
        identity_name_by_hand(&identity, i, server->name);
        server->door.named = door_listen(server->name);
    }
    return server->door.named >= 0 ? FEEDFS_OK : error_sys(err, errno, "cannot listen at %s", server->name);
}

/* A socket that a killed server has left is replaced. Anything else at the path stays. */
static bool is_abandoned(const char *path)
{
    struct stat about;
    struct member probe = {.connection = UNFORKED_NONE};
    bool is_dead =
        lstat(path, &about) == 0 && S_ISSOCK(about.st_mode) && member_connect(&probe, path) == ECONNREFUSED;
    unforked_close(&probe.connection);
    return is_dead;
}

static feedfs_status listen_at_path(struct server *server, const char *path, feedfs_error *err)
{
    if (path[0] == '@')
        return error_set(err, FEEDFS_ERR_USAGE, "--socket needs a path; for that name write ./%s", path);
    if (strlen(path) >= SOCKET_CAPACITY)
        return error_set(err, FEEDFS_ERR_USAGE, "--socket %s: a socket's path has at most %d bytes", path,
                         SOCKET_CAPACITY - 1);
    if (is_abandoned(path))
        unlink(path);
    mode_t usual = umask(server->door.path_admits_others ? 0111 : 0177);
    server->door.at_path = door_listen(path);
    umask(usual);
    if (server->door.at_path < 0 && errno == EADDRINUSE)
        return error_set(err, FEEDFS_ERR_IO, "--socket %s: a file or a running server is there already",
                         path);
    if (server->door.at_path < 0 || lstat(path, &server->path_about) != 0)
        return error_sys(err, errno, "--socket %s", path);
    server->door.socket = server->path = path;
    return FEEDFS_OK;
}

static void remove_path(struct server *server)
{
    struct stat about;
    if (server->path && lstat(server->path, &about) == 0 && about.st_dev == server->path_about.st_dev &&
        about.st_ino == server->path_about.st_ino)
        unlink(server->path);
    server->path = NULL;
}

static feedfs_status prepare_by_hand(struct server *server, const struct invocation *call, feedfs_error *err)
{
    const char *path = cli_value(call, "socket");
    server->door.path_admits_others = cli_given(call, "allow-other");
    server->door.stays = cli_given(call, "stay");
    server->door.awaits_first = true;
    if (server->door.path_admits_others && !path)
        return error_set(err, FEEDFS_ERR_USAGE, "--allow-other needs --socket PATH, where the others join");
    TRY(listen_at_name(server, err));
    cli_catch_interrupts();
    return path ? listen_at_path(server, path, err) : FEEDFS_OK;
}

/* By hand, the terminal and the members hear the same. */
static bool report_progress(void *members, const char *activity, uint64_t done, uint64_t total)
{
    struct reporter terminal = cli_reporter();
    bool is_wanted = reporter_progress(members, activity, done, total);
    return reporter_progress(&terminal, activity, done, total) && is_wanted;
}

static void report_notice(void *members, const char *message)
{
    cli_say("%s", message);
    reporter_notice(members, "%s", message);
}

static feedfs_status print_invitation(const struct server *server, feedfs_error *err)
{
    struct text out = {0};
    text_add(&out, server->door.stays ? "serving until interrupted, at "
                                      : "serving until the last loader leaves, at ");
    text_printable(&out, slice_of(server->door.socket));
    text_add(&out, "\nGive that socket to Loader.from_source, or give it this SOURCE, these options and "
                   "shared=True.\n");
    TRY(cli_print_and_free(&out, err));
    return cli_flush(err);
}

/* Until the last member has left or, by hand, a signal comes. Signals stay blocked while the cache is saved.
 */
static feedfs_status await_end(const struct server *server, const struct door *door, feedfs_error *err)
{
    static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; server->is_by_hand && i < COUNT_OF(interrupts); i++) {
        struct sigaction action;
        if (sigaction(interrupts[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) /* as under nohup */
            sigaddset(&wanted, interrupts[i]);
    }
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    struct pollfd ends[] = {{door_ended_fd(door), POLLIN, 0},
                            {signalfd(-1, &wanted, SFD_CLOEXEC), POLLIN, 0}};
    if (ends[1].fd < 0)
        return error_sys(err, errno, "cannot catch signals");
    feedfs_status status = server->is_by_hand ? print_invitation(server, err) : FEEDFS_OK;
    if (status == FEEDFS_OK && !cli_interrupted())
        (void)TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), -1));
    close(ends[1].fd);
    return status;
}

static feedfs_status serve(struct server *server, feedfs_error *err)
{
    struct door *door;
    TRY(door_open(&door, &server->door, err));
    struct reporter members = door_reporter(door);
    server->engine.reporter =
        server->is_by_hand ? (struct reporter){report_progress, report_notice, &members} : members;
    struct engine *engine = NULL;
    struct handoff *handoff = NULL;
    feedfs_status status = engine_open(&engine, &server->engine, err);
    if (status == FEEDFS_OK)
        status = handoff_start(&handoff, engine, err);
    if (status == FEEDFS_OK) {
        door_announce(door, engine, handoff);
        status = await_end(server, door, err);
    } else if (status != FEEDFS_ERR_STOPPED) {
        door_fail(door, err);
    }
    remove_path(server);
    door_shut(door);
    handoff_stop(handoff);
    engine_close(engine);
    if (!server->is_by_hand)
        commons_leave_job();
    door_free(door);
    return status;
}

static feedfs_status run_serve(struct invocation *call, feedfs_error *err)
{
    struct server server = {.engine = call->engine,
                            .door = {.named = -1, .at_path = -1, .socket = server.name},
                            .is_by_hand = !cli_given(call, LAUNCH_FLAG)};
    struct text settings = {0};
    feedfs_status status = server.is_by_hand ? prepare_by_hand(&server, call, err)
                                             : prepare_for_loaders(&server, &settings, err);
    if (status == FEEDFS_OK)
        status = serve(&server, err);
    remove_path(&server);
    text_free(&settings);
    return status;
}

const struct command command_serve = {
    .name = "serve",
    .usage = "SOURCE",
    .summary = "build batches for this machine's loaders, without FUSE",
    .details = "Loader.from_source joins it, given its socket, or the same SOURCE and options\n"
               "and shared=True. It stays in front, and ends when the last loader has left.\n"
               "Loaders that find no server start one themselves.",
    .example = "feedfs serve data/ --socket /run/feedfs/data --stay\n"
               "feedfs stats /run/feedfs/data",
    .options =
        (const struct cli_option[]){
            {"stay", NULL, "go on without loaders, until interrupted", 0},
            {"socket", "PATH", "listen there too, as for the other containers of a pod", 0},
            {"allow-other", NULL, "admit any user who can reach that path", 0},
            {LAUNCH_FLAG, NULL, "how a loader starts a server; not for use by hand", 0},
            {0},
        },
    .reads_source = true,
    .run = run_serve,
};
