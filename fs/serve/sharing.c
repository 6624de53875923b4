#include "fs/serve/sharing.h"

#include <stdlib.h>
#include <unistd.h>

#include "fs/serve/door.h"
#include "fs/serve/launch.h"

/* A round is lost to a server that is ending, or to a loader that has bound a name and does not listen yet.
 */
#define MOST_ROUNDS 1000
#define ROUND_PAUSE_US 5000

struct search {
    struct member *member;
    const struct engine_options *options;
    const char *program;
    struct identity identity;
    struct digest job;
    bool is_over;     /* joined, or the status is final */
    bool is_obstacle; /* that status is no fault of the source or the spec */
};

static feedfs_status enter(struct search *search, enum reception *reception, feedfs_error *err)
{
    feedfs_status status =
        member_enter(search->member, &search->identity, &search->options->reporter, reception, err);
    search->is_over = *reception == RECEPTION_ADMITTED || status == FEEDFS_ERR_STOPPED;
    return status;
}

static feedfs_status give_up(struct search *search, feedfs_status status)
{
    search->is_over = search->is_obstacle = true;
    return status;
}

/* *is_free says that nobody is at the name, or will be in a moment. */
static feedfs_status knock(struct search *search, const char *name, bool *is_free, feedfs_error *err)
{
    int failure = member_connect(search->member, name);
    *is_free = failure == ECONNREFUSED;
    if (*is_free || failure == EPERM)
        return FEEDFS_OK;
    if (failure)
        return give_up(search, error_sys(err, failure, "cannot look for a server"));
    enum reception reception;
    feedfs_status status = enter(search, &reception, err);
    *is_free = reception == RECEPTION_NONE;
    return search->is_over ? status : FEEDFS_OK;
}

/* The loader connects first, so that the server finds a member at its start, and ends if there is none. */
static feedfs_status launch_server(struct search *search, struct launch *launch, const char *name,
                                   int listener, feedfs_error *err)
{
    int failure = member_connect(search->member, name);
    if (failure)
        return error_sys(err, failure, "cannot connect to a socket");
    struct orders orders = {.identity = search->identity.whole, .job = search->job};
    memcpy(orders.socket, name, sizeof orders.socket);
    /* This rank may be bound to a few cores, but the server works for all ranks. */
    orders.cores = search->options->sharers > 1 ? affinity_of_job() : affinity_of_thread();
    feedfs_status status = launch_begin(launch, search->program, listener, &orders, search->options, err);
    if (status != FEEDFS_OK)
        unforked_close(&search->member->connection);
    return status;
}

static feedfs_status start_server(struct search *search, const char *name, feedfs_error *err)
{
    struct unforked listener = UNFORKED_NONE;
    if (!unforked_adopt(&listener, door_listen(name)))
        return errno == EADDRINUSE ? FEEDFS_OK
                                   : give_up(search, error_sys(err, errno, "cannot make a socket"));
    struct launch launch;
    feedfs_status status = launch_server(search, &launch, name, listener.fd, err);
    unforked_close(&listener);
    if (status != FEEDFS_OK)
        return give_up(search, status);

    enum reception reception;
    struct text said = {0};
    status = enter(search, &reception, err);
    launch_end(&launch, reception != RECEPTION_NONE, &said);
    if (!search->is_over)
        status = give_up(search, error_set(err, FEEDFS_ERR_IO, "`%s serve` ended at once%s%s",
                                           search->program, said.size ? ": " : "", text_string(&said)));
    text_free(&said);
    return status;
}

static feedfs_status search_once(struct search *search, feedfs_error *err)
{
    char name[SOCKET_CAPACITY] = "", first_free[SOCKET_CAPACITY] = "";
    bool is_free;
    for (unsigned i = 0; i < IDENTITY_NAMES && !search->is_over; i++) {
        identity_name_by_hand(&search->identity, i, name);
        TRY(knock(search, name, &is_free, err));
    }
    for (unsigned i = 0; i < IDENTITY_NAMES && !search->is_over; i++) {
        identity_name_in_job(&search->identity, search->job, search->options->only_view, i, name);
        TRY(knock(search, name, &is_free, err));
        if (is_free && !first_free[0])
            memcpy(first_free, name, sizeof name);
    }
    if (search->is_over)
        return FEEDFS_OK;
    if (!first_free[0])
        return give_up(search, error_set(err, FEEDFS_ERR_IO, "other sockets have all names up to %s", name));
    return start_server(search, first_free, err);
}

static feedfs_status search_until_over(struct search *search, feedfs_error *err)
{
    for (unsigned round = 0; round < MOST_ROUNDS; round++) {
        TRY(search_once(search, err));
        if (search->is_over)
            return FEEDFS_OK;
        usleep(ROUND_PAUSE_US);
    }
    return give_up(search,
                   error_set(err, FEEDFS_ERR_IO, "a socket that does not answer has the server's name"));
}

feedfs_status sharing_begin(struct member *member, const struct engine_options *options, const char *program,
                            bool *is_obstacle, feedfs_error *err)
{
    program = program ?: getenv("FEEDFS");
    struct search search = {member, options, program && *program ? program : "feedfs",
                            .job = identity_of_job()};
    feedfs_status status = identity_find(&search.identity, options, err);
    if (status == FEEDFS_OK)
        status = search_until_over(&search, err);
    *is_obstacle = search.is_obstacle || search.identity.is_private;
    return status;
}
