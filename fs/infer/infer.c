#include <stdlib.h>

#include "codec/yaml/scalar.h"
#include "fs/infer/inference.h"
#include "fs/source/lock_wait.h"
#include "fs/source/side_files.h"

/* Part of the key of stored results: raise it whenever the same records would give another spec. */
#define INFERENCE_VERSION 5
#define SIDE_FILES_LISTED 20

feedfs_status inference_read_folder(struct inference *inference, struct slice name, feedfs_error *err)
{
    if (string_map_find(&inference->folders, name))
        return FEEDFS_OK;
    struct tfds *tfds = string_map_add(&inference->folders, name, sizeof *tfds);
    struct fetcher fetcher = source_fetcher(inference->source);
    struct text path = {0};
    text_printf(&path, "%s/%.*s", source_folder(inference->source), (int)name.size, name.data);
    feedfs_status status =
        tfds && !path.failed ? tfds_read(tfds, path.data, &fetcher, err) : error_nomem(err);
    text_free(&path);
    return status;
}

void inference_forget_folders(struct inference *inference)
{
    for (size_t i = 0; i < inference->folders.count; i++)
        tfds_free(inference->folders.entries[i].value);
    string_map_free(&inference->folders);
}

/* Files that are no shards count as inputs too: a new one could match a pattern that was chosen without it.
 */
static void list_side_files(struct inference *inference)
{
    struct passed_over file;
    size_t count = 0;
    for (size_t cursor = 0; source_next_passed_over(inference->source, &cursor, &file);) {
        digest_add_string(&inference->inputs, file.name);
        digest_add_string(&inference->inputs, file.reason);
        digest_add_string(&inference->inputs, file.original ? file.original : "");
        if (!tfds_reads(file.name + path_folder(file.name).size) && count++ < SIDE_FILES_LISTED) {
            scalar_print_text(&inference->left_out, slice_of(file.name));
            text_printf(&inference->left_out, " (%s)\n", file.reason);
        }
    }
    if (count > SIDE_FILES_LISTED)
        text_printf(&inference->left_out, "%zu more files\n", count - SIDE_FILES_LISTED);
}

feedfs_status inference_list_inputs(struct inference *inference, feedfs_error *err)
{
    TRY(inference_select_shards(inference, err));
    digest_add_string(&inference->inputs, "inferred spec " FEEDFS_VERSION);
    digest_add_number(&inference->inputs, INFERENCE_VERSION);
    digest_add_number(&inference->inputs, inference->overrides.batch_size);
    digest_add_number(&inference->inputs, inference->overrides.seed);
    list_side_files(inference);
    for (size_t i = 0, folders = 0; i < inference->shards.count; i++) {
        const struct shard *shard = inference->shards.shards[i];
        struct slice folder = path_folder(shard->name);
        digest_add_string(&inference->inputs, shard->name);
        digest_add(&inference->inputs, &shard->stamp, sizeof shard->stamp);
        digest_add(&inference->inputs, &shard->contents, sizeof shard->contents);
        TRY(inference_read_folder(inference, folder, err));
        const struct string_entry *next = &inference->folders.entries[folders];
        if (folders < inference->folders.count && slice_equal(next->key, folder)) { /* its first shard */
            digest_add(&inference->inputs, &((const struct tfds *)next->value)->digest,
                       sizeof(struct digest));
            folders++;
        }
    }
    return FEEDFS_OK;
}

void inference_free(struct inference *inference)
{
    for (struct group *group = inference->groups; group; group = group->next) {
        split_free(&group->split);
        vector_free(&group->shards);
        data_profile_free(&group->profile);
        text_free(&group->files);
    }
    for (struct schema *schema = inference->schemas; schema; schema = schema->next) {
        for (size_t i = 0; i < schema->choice_count; i++)
            choice_free(&schema->choices[i]);
        data_profile_free(&schema->profile);
        string_map_free(&schema->names);
    }
    inference_forget_folders(inference);
    string_map_free(&inference->names);
    repeats_free(&inference->repeats);
    text_free(&inference->left_out);
    text_free(&inference->warnings);
    free((void *)inference->shards.shards);
    arena_free(&inference->memory);
}

feedfs_status inference_study(struct inference *inference, feedfs_error *err)
{
    TRY(inference_group(inference, err));
    TRY(inference_check_shards(inference, err));
    TRY(inference_name_files(inference, err));
    return inference_choose(inference, err);
}

static feedfs_status run_stages(struct inference *inference, const struct engine_options *measure_with,
                                struct text *yaml, feedfs_error *err)
{
    TRY(inference_study(inference, err));
    if (measure_with)
        TRY(inference_measure(inference, measure_with, err));
    inference_print(inference, yaml);
    return yaml->failed ? error_nomem(err) : FEEDFS_OK;
}

static feedfs_status load_or_run(struct inference *inference, struct text *yaml, feedfs_error *err)
{
    struct store *store = inference->options->store;
    struct lock_wait wait = {store, inference->options->reporter, "inferring the same spec", false};
    int lock;
    TRY(lock_wait_take(&wait, inference->inputs, &lock, err));
    feedfs_status status;
    void *stored;
    size_t size;
    if (store_load_table(store, inference->inputs, &stored, &size)) {
        text_append(yaml, stored, size);
        free(stored);
        status = yaml->failed ? error_nomem(err) : FEEDFS_OK;
    } else {
        status = run_stages(inference, NULL, yaml, err);
        if (status == FEEDFS_OK)
            store_save_table(store, inference->inputs, yaml->data, yaml->size);
    }
    if (status == FEEDFS_OK)
        store_note_table(store, inference->inputs, yaml->data, yaml->size);
    store_unlock(lock);
    return status;
}

/* Frees the inference. `measure_with` may be NULL. */
static feedfs_status infer(struct inference *inference, const struct engine_options *measure_with,
                           struct text *yaml, feedfs_error *err)
{
    feedfs_status status = inference_list_inputs(inference, err);
    if (status == FEEDFS_OK)
        status =
            measure_with ? run_stages(inference, measure_with, yaml, err) : load_or_run(inference, yaml, err);
    if (status == FEEDFS_OK)
        inference_report(text_slice(yaml), inference->options->reporter);
    inference_free(inference);
    return status;
}

feedfs_status infer_edited_spec(struct source *source, const struct source_options *options,
                                const struct engine_options *flags, bool normalize, struct text *yaml,
                                feedfs_error *err)
{
    struct inference inference = {.source = source, .options = options, .overrides = flags->overrides};
    return infer(&inference, normalize ? flags : NULL, yaml, err);
}

feedfs_status infer_spec(struct source *source, const struct source_options *options, struct text *yaml,
                         feedfs_error *err)
{
    struct inference inference = {.source = source, .options = options, .will_open_views = true};
    return infer(&inference, NULL, yaml, err);
}
