#include "tools/cli/options.h"

#include <ctype.h>

#include "codec/base/quantity.h"
#include "codec/base/typo.h"
#include "fs/infer/infer.h"
#include "tools/cli/terminal/progress.h"

/* The help for those of the engine's options that are flags. */
static const struct cli_option source_options[] = {
    {"spec", "FILE", "the spec, or its address (default: SOURCE/feedfs.yaml, or inferred)", 0},
    {"batch-size", "N", "rows in a batch, whatever the spec says", 0},
    {"seed", "N", "seed of order and augmentation, whatever the spec says", 0},
    {"threads", "N", "worker threads (default: one for each usable core)", 0},
    {"memory", "SIZE", "memory for prefetch and cache, such as 512M or 8G", 0},
    {"cache-dir", "DIR", "folder for indexes and samples (default: $XDG_CACHE_HOME/feedfs)", 0},
    {"cache-size", "SIZE", "disk space for cached samples", 0},
    {"no-cache", NULL, "keep no decoded samples", 0},
    {"reindex", NULL, "read every shard again, even if its size and times are as they were", 0},
    {"index", "DIR", "what `feedfs index` wrote (default: SOURCE/feedfs-index, if it exists)", 0},
    {"endpoint", "URL", "the server of an s3:// or gs:// SOURCE (default: $AWS_ENDPOINT_URL)", 0},
    {"credentials-command", "COMMAND", "a program that prints the store's keys or a token", 0},
    {"anonymous", NULL, "read a public bucket, and sign nothing", 0},
    {"local-copy", "SIZE", "disk space for what is read from a store, or a slow mount of one", 0},
    {0},
};

static const struct cli_option help_options[] = {{"help", NULL, "print this help", 'h'}, {0}};

/* A command's options, by number: its own, then the shared ones. NULL past the last. */
static const struct cli_option *option_at(const struct command *command, size_t index)
{
    const struct cli_option *lists[] = {command->options, command->reads_source ? source_options : NULL,
                                        help_options};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct cli_option *option = lists[i]; option && option->name; option++)
            if (index-- == 0)
                return option;
    return NULL;
}

static bool is_named(const struct cli_option *option, struct slice name)
{
    if (strlen(option->name) != name.size)
        return false;
    for (size_t i = 0; i < name.size; i++)
        if (option->name[i] != (name.data[i] == '_' ? '-' : (char)name.data[i]))
            return false;
    return true;
}

const struct cli_option *cli_find_option(const struct command *command, struct slice name, char letter)
{
    const struct cli_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        if (letter ? option->letter == letter : is_named(option, name))
            break;
    return option;
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
    size_t distance = typo_distance(suggestion->typed, slice_of(name));
    if (distance < (suggestion->best ? suggestion->distance : TYPO_FAR)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}

static feedfs_status refuse_option(const struct command *command, const char *word, feedfs_error *err)
{
    const char *name = word + strspn(word, "-");
    struct suggestion near = {.typed = {(const uint8_t *)name, strcspn(name, "=")}};
    const struct cli_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        suggestion_offer(&near, option->name);
    if (near.best)
        return error_set(err, FEEDFS_ERR_USAGE, "unknown option %s; did you mean --%s?", word, near.best);
    return error_set(err, FEEDFS_ERR_USAGE, "unknown option %s; see `feedfs %s --help`", word, command->name);
}

feedfs_status cli_set(struct invocation *call, const struct cli_option *option, const char *value,
                      feedfs_error *err)
{
    if (option->value && (!value || !*value))
        return error_set(err, FEEDFS_ERR_USAGE, "--%s needs a value: --%s %s", option->name, option->name,
                         option->value);
    if (!option->value && value)
        return error_set(err, FEEDFS_ERR_USAGE, "--%s takes no value", option->name);
    if (call->setting_count == CLI_MAX_SETTINGS)
        return error_set(err, FEEDFS_ERR_USAGE, "more than %d options", CLI_MAX_SETTINGS);
    call->settings[call->setting_count].option = option;
    call->settings[call->setting_count++].value = value ? value : "";
    return FEEDFS_OK;
}

/* Takes --name, --name=VALUE, --name VALUE, -x, -xVALUE or -x VALUE, and leaves *at on its last word. */
static feedfs_status parse_option(struct invocation *call, char ***at, feedfs_error *err)
{
    const char *word = **at, *value;
    const struct cli_option *option;
    if (word[1] == '-') {
        size_t size = strcspn(word + 2, "=");
        option = cli_find_option(call->command, (struct slice){(const uint8_t *)word + 2, size}, 0);
        value = word[2 + size] ? word + 3 + size : NULL;
    } else {
        option = cli_find_option(call->command, slice_of(""), word[1]);
        value = word[2] ? word + 2 : NULL;
        if (option && value && !option->value)
            option = NULL;
    }
    if (!option)
        return refuse_option(call->command, word, err);
    if (option->value && !value && (*at)[1] && strncmp((*at)[1], "--", 2) != 0)
        value = *++*at;
    return cli_set(call, option, value, err);
}

/* Counts the words of `usage`: those without a bracket, and all. */
static void count_arguments(const char *usage, size_t *least, size_t *most)
{
    *least = *most = 0;
    for (const char *at = usage; *at && *most < CLI_MAX_ARGUMENTS; at += strspn(at, " ")) {
        *least += *at == '[' ? 0 : 1;
        ++*most;
        at += strcspn(at, " ");
    }
}

static bool asks_for_help(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
            return true;
    return false;
}

feedfs_status cli_parse(struct invocation *call, const struct command *command, char **words,
                        feedfs_error *err)
{
    *call = (struct invocation){.command = command};
    if (asks_for_help(words))
        return cli_set(call, help_options, NULL, err);
    size_t count = 0, least, most;
    count_arguments(command->usage, &least, &most);
    for (bool options_ended = false; *words; words++) {
        const char *word = *words;
        if (!options_ended && strcmp(word, "--") == 0)
            options_ended = true;
        else if (!options_ended && word[0] == '-' && word[1])
            TRY(parse_option(call, &words, err));
        else if (count < most)
            call->arguments[count++] = word;
        else
            return error_set(err, FEEDFS_ERR_USAGE, "unexpected argument \"%s\"; usage: feedfs %s %s", word,
                             command->name, command->usage);
    }
    if (count < least)
        return error_set(err, FEEDFS_ERR_USAGE, "missing argument; usage: feedfs %s %s", command->name,
                         command->usage);
    return command->reads_source ? cli_read_source_options(call, err) : FEEDFS_OK;
}

const char *cli_value(const struct invocation *call, const char *name)
{
    for (size_t i = call->setting_count; i-- > 0;)
        if (strcmp(call->settings[i].option->name, name) == 0)
            return call->settings[i].value;
    return NULL;
}

bool cli_given(const struct invocation *call, const char *name)
{
    return cli_value(call, name) != NULL;
}

feedfs_status cli_number(const struct invocation *call, const char *name, uint64_t least, uint64_t most,
                         uint64_t *value, feedfs_error *err)
{
    struct setting given = {"--", name, cli_value(call, name)};
    return given.value ? setting_read_count(given, least, most, value, err) : FEEDFS_OK;
}

feedfs_status cli_read_source_options(struct invocation *call, feedfs_error *err)
{
    call->engine =
        (struct engine_options){call->arguments[0], .infer = infer_spec, .reporter = cli_reporter()};
    uint64_t memory;
    if (cli_given(call, "memory") && quantity_parse_size(cli_value(call, "memory"), &memory) && memory == 0)
        return error_set(err, FEEDFS_ERR_USAGE, "--memory cannot be 0; leave it out for the default");
    for (const struct cli_option *option = source_options; option->name; option++) {
        struct setting given = {"--", option->name, option->value ? cli_value(call, option->name) : "true"};
        if (cli_given(call, option->name))
            TRY(engine_options_set(&call->engine, given, err));
    }
    return FEEDFS_OK;
}

static void describe_option(const struct cli_option *option, struct text *out)
{
    const int help_column = 24;
    size_t start = out->size;
    text_add(out, "  ");
    if (option->letter)
        text_printf(out, "-%c, ", option->letter);
    text_printf(out, "--%s %s", option->name, option->value ? option->value : "");
    int used = (int)(out->size - start);
    text_printf(out, "%*s%s\n", used < help_column ? help_column - used : 2, "", option->help);
}

void cli_describe_command(const struct command *command, struct text *out)
{
    text_printf(out, "Usage: feedfs %s %s [OPTIONS]\n\n%c%s.\n", command->name, command->usage,
                toupper((unsigned char)command->summary[0]), command->summary + 1);
    if (command->details)
        text_printf(out, "\n%s\n", command->details);
    text_add(out, "\nOptions:\n");
    const struct cli_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        describe_option(option, out);
    text_add(out, "\nExample:\n");
    for (const char *line = command->example; *line;) {
        size_t size = strcspn(line, "\n");
        text_printf(out, "  %.*s\n", (int)size, line);
        line += size + (line[size] == '\n');
    }
}
