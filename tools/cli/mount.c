/* feedfs mount and feedfs unmount. */
#include "fs/mount/mount.h"

#include "cache/store.h"
#include "cache/system/path.h"
#include "fs/mount/point.h"
#include "tools/cli/daemon.h"
#include "tools/cli/options.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/progress.h"

struct mount_setup {
    char source[PATH_MAX], point[PATH_MAX];
    struct text listed; /* every -o, cut into items that the invocation points into */
    struct text fuse_options;
    struct mount_options mount;
};

/* Cuts off the item up to the next comma that no backslash escapes. */
static char *next_item(char **at)
{
    char *item = *at, *end = item;
    while (*end && *end != ',')
        end += end[0] == '\\' && end[1] ? 2 : 1;
    *at = *end ? end + 1 : end;
    *end = '\0';
    return item;
}

static char *unescape(char *value)
{
    char *to = value;
    for (const char *from = value; *from; from++)
        *to++ = from[0] == '\\' && from[1] ? *++from : *from;
    *to = '\0';
    return value;
}

/* fstab has only -o, so that takes our own flags too. The rest goes to libfuse. */
static feedfs_status read_listed_options(struct invocation *call, struct mount_setup *setup,
                                         feedfs_error *err)
{
    for (size_t i = 0; i < call->setting_count; i++)
        if (call->settings[i].option->letter == 'o')
            text_printf(&setup->listed, "%s,", call->settings[i].value);
    for (char *at = setup->listed.data; at && *at;) {
        char *item = next_item(&at), *equals = strchr(item, '=');
        struct slice name = {(const uint8_t *)item, strcspn(item, "=")};
        const struct cli_option *option = cli_find_option(call->command, name, 0);
        if (option && !option->letter)
            TRY(cli_set(call, option, equals ? unescape(equals + 1) : NULL, err));
        else if (*item)
            text_printf(&setup->fuse_options, "%s%s", setup->fuse_options.size ? "," : "", item);
    }
    if (setup->listed.failed || setup->fuse_options.failed)
        return error_nomem(err);
    return cli_read_source_options(call, err);
}

/* Nothing that the daemon reads may lie under its own mount: it would wait for itself forever. */
static feedfs_status check_overlap(const struct invocation *call, const struct mount_setup *setup,
                                   feedfs_error *err)
{
    if (path_within(setup->point, setup->source))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "the mount point %s lies inside SOURCE; use a folder outside %s", setup->point,
                         setup->source);
    if (path_within(setup->source, setup->point))
        return error_set(err, FEEDFS_ERR_USAGE, "mounting on %s would hide SOURCE; use an empty folder",
                         setup->point);
    char usual[PATH_MAX], resolved[PATH_MAX];
    const char *cache = call->engine.cache_dir;
    if (!cache)
        cache = store_default_folder(usual) ? usual : "";
    if (path_resolve(cache, resolved, NULL) == FEEDFS_OK && path_within(resolved, setup->point))
        return error_set(
            err, FEEDFS_ERR_USAGE,
            "mounting on %s would hide the cache folder %s; use an empty folder or another --cache-dir",
            setup->point, resolved);
    return FEEDFS_OK;
}

static feedfs_status prepare(struct invocation *call, struct mount_setup *setup, feedfs_error *err)
{
    TRY(read_listed_options(call, setup, err));
    const char *delivery = cli_value(call, "delivery"), *point = call->arguments[1];
    if (delivery && strcmp(delivery, "auto") != 0 && strcmp(delivery, "copy") != 0)
        return error_set(err, FEEDFS_ERR_USAGE, "--delivery is auto or copy, not \"%s\"", delivery);
    TRY(cli_resolve_source(call->arguments[0], setup->source, err));
    TRY(cli_refuse_address("MOUNTPOINT", point, err));
    if (point_descriptor(point) < 0) {
        TRY(path_resolve(point, setup->point, err));
        TRY(check_overlap(call, setup, err));
        point = setup->point;
    }
    setup->mount = (struct mount_options){
        .point = point,
        .label = setup->source,
        .fuse_options = text_string(&setup->fuse_options),
        .copy_only = delivery && strcmp(delivery, "copy") == 0,
        .reporter = &call->engine.reporter,
    };
    return point_check(point, err);
}

/* `daemon` is NULL in the foreground. */
static feedfs_status serve(const struct invocation *call, const struct mount_options *options,
                           struct daemon *daemon, feedfs_error *err)
{
    struct mount *mount = NULL;
    struct engine *engine = NULL;
    feedfs_status status = mount_new(&mount, options, err);
    if (status == FEEDFS_OK)
        status = engine_open(&engine, &call->engine, err);
    if (status == FEEDFS_OK) {
        cli_release_interrupts();
        status = point_check(options->point, err); /* again, since indexing may have taken long */
    }
    if (status == FEEDFS_OK)
        status = mount_attach(mount, engine, err);
    if (status == FEEDFS_OK && daemon)
        status = daemon_detach(daemon, point_descriptor(options->point), err);
    if (status == FEEDFS_OK)
        status = mount_serve(mount, err);
    mount_free(mount);
    engine_close(engine);
    return status;
}

static feedfs_status run_mount(struct invocation *call, feedfs_error *err)
{
    struct mount_setup setup = {0};
    struct daemon daemon = {.ready_fd = -1};
    bool in_background = !cli_given(call, "foreground");
    feedfs_status status = prepare(call, &setup, err);
    if (status == FEEDFS_OK && in_background)
        status = daemon_fork(&daemon, err);
    if (status == FEEDFS_OK)
        status = serve(call, &setup.mount, in_background ? &daemon : NULL, err);
    daemon_free(&daemon);
    text_free(&setup.fuse_options);
    text_free(&setup.listed);
    return status;
}

const struct command command_mount = {
    .name = "mount",
    .usage = "SOURCE MOUNTPOINT",
    .summary = "mount a folder of TFRecord files as training batches",
    .details = "SOURCE is a folder or one file. It may be an address: s3://BUCKET/PREFIX,\n"
               "gs://BUCKET/PREFIX, or one file's https:// address. MOUNTPOINT is a folder, or\n"
               "/dev/fd/N for a descriptor of /dev/fuse that is mounted already. The command\n"
               "returns once batches can be read.",
    .example = "feedfs mount data/ mnt/ --batch-size 128\n"
               "ls mnt/all/epoch-0/\n"
               "feedfs mount s3://my-bucket/cifar mnt2/",
    .options =
        (const struct cli_option[]){
            {"foreground", NULL, "stay in front until unmounted or interrupted", 'f'},
            {"options", "LIST", "FUSE options, and these flags without dashes: allow_other,seed=3", 'o'},
            {"delivery", "ROUTE", "auto (the default), or copy to do without passthrough", 0},
            {0},
        },
    .reads_source = true,
    .run = run_mount,
};

static feedfs_status run_unmount(struct invocation *call, feedfs_error *err)
{
    struct reporter reporter = cli_reporter();
    return point_unmount(call->arguments[0], cli_given(call, "lazy"), &reporter, err);
}

const struct command command_unmount = {
    .name = "unmount",
    .usage = "MOUNTPOINT",
    .summary = "take a mount down, or clear a dead one",
    .details = "The command returns once the daemon has written out its cache and exited.",
    .example = "feedfs unmount mnt/",
    .options =
        (const struct cli_option[]){
            {"lazy", NULL, "if the mount is in use, detach it now and let its readers finish", 0},
            {0},
        },
    .run = run_unmount,
};
