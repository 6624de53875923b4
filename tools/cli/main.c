/* The feedfs command: finds the subcommand, runs it, and turns its status into an exit status. */
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cache/system/host_mode.h"
#include "codec/base/address.h"
#include "tools/cli/options.h"
#include "tools/cli/terminal/output.h"
#include "tools/cli/terminal/progress.h"

/* Each is defined in the command's own file. */
extern const struct command command_mount, command_unmount, command_serve, command_export, command_infer,
    command_check, command_vocab, command_index, command_warm, command_cache, command_records, command_write,
    command_show, command_stats;

/* In the order of the help. */
static const struct command *const commands[] = {
    &command_mount,   &command_unmount, &command_serve, &command_export, &command_infer,
    &command_check,   &command_vocab,   &command_index, &command_warm,   &command_cache,
    &command_records, &command_write,   &command_show,  &command_stats,
};

/* A closed standard stream would give its number to the next file opened. So /dev/null takes its place,
 * opened in the wrong direction so that using the stream still fails. */
static void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return;
}

/* Shards, slots and open batches each take a descriptor. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void describe_program(struct text *out)
{
    text_add(out, "Usage: feedfs COMMAND [ARGUMENTS] [OPTIONS]\n\n"
                  "Mounts a folder of TFRecord files as ready training batches.\n\nCommands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        text_printf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    text_add(out, "\nOptions:\n"
                  "  -h, --help   print this help; after a command, that command's\n"
                  "  --version    print the version\n\n"
                  "Example:\n"
                  "  feedfs mount data/ mnt/\n"
                  "  feedfs show mnt/all/epoch-0/00000000.safetensors\n");
}

static feedfs_status find_command(const char *name, const struct command **out, feedfs_error *err)
{
    struct suggestion near = {.typed = slice_of(name)};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        *out = commands[i];
        if (strcmp(name, commands[i]->name) == 0)
            return FEEDFS_OK;
        suggestion_offer(&near, commands[i]->name);
    }
    if (near.best)
        return error_set(err, FEEDFS_ERR_USAGE, "unknown command \"%s\"; did you mean `feedfs %s`?", name,
                         near.best);
    return error_set(err, FEEDFS_ERR_USAGE, "unknown %s \"%s\"; see `feedfs --help`",
                     name[0] == '-' ? "option" : "command", name);
}

static feedfs_status print_help(const char *name, feedfs_error *err)
{
    struct text help = {0};
    if (name) {
        const struct command *command;
        TRY(find_command(name, &command, err));
        cli_describe_command(command, &help);
    } else {
        describe_program(&help);
    }
    return cli_print_and_free(&help, err);
}

static feedfs_status run_command(const char *name, char **words, feedfs_error *err)
{
    const struct command *command;
    struct invocation call;
    TRY(find_command(name, &command, err));
    TRY(cli_parse(&call, command, words, err));
    return cli_given(&call, "help") ? print_help(name, err) : command->run(&call, err);
}

static feedfs_status dispatch(int argc, char **argv, feedfs_error *err)
{
    struct text text = {0};
    if (argc < 2) {
        describe_program(&text);
        fputs(text_string(&text), stderr);
        text_free(&text);
        return FEEDFS_ERR_USAGE;
    }
    const char *first = argv[1];
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0)
        return print_help(argv[2], err);
    if (strcmp(first, "--version") == 0) {
        text_add(&text, "feedfs " FEEDFS_VERSION "\n");
        return cli_print_and_free(&text, err);
    }
    /* For a line in fstab, mount.fuse3 runs `feedfs SOURCE MOUNTPOINT -o OPTIONS`. */
    if (argc == 5 && (first[0] == '/' || path_has_scheme(first)) && strcmp(argv[3], "-o") == 0)
        return run_command("mount", argv + 1, err);
    return run_command(first, argv + 2, err);
}

int main(int argc, char **argv)
{
    /* A preloaded library may have changed either. libfuse's threads inherit what is set here. */
    setlocale(LC_ALL, "C");
    host_mode_set_plain();
    reserve_standard_streams();
    raise_descriptor_limit();
    feedfs_error err = {0};
    feedfs_status status = dispatch(argc, argv, &err);
    cli_release_interrupts();
    progress_erase();
    if (status == FEEDFS_OK)
        status = cli_flush(&err);
    else
        fflush(stdout);
    if (status == FEEDFS_OK)
        return 0;
    if (status == FEEDFS_ERR_USAGE) /* such a message may quote any argument */
        address_hide_secrets(&err);
    if (err.message[0])
        cli_say("%s", err.message);
    return status == FEEDFS_ERR_SPEC || status == FEEDFS_ERR_USAGE ? 2 : 1;
}
