/* Writes the inferred spec, with comments for the person who will edit it. */
#include <inttypes.h>

#include "codec/yaml/scalar.h"
#include "codec/yaml/values.h"
#include "fs/infer/inference.h"

#define LEFT_OUT "Left out: "
#define MOST_REPORTED 8
#define USUAL_BATCH_SIZE 256
#define ROOMY_BATCH_BYTES (UINT64_C(256) << 20)

/* Names may hold any bytes. Control characters are escaped, since one could end the comment, and U+FFFE and
 * U+FFFF become U+FFFD, since YAML forbids them. */
void print_comment(struct text *yaml, int indent, const char *label, const char *lines)
{
    for (const char *line = lines, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        text_printf(yaml, "%*s# %s", indent, "", label);
        size_t start = yaml->size;
        text_printable(yaml, (struct slice){(const uint8_t *)line, end - line});
        for (char *at = yaml->failed ? NULL : yaml->data + start; at && (at = strstr(at, "\xef\xbf"));
             at += 3) {
            if ((uint8_t)at[2] > 0xbd)
                at[2] = (char)0xbd;
        }
        text_add(yaml, "\n");
    }
}

static void print_lines(struct text *yaml, int indent, const char *label, const struct text *lines)
{
    yaml->failed |= lines->failed;
    print_comment(yaml, indent, label, text_string(lines));
}

/* Returns `keys`, to add the value to. */
static struct text *add_key(struct text *keys, const char *key)
{
    text_printf(keys, "%s%s: ", keys->size ? ", " : "", key);
    return keys;
}

static void print_reading(struct text *keys, const struct choice *choice, bool measuring)
{
    if (choice->stack.size)
        text_add(add_key(keys, "from"), choice->stack.data);
    else if (!slice_equal(choice->key.name, slice_of(choice->name)))
        scalar_print_feature(add_key(keys, "from"), choice->key.name);
    if (choice->key.in_lists)
        text_add(add_key(keys, "feature_list"), "true");
    if (choice->shape.rank > 0)
        value_print_dims(add_key(keys, "shape"), choice->shape.dims, choice->shape.rank);
    /* Normalizing turns the mean into 0, which is what a model should see for a missing value. */
    const char *fallback = choice->mean.size ? choice->mean.data : choice->fallback;
    if (choice->fallback)
        text_printf(add_key(keys, "default"), "%s, present: true", measuring ? ".nan" : fallback);
    if (choice->optional)
        text_add(add_key(keys, "optional"), "true");
}

static void print_tensor(struct text *yaml, int indent, const struct choice *choice, bool measuring)
{
    struct text keys = {0};
    print_reading(&keys, choice, measuring);
    if (choice->steps.size || choice->mean.size) {
        text_printf(add_key(&keys, "steps"), "[%s", text_string(&choice->steps));
        if (choice->mean.size)
            text_printf(&keys, "%snormalize: {mean: %s, std: %s}", choice->steps.size ? ", " : "",
                        choice->mean.data, text_string(&choice->std));
        text_add(&keys, "]");
    }
    if (choice->leader) {
        text_add(add_key(&keys, "follows"), "{tensor: ");
        scalar_print_text(&keys, slice_of(choice->leader->name));
        text_printf(&keys, ", %s}", text_string(&choice->follows));
    }
    /* A view that lacks the feature cannot learn its type from the records. */
    bool needs_dtype = choice->optional && !(choice->fallback && choice->fallback[0] == '"');
    if (measuring || choice->has_dtype || needs_dtype)
        text_add(add_key(&keys, "dtype"), dtype_name(measuring ? FEEDFS_FLOAT32 : choice->dtype));
    if (choice->is_padded)
        text_add(add_key(&keys, "pad"), measuring ? "{value: .nan}" : "longest");
    if (choice->is_channels_first && !measuring)
        text_add(add_key(&keys, "layout"), "chw");
    scalar_print_key(yaml, indent, slice_of(choice->name));
    text_printf(yaml, " {%s}\n", text_string(&keys));
    yaml->failed |= keys.failed || choice_failed(choice);
    text_free(&keys);
}

/* Whether it belongs at the top level, which every view inherits. */
static bool is_shared(const struct inference *inference, const struct choice *choice)
{
    for (const struct group *group = inference->groups; group; group = group->next) {
        if (group->schema != inference->schemas || (!choice->left_out && !group_serves(group, choice)))
            return false;
    }
    return true;
}

/* Prints the tensors of the group's view alone, or with NULL those that all views share. */
static void print_tensors(struct text *yaml, const struct inference *inference, const struct group *group)
{
    const struct schema *schema = group ? group->schema : inference->schemas;
    int indent = group ? 4 : 0;
    size_t served = 0, start = yaml->size;
    for (size_t i = 0; i < schema->choice_count; i++) {
        const struct choice *choice = &schema->choices[i];
        bool serves = !group || group_serves(group, choice);
        served += serves;
        if (is_shared(inference, choice) == (group != NULL) || (!serves && !choice->left_out))
            continue;
        if (yaml->size == start)
            text_printf(yaml, "%*stensors:\n", indent, "");
        print_lines(yaml, indent + 2, WARNING, &choice->warning);
        print_lines(yaml, indent + 2, "", &choice->advice);
        if (!choice->left_out)
            print_tensor(yaml, indent + 2, choice, false);
    }
    if (group && served == 0)
        text_printf(yaml, "%s      record: {from: \"@record\"}\n",
                    yaml->size == start ? "    tensors:\n" : "");
}

static uint64_t choose_batch_size(const struct schema *schema)
{
    uint64_t row_bytes = 0, size = USUAL_BATCH_SIZE;
    for (size_t i = 0; i < schema->choice_count; i++)
        row_bytes += min_u64(schema->choices[i].row_bytes, MAX_VALUE_BYTES);
    while (size > 1 && size * row_bytes > ROOMY_BATCH_BYTES)
        size /= 2;
    return size;
}

void group_print_start(const struct group *group, struct text *yaml)
{
    scalar_print_key(yaml, 2, slice_of(group->name));
    uint64_t records = group->profile.records + group->profile.damaged;
    text_printf(yaml, "  # %" PRIu64 " record%s in %zu shard%s\n", records, records == 1 ? "" : "s",
                group->shards.count, group->shards.count == 1 ? "" : "s");
    if (group->file_count == 1)
        text_printf(yaml, "    files: %s\n", group->files.data + strlen(FILES_ITEM));
    else if (group->file_count > 1)
        text_printf(yaml, "    files:%s\n", group->files.data);
}

void group_print_damage(const struct group *group, struct text *yaml)
{
    size_t cut = 0;
    for (size_t i = 0; i < group->shards.count; i++)
        cut += group->shards.items[i]->damage != NULL;
    if (cut == 0 && group->profile.damaged == 0)
        return;
    struct text warning = {0};
    text_printf(&warning, "view %s has damaged records (%" PRIu64 ")", group->name,
                group->profile.damaged + cut);
    text_add(&warning, "; `feedfs check` lists them, and `on_error: skip` in a spec leaves them out");
    print_lines(yaml, 4, WARNING, &warning);
    text_free(&warning);
}

void inference_print_notices(const struct inference *inference, struct text *yaml)
{
    print_lines(yaml, 0, LEFT_OUT, &inference->left_out);
    print_lines(yaml, 0, WARNING, &inference->warnings);
}

void inference_print(const struct inference *inference, struct text *yaml)
{
    text_add(yaml, "# Inferred from every record. Edit it, and save it as feedfs.yaml beside the data or "
                   "pass it to --spec.\n");
    inference_print_notices(inference, yaml);
    const struct spec_overrides *overrides = &inference->overrides;
    uint64_t batch_size =
        overrides->batch_size ? overrides->batch_size : choose_batch_size(inference->schemas);
    text_printf(yaml, "version: 1\nbatch_size: %" PRIu64 "\n", batch_size);
    if (overrides->seed)
        text_printf(yaml, "seed: %" PRIu64 "\n", overrides->seed);
    print_tensors(yaml, inference, NULL);
    text_add(yaml, "views:\n");
    for (const struct group *group = inference->groups; group; group = group->next) {
        group_print_start(group, yaml);
        if (!overrides->batch_size && choose_batch_size(group->schema) != batch_size)
            text_printf(yaml, "    batch_size: %" PRIu64 "\n", choose_batch_size(group->schema));
        text_printf(yaml, "    shuffle: %s%s\n",
                    split_is_training(text_string(&group->split.name)) ? "true" : "false",
                    group->split.name.size ? "" : "  # true, if this is training data");
        group_print_damage(group, yaml);
        if (group->schema->measured == group)
            text_add(
                yaml,
                "    # The means and stds are this view's. Remove `normalize` from labels and weights.\n");
        print_tensors(yaml, inference, group);
    }
}

void inference_print_measuring(const struct group *group, struct text *yaml)
{
    /* Every tensor is cast to float32, which makes a picture four times as large. */
    text_printf(yaml, "batch_size: %" PRIu64 "\non_error: skip\nmax_skipped: 1\nviews:\n",
                divide_up(choose_batch_size(group->schema), 4));
    group_print_start(group, yaml);
    text_add(yaml, "    tensors:\n");
    for (size_t i = 0; i < group->schema->choice_count; i++) {
        const struct choice *choice = &group->schema->choices[i];
        if (choice->lanes > 0 && group_serves(group, choice))
            print_tensor(yaml, 6, choice, true);
    }
}

static void report_comments(struct slice yaml, const char *mark, const char *label,
                            const struct reporter *reporter)
{
    size_t count = 0, size = strlen(mark);
    for (const char *line = (const char *)yaml.data, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        line += strspn(line, " ");
        if (strncmp(line, mark, size) == 0 && count++ < MOST_REPORTED)
            reporter_notice(reporter, "%s%.*s", label, (int)(end - line - size), line + size);
    }
    if (count > MOST_REPORTED)
        reporter_notice(reporter, "%smore; see the comments that `feedfs infer` prints", label);
}

void inference_report(struct slice yaml, const struct reporter *reporter)
{
    report_comments(yaml, "# " LEFT_OUT, "left out: ", reporter);
    report_comments(yaml, "# " WARNING, "warning: ", reporter);
}
