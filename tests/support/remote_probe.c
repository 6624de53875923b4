/* Makes calls of fs/source/remote/remote.h for support/stand_in.py. The arguments are options as the command
 * takes them. A line of input is a JSON array, and gets one line of JSON in reply, with bytes in hex:
 *   ["list", PREFIX]   ["look", ADDRESS]   ["get", ADDRESS, SIZE, VERSION, OFFSET, COUNT, THREADS] */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "codec/base/json_load.h"
#include "codec/base/text.h"
#include "fs/source/remote/remote.h"

#define THREAD_LIMIT 64

static struct remote *remote;

static feedfs_status add_hex(void *context, struct slice bytes, feedfs_error *err)
{
    (void)err;
    for (size_t i = 0; i < bytes.size; i++)
        text_append(context,
                    (char[]){"0123456789abcdef"[bytes.data[i] >> 4], "0123456789abcdef"[bytes.data[i] & 15]},
                    2);
    return FEEDFS_OK;
}

static feedfs_status add_object(void *context, const struct remote_object *object, feedfs_error *err)
{
    struct text *out = context;
    text_add(out, out->size ? ",[\"" : "[\"");
    add_hex(out, slice_of(object->address), err);
    text_printf(out, "\",%" PRIu64 ",", object->size);
    text_json_string(out, slice_of(object->version));
    text_add(out, "]");
    return FEEDFS_OK;
}

struct pieces {
    struct remote_object object;
    uint64_t offset, size, count;
    struct text hex[THREAD_LIMIT];
};

static feedfs_status get_piece(void *context, size_t index, unsigned thread, struct progress *progress,
                               feedfs_error *err)
{
    (void)thread;
    struct pieces *pieces = context;
    uint64_t start = pieces->size * index / pieces->count, end = pieces->size * (index + 1) / pieces->count;
    return remote_get(remote, &pieces->object, pieces->offset + start, end - start,
                      (struct byte_sink){add_hex, &pieces->hex[index]}, progress, err);
}

static uint64_t number_at(const json_t *words, size_t index)
{
    return json_integer_value(json_array_get(words, index));
}

static feedfs_status get(struct text *out, const char *address, const json_t *words, feedfs_error *err)
{
    struct pieces pieces = {
        .object = {address, number_at(words, 2), json_string_value(json_array_get(words, 3))},
        .offset = number_at(words, 4),
        .size = number_at(words, 5),
        .count = min_u64(number_at(words, 6), THREAD_LIMIT)};
    struct parallel_work work = {
        .task = get_piece, .context = &pieces, .tasks = pieces.count, .threads = pieces.count};
    feedfs_status status = parallel_run(&work, err);
    for (size_t i = 0; i < pieces.count; i++) {
        text_printf(out, "%s\"%s\"", i ? "," : "", text_string(&pieces.hex[i]));
        text_free(&pieces.hex[i]);
    }
    return status;
}

static feedfs_status obey(struct text *out, const json_t *words, feedfs_error *err)
{
    const char *verb = json_string_value(json_array_get(words, 0));
    const char *address = json_string_value(json_array_get(words, 1));
    if (strcmp(verb, "list") == 0)
        return remote_list(remote, address, add_object, out, NULL, err);
    if (strcmp(verb, "get") == 0)
        return get(out, address, words, err);
    char version[REMOTE_VERSION_BYTES];
    struct remote_object object = {address, 0, version};
    TRY(remote_look(remote, address, &object.size, version, NULL, err));
    return add_object(out, &object, err);
}

static void reply(struct slice line)
{
    feedfs_error err = {0};
    struct text result = {0}, message = {0};
    json_t *words;
    if (json_load_slice(&words, line, 0, &err) != FEEDFS_OK || !words)
        abort();
    feedfs_status status = obey(&result, words, &err);
    text_json_string(&message, slice_of(status == FEEDFS_OK ? "" : err.message));
    printf("[%d,%d,%s,[%s]]\n", status, err.sys_errno, text_string(&message), text_string(&result));
    fflush(stdout);
    json_decref(words);
    text_free(&result);
    text_free(&message);
}

static void on_signal(int number)
{
    (void)number;
    remote_stop(remote); // NOLINT(bugprone-signal-handler): it only sets a flag
}

int main(int argc, char **argv)
{
    struct remote_options options = {0};
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--anonymous") == 0)
            options.anonymous = true;
        else if (strcmp(argv[i], "--endpoint") == 0)
            options.endpoint = argv[++i];
        else
            options.credentials_command = argv[++i];
    }
    feedfs_error err;
    if (remote_open(&remote, &options, &err) != FEEDFS_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    signal(SIGUSR1, on_signal);
    if (chdir("/") != 0) /* as a daemon does */
        abort();
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        reply(slice_of(line));
    free(line);
    remote_close(remote);
    return 0;
}
