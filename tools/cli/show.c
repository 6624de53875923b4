/* feedfs show. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codec/base/quantity.h"
#include "fs/mount/point.h"
#include "tools/cli/inspect/forms.h"
#include "tools/cli/inspect/picture.h"
#include "tools/cli/options.h"
#include "tools/cli/save.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"
#include "tools/client/folder.h"

#define DEFAULT_PICTURES 64
#define DEFAULT_ROWS 4   /* at least, however many pictures each has */
#define LINES_OF_A_ROW 3 /* on a terminal, where several rows are shown */

static feedfs_status map_file(const char *path, struct slice *bytes, feedfs_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int failure = fd < 0 ? errno : 0;
    TRY(folder_explain_refusal(path, failure, err));
    if (fd < 0)
        return point_explain(path, failure, err);
    struct stat facts;
    void *mapping = NULL;
    feedfs_status status = FEEDFS_OK;
    if (fstat(fd, &facts) != 0 || !S_ISREG(facts.st_mode))
        status = error_set(err, FEEDFS_ERR_USAGE,
                           "%s is not a file; BATCH is one such as VIEW/epoch-0/00000000.safetensors", path);
    else if (facts.st_size > 0 &&
             (mapping = mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, fd, 0)) == MAP_FAILED)
        status = error_sys(err, errno, "cannot map %s", path);
    else
        *bytes = mapping ? (struct slice){mapping, facts.st_size} : slice_of("");
    close(fd);
    return status;
}

static feedfs_status open_named(struct shown_column *column, const struct shown_batch *batch,
                                const char *name, feedfs_error *err)
{
    const struct file_tensor *tensor = batch_file_find(&batch->file, name);
    if (tensor)
        return column_open(column, batch, tensor, err);
    struct suggestion near = {.typed = slice_of(name)};
    for (size_t i = 0; i < batch->file.tensor_count; i++)
        suggestion_offer(&near, batch->file.tensors[i].name);
    if (near.best)
        return error_set(err, FEEDFS_ERR_USAGE, "no tensor \"%s\"; did you mean \"%s\"?", name, near.best);
    return error_set(err, FEEDFS_ERR_USAGE, "no tensor \"%s\"; `feedfs show BATCH` lists them", name);
}

/* N, or A:B with either end left out, as in Python. Leaves *rows alone without --rows. */
static feedfs_status choose_rows(const struct invocation *call, uint64_t count, struct shown_span *rows,
                                 feedfs_error *err)
{
    const char *given = cli_value(call, "rows");
    if (!given)
        return FEEDFS_OK;
    const char *colon = strchrnul(given, ':');
    struct slice first = {(const uint8_t *)given, colon - given};
    *rows = (struct shown_span){0, UINT64_MAX};
    if ((first.size > 0 && !quantity_parse_count(first, &rows->begin)) ||
        (*colon && colon[1] && !quantity_parse_count(slice_of(colon + 1), &rows->end)) ||
        rows->begin >= rows->end)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "--rows is one row, or a range such as 8:16 without its end, not \"%s\"", given);
    if (rows->begin >= count)
        return error_set(err, FEEDFS_ERR_USAGE, "--rows %s: there are only %" PRIu64 ", counted from 0",
                         given, count);
    rows->end = *colon ? min_u64(rows->end, count) : rows->begin + 1;
    return FEEDFS_OK;
}

static feedfs_status show_rows(const struct invocation *call, const struct shown_batch *batch,
                               struct text *out, feedfs_error *err)
{
    struct shown_column column;
    TRY(open_named(&column, batch, call->arguments[1], err));
    struct shown_span rows = {0, column.rows};
    TRY(choose_rows(call, column.rows, &rows, err));
    bool as_json = cli_given(call, "json");
    bool abridged = !as_json && isatty(STDOUT_FILENO) && rows.end - rows.begin > 1;
    size_t limit = abridged ? LINES_OF_A_ROW * cli_columns(STDOUT_FILENO) * 7 / 8 : SIZE_MAX;
    int digits = snprintf(NULL, 0, "%" PRIu64, rows.end - 1);
    for (uint64_t row = rows.begin; row < rows.end; row++) {
        if (!as_json)
            text_printf(out, "%s%*" PRIu64 ":%s ", cli_style(STYLE_DIM), digits, row, cli_style(STYLE_PLAIN));
        column_describe_row(&column, row, limit, as_json, out);
        text_add(out, "\n");
        TRY(cli_print(out, err));
    }
    return FEEDFS_OK;
}

static int rate_as_labels(const struct shown_column *column)
{
    const char *name = column->tensor->name;
    if (column->traits->kind == TRAIT_GENERATED || shown_layout(column) != TRAIT_NO_LAYOUT)
        return 0;
    if (strcasestr(name, "label"))
        return strcmp(name, "label") == 0 ? 4 : 3;
    if (strcasestr(name, "class"))
        return 2;
    return column->depth == 0 ? 1 : 0;
}

/* The tensor so named, or else the one rated highest. Its `tensor` is NULL if all are rated 0. */
static feedfs_status choose_labels(struct shown_column *best, const struct shown_batch *batch,
                                   const char *name, feedfs_error *err)
{
    if (name)
        return open_named(best, batch, name, err);
    *best = (struct shown_column){0};
    for (size_t i = 0; i < batch->file.tensor_count; i++) {
        struct shown_column column;
        TRY(column_open(&column, batch, &batch->file.tensors[i], err));
        if (rate_as_labels(&column) > (best->tensor ? rate_as_labels(best) : 0))
            *best = column;
    }
    return FEEDFS_OK;
}

static feedfs_status choose_sheet_rows(const struct invocation *call, const struct scene *scene,
                                       struct shown_span *rows, feedfs_error *err)
{
    uint64_t count = scene->subjects[0].pictures->rows, most = SHEET_MAX_PICTURES / scene->pictures_in_a_row;
    uint64_t usual = min_u64(max_u64(DEFAULT_PICTURES / scene->pictures_in_a_row, DEFAULT_ROWS), most);
    if (most == 0)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "a sheet holds at most %d pictures, and each row has %" PRIu64, SHEET_MAX_PICTURES,
                         scene->pictures_in_a_row);
    *rows = (struct shown_span){0, min_u64(count, usual)};
    TRY(choose_rows(call, count, rows, err));
    if (rows->end == 0)
        return error_set(err, FEEDFS_ERR_USAGE, "no pictures to draw: the batch has no valid row");
    if (rows->end - rows->begin > most)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "a sheet holds at most %d pictures; narrow --rows to %" PRIu64 " rows",
                         SHEET_MAX_PICTURES, most);
    return FEEDFS_OK;
}

static feedfs_status show_sheet(const struct invocation *call, struct shown_batch *batch, struct text *png,
                                feedfs_error *err)
{
    struct shown_column named = {0}, labels;
    struct shown_span rows;
    struct scene scene;
    if (call->arguments[1])
        TRY(open_named(&named, batch, call->arguments[1], err));
    TRY(choose_labels(&labels, batch, cli_value(call, "label"), err));
    TRY(scene_choose(&scene, batch, named.tensor, cli_given(call, "bare"), err));
    TRY(choose_sheet_rows(call, &scene, &rows, err));
    TRY(sheet_draw(&scene, labels.tensor ? &labels : NULL, rows, png, err));
    const char *path = cli_value(call, "png");
    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO) ? error_set(err, FEEDFS_ERR_USAGE, "--png - needs a pipe or a file")
                                     : FEEDFS_OK;
    TRY(cli_save(path, text_slice(png), err));
    text_free(png);
    return FEEDFS_OK;
}

static feedfs_status show(const struct invocation *call, struct shown_batch *batch, struct text *out,
                          feedfs_error *err)
{
    if (cli_given(call, "png"))
        return show_sheet(call, batch, out, err);
    if (call->arguments[1])
        return show_rows(call, batch, out, err);
    if (!cli_given(call, "origins"))
        return summary_describe(batch, cli_given(call, "json"), out, err);
    struct shown_span rows = {0, batch->file.rows};
    TRY(choose_rows(call, batch->file.rows, &rows, err));
    return origins_describe(call->arguments[0], rows, cli_given(call, "json"), out, err);
}

static feedfs_status check_flags(const struct invocation *call, feedfs_error *err)
{
    bool png = cli_given(call, "png"), origins = cli_given(call, "origins"), tensor = call->arguments[1];
    if (origins && (png || tensor))
        return error_set(err, FEEDFS_ERR_USAGE, "--origins goes with neither TENSOR nor --png");
    if (png && cli_given(call, "json"))
        return error_set(err, FEEDFS_ERR_USAGE, "--json does not go with --png");
    if (!png && cli_given(call, "label"))
        return error_set(err, FEEDFS_ERR_USAGE, "--label needs --png");
    if (!png && cli_given(call, "bare"))
        return error_set(err, FEEDFS_ERR_USAGE, "--bare needs --png");
    if (!png && !origins && !tensor && cli_given(call, "rows"))
        return error_set(err, FEEDFS_ERR_USAGE, "--rows needs TENSOR, --png or --origins");
    return FEEDFS_OK;
}

static feedfs_status run_show(struct invocation *call, feedfs_error *err)
{
    const char *path = call->arguments[0];
    struct slice bytes = {0};
    TRY(check_flags(call, err));
    TRY(cli_refuse_address("BATCH", path, err));
    TRY(map_file(path, &bytes, err));
    struct shown_batch batch = {0};
    struct text out = {0};
    feedfs_status status = shown_batch_parse(&batch, bytes, err);
    if (status == FEEDFS_OK)
        status = show(call, &batch, &out, err);
    if (status == FEEDFS_OK)
        status = cli_print(&out, err);
    if (status == FEEDFS_ERR_DATA)
        error_prefix(err, "%s", path);
    text_free(&out);
    shown_batch_free(&batch);
    if (bytes.size > 0)
        munmap((void *)bytes.data, bytes.size);
    return status;
}

const struct command command_show = {
    .name = "show",
    .usage = "BATCH [TENSOR]",
    .summary = "look inside a batch file",
    .details = "Prints a table of the batch's tensors, or the rows of TENSOR.",
    .example = "feedfs show mnt/train/epoch-0/00000007.safetensors tokens --rows 0:4\n"
               "feedfs show mnt/train/epoch-0/00000007.safetensors --png sheet.png",
    .options =
        (const struct cli_option[]){
            {"rows", "A:B", "only rows A to B-1; also A, A: and :B", 0},
            {"json", NULL, "print JSON; rows and origins come one on each line", 0},
            {"origins", NULL,
             "name the shard, record and byte offset behind each row, and its draws (on a mount)", 0},
            {"png", "FILE", "draw a contact sheet of the pictures (default: the first 64)", 0},
            {"label", "TENSOR", "what to write beneath each picture", 0},
            {"bare", NULL, "leave out the boxes, points, masks and pictures that follow a picture", 0},
            {0},
        },
    .run = run_show,
};
