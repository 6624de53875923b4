/* feedfs-gpu: stages an epoch to a GPU and times it. */
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cache/system/host_mode.h"
#include "codec/base/address.h"
#include "codec/base/quantity.h"
#include "tools/gpu/command/passes.h"

static const char help[] =
    "usage: feedfs-gpu DIR [OPTION...]\n"
    "       feedfs-gpu --source SOURCE [--spec FILE] [--view V] [OPTION...]\n"
    "\n"
    "Stages an epoch's batches to a GPU, and times that beside a plain copy and the bus's limit.\n"
    "DIR is an epoch's or a rank's folder, mounted or exported; a view's folder stands for its epoch 0.\n"
    "--source reads TFRecord files with no mount. For an address such as s3://BUCKET/PREFIX it takes\n"
    "--endpoint URL, --credentials-command COMMAND, --anonymous and --local-copy SIZE, as feedfs does.\n"
    "\n"
    "  --device N    which GPU (0)\n"
    "  --decode W    where JPEGs are decoded: host (the default) or device\n"
    "  --batches N   stop after so many\n"
    "  --verify      then read every batch back and compare it with the CPU's\n"
    "  -h, --help\n"
    "  --version\n";

/* The library's options, in the order of `options` below. */
enum { SPEC, VIEW, ENDPOINT, CREDENTIALS_COMMAND, ANONYMOUS, LOCAL_COPY, SOURCE_OPTIONS };
#define FIRST_CODE 256 /* past every letter */

static const struct option options[] = {
    {"spec", required_argument, NULL, FIRST_CODE + SPEC},
    {"view", required_argument, NULL, FIRST_CODE + VIEW},
    {"endpoint", required_argument, NULL, FIRST_CODE + ENDPOINT},
    {"credentials-command", required_argument, NULL, FIRST_CODE + CREDENTIALS_COMMAND},
    {"anonymous", no_argument, NULL, FIRST_CODE + ANONYMOUS},
    {"local-copy", required_argument, NULL, FIRST_CODE + LOCAL_COPY},
    {"device", required_argument, NULL, 'd'},
    {"decode", required_argument, NULL, 'e'},
    {"batches", required_argument, NULL, 'b'},
    {"source", required_argument, NULL, 's'},
    {"verify", no_argument, NULL, 'y'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0}};

struct arguments {
    const char *folder, *source, *settings[SOURCE_OPTIONS];
    uint64_t device, batches;
    feedfs_decode decode;
    bool verify;
    const char *answer; /* to print instead of running */
};

static feedfs_status parse_option(struct arguments *args, int option, const char *word, feedfs_error *err)
{
    if (option == 'd' && (!quantity_parse_count(slice_of(optarg), &args->device) || args->device > INT_MAX))
        return error_set(err, FEEDFS_ERR_USAGE, "--device takes a GPU's number, not '%s'", optarg);
    if (option == 'b' && (!quantity_parse_count(slice_of(optarg), &args->batches) || args->batches == 0))
        return error_set(err, FEEDFS_ERR_USAGE, "--batches takes a number from 1, not '%s'", optarg);
    if (option == 'e' && strcmp(optarg, "host") != 0 && strcmp(optarg, "device") != 0)
        return error_set(err, FEEDFS_ERR_USAGE, "--decode takes host or device, not '%s'", optarg);
    if (option == ':')
        return error_set(err, FEEDFS_ERR_USAGE, "%s needs a value", word);
    if (option == '?')
        return error_set(err, FEEDFS_ERR_USAGE, "unknown option '%s'", word);
    if (option == 's')
        args->source = optarg;
    else if (option >= FIRST_CODE)
        args->settings[option - FIRST_CODE] = optarg ? optarg : "true";
    else if (option == 'e')
        args->decode = strcmp(optarg, "device") == 0 ? FEEDFS_DECODE_DEVICE : FEEDFS_DECODE_HOST;
    else if (option == 'y')
        args->verify = true;
    else if (option == 'h' || option == 'V')
        args->answer = option == 'h' ? help : "feedfs-gpu " FEEDFS_VERSION "\n";
    return FEEDFS_OK;
}

static feedfs_status parse(struct arguments *args, int count, char **words, feedfs_error *err)
{
    *args = (struct arguments){.batches = UINT64_MAX};
    for (int option; (option = getopt_long(count, words, ":h", options, NULL)) != -1;) {
        char letter[] = {'-', (char)optopt, 0};
        TRY(parse_option(args, option,
                         optopt && strncmp(words[optind - 1], "--", 2) != 0 ? letter : words[optind - 1],
                         err));
    }
    args->folder = words[optind];
    if (!args->answer && count - optind != (args->source ? 0 : 1))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "give one folder of batches, such as mnt/train/epoch-0, or --source");
    if (!args->source && (args->settings[SPEC] || args->settings[VIEW]))
        return error_set(err, FEEDFS_ERR_USAGE, "--spec and --view go with --source");
    for (int i = 0; i < SOURCE_OPTIONS; i++)
        if (!args->source && args->settings[i])
            return error_set(err, FEEDFS_ERR_USAGE, "--%s goes with --source", options[i].name);
    return FEEDFS_OK;
}

static feedfs_status open_folder(struct workload *work, const char *folder, feedfs_error *err)
{
    char path[PATH_MAX];
    uint64_t first, second;
    if (!realpath(folder, path))
        return error_sys(err, errno, "%s", folder);
    char *last = strrchr(path, '/');
    const char *at = last;
    if (quantity_take(&at, "/rank-", 1, &first) && quantity_take(&at, "-of-", 1, &second) && !*at) {
        work->rank = first;
        work->world_size = second;
        *last = 0;
        last = strrchr(path, '/');
    }
    at = last;
    if (at && quantity_take(&at, "/epoch-", 1, &first) && !*at) {
        work->epoch = first;
        *last = 0;
    }
    return feedfs_view_open(&work->view, path, err);
}

static feedfs_status open_source(struct workload *work, feedfs_source **source, const struct arguments *args,
                                 feedfs_error *err)
{
    feedfs_options *given;
    TRY(feedfs_options_new(&given, err));
    feedfs_status status = FEEDFS_OK;
    for (int i = 0; i < SOURCE_OPTIONS && status == FEEDFS_OK; i++)
        if (args->settings[i])
            status = feedfs_options_set(given, options[i].name, args->settings[i], err);
    if (status == FEEDFS_OK)
        status = feedfs_source_open(source, args->source, given, err);
    feedfs_options_free(given);
    TRY(status);
    return feedfs_view_connect(&work->view, feedfs_source_address(*source), args->settings[VIEW], err);
}

static void print_route(const struct workload *work, struct stager_report report)
{
    printf("GPU %d: %s\n", work->driver->ordinal, work->driver->name);
    if (report.why_staged)
        printf("route: %s, one staging copy for %" PRIu64 " batches: %s\n", report.route,
               report.sent.staged_batches, report.why_staged);
    else
        printf("route: direct, no CPU copy, %" PRIu64 " slots pinned\n", report.registrations);
    if (report.why_no_kernel)
        printf("kernel: not loaded, so the host finishes pictures: %s\n", report.why_no_kernel);
    else
        printf("kernel: %s\n",
               report.sent.finished_batches ? "finishes the pictures" : "loaded, with nothing left to it");
}

static void print_decoding(struct stager_report report)
{
    if (report.sent.device_decoded)
        printf("decode: on the GPU for %" PRIu64 " pictures\n", report.sent.device_decoded);
    if (report.why_host_decodes)
        printf("decode: on the host for %s: %s\n", report.sent.device_decoded ? "others" : "all",
               report.why_host_decodes);
}

static void print_timing(const char *name, struct timing timing, bool waits)
{
    printf("%-15s%12.1f%9.2f", name, (double)timing.batches / timing.seconds,
           (double)timing.bytes / timing.seconds / 1e9);
    if (waits)
        printf("%12.2f s (%.0f%%)", timing.wait_seconds, 100 * timing.wait_seconds / timing.seconds);
    putchar('\n');
    fflush(stdout);
}

/* The stager goes first, so that a cache filled by one pass never flatters it. */
static feedfs_status run_passes(const struct workload *work, feedfs_stager *stager,
                                const struct arguments *args, feedfs_error *err)
{
    struct timing staged, other;
    TRY(feedfs_stager_set_decode(stager, args->decode, err));
    TRY(time_stager(work, stager, &staged, err));
    print_route(work, stager_report(stager));
    printf("\n%-15s%12s%9s%20s\n", "", "batches/s", "GB/s", "waiting for data");
    print_timing("feedfs", staged, true);
    TRY(time_pageable(work, &other, err));
    print_timing("pageable copy", other, true);
    TRY(time_pinned(work->driver, max_u64(staged.bytes / staged.batches, 1), &other, err));
    print_timing("pinned limit", other, false);
    if (args->verify) {
        TRY(verify_stager(work, stager, err));
        printf("\nverified %" PRIu64 " batches\n", work->steps);
    }
    if (args->decode == FEEDFS_DECODE_DEVICE)
        print_decoding(stager_report(stager));
    if (feedfs_stager_warning(stager))
        return error_set(err, FEEDFS_ERR_DEVICE, "%s", feedfs_stager_warning(stager));
    return FEEDFS_OK;
}

static feedfs_status run_workload(struct workload *work, const struct arguments *args, feedfs_error *err)
{
    work->steps = min_u64(feedfs_view_steps(work->view, 0, work->rank, work->world_size), args->batches);
    if (work->steps == 0)
        return error_set(err, FEEDFS_ERR_RANGE, "%.*s has no batches",
                         BARE(args->source ? args->source : args->folder));
    feedfs_stager *stager;
    TRY(feedfs_stager_open(&stager, work->view, work->driver->ordinal, err));
    feedfs_stager_set_stride(stager, work->world_size);
    feedfs_view_set_stride(work->view, work->world_size);
    feedfs_status status = driver_enter(work->driver, err);
    if (status == FEEDFS_OK) {
        status = run_passes(work, stager, args, err);
        driver_leave(work->driver);
    }
    feedfs_stager_close(stager);
    return status;
}

static feedfs_status run(const struct arguments *args, feedfs_error *err)
{
    struct driver driver;
    TRY(driver_open(&driver, (int)args->device, err));
    struct workload work = {.world_size = 1, .driver = &driver};
    feedfs_source *source = NULL;
    feedfs_status status =
        args->source ? open_source(&work, &source, args, err) : open_folder(&work, args->folder, err);
    if (status == FEEDFS_OK)
        status = run_workload(&work, args, err);
    feedfs_view_close(work.view);
    feedfs_source_close(source);
    driver_close(&driver);
    return status;
}

int main(int count, char **words)
{
    host_mode_set_plain();
    struct arguments args;
    feedfs_error error;
    feedfs_status status = parse(&args, count, words, &error);
    if (status == FEEDFS_OK && args.answer)
        fputs(args.answer, stdout);
    else if (status == FEEDFS_OK)
        status = run(&args, &error);
    if (status == FEEDFS_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_sys(&error, errno, "cannot write to standard output");
    if (status == FEEDFS_OK)
        return 0;
    fprintf(stderr, "feedfs-gpu: %s%s\n", error.message,
            status == FEEDFS_ERR_USAGE ? "; see feedfs-gpu --help" : "");
    return status == FEEDFS_ERR_USAGE || status == FEEDFS_ERR_SPEC ? 2 : 1;
}
