/* Means and standard deviations of the training view's floats and pictures. */
#include <float.h>
#include <math.h>

#include "codec/base/address.h"
#include "codec/yaml/scalar.h"
#include "fs/infer/batch_pass.h"
#include "fs/infer/inference.h"

/* Sums are taken around the first value, so that a large mean does not round a small spread away. */
struct moments {
    uint64_t count;
    double origin, sum, squares;
};

static void add_values(struct moments *lanes, size_t lane_count, const float *values, size_t count)
{
    for (size_t i = 0, lane = 0; i < count; i++, lane = lane + 1 < lane_count ? lane + 1 : 0) {
        struct moments *moments = &lanes[lane];
        if (!isfinite(values[i]))
            continue;
        if (moments->count++ == 0)
            moments->origin = values[i];
        double offset = values[i] - moments->origin;
        moments->sum += offset;
        moments->squares += offset * offset;
    }
}

static feedfs_status add_batch(void *context, const struct batch_file *file, const uint8_t *bytes,
                               feedfs_error *err)
{
    (void)err;
    const struct schema *schema = context;
    for (size_t i = 0; i < schema->choice_count; i++) {
        const struct choice *choice = &schema->choices[i];
        const struct file_tensor *tensor = choice->moments ? batch_file_find(file, choice->name) : NULL;
        if (tensor)
            add_values(choice->moments, choice->lanes, (const void *)(bytes + tensor->offset),
                       tensor->size / sizeof(float));
    }
    return FEEDFS_OK;
}

static void write_figures(struct choice *choice)
{
    const struct moments *lanes = choice->moments;
    const char *opening = choice->lanes > 1 ? "[" : "";
    for (size_t lane = 0; lane < choice->lanes; lane++) {
        double count = (double)max_u64(lanes[lane].count, 1), offset = lanes[lane].sum / count;
        float std = (float)sqrt(fmax(lanes[lane].squares / count - offset * offset, 0));
        text_add(&choice->mean, lane > 0 ? ", " : opening);
        text_add(&choice->std, lane > 0 ? ", " : opening);
        scalar_print_real(&choice->mean, (float)(lanes[lane].origin + offset), true);
        scalar_print_real(&choice->std, std >= FLT_MIN ? fminf(std, FLT_MAX / 2) : 1, true);
    }
    text_add(&choice->mean, choice->lanes > 1 ? "]" : "");
    text_add(&choice->std, choice->lanes > 1 ? "]" : "");
}

feedfs_status group_measure(struct inference *inference, const struct group *group,
                            const struct engine_options *options, feedfs_error *err)
{
    struct schema *schema = group->schema;
    for (struct choice *choice = schema->choices; choice < schema->choices + schema->choice_count; choice++) {
        if (choice->lanes == 0 || !group_serves(group, choice))
            continue;
        choice->moments = arena_zeroed(&inference->memory, choice->lanes, sizeof *choice->moments);
        if (!choice->moments)
            return error_nomem(err);
        schema->measured = group;
    }
    if (!schema->measured) {
        text_printf(&inference->warnings, "view %s has no floats or pictures to normalize\n", group->name);
        return FEEDFS_OK;
    }
    struct engine_options quiet = *options;
    quiet.reporter.notice = NULL; /* opening the source has given its notices already */
    struct text yaml = {0};
    inference_print_measuring(group, &yaml);
    struct batch_pass pass = {yaml.data, "measuring", add_batch, schema};
    feedfs_status status = yaml.failed ? error_nomem(err) : batch_pass_run(&pass, &quiet, err);
    text_free(&yaml);
    for (size_t i = 0; i < schema->choice_count && status == FEEDFS_OK; i++) {
        if (schema->choices[i].moments)
            write_figures(&schema->choices[i]);
    }
    return status;
}

/* The largest training view; failing that, the largest whose files name no split. */
static const struct group *training_group(const struct inference *inference, const struct schema *schema)
{
    const struct group *best = NULL;
    for (int named = 1; named >= 0 && !best; named--) {
        for (const struct group *group = inference->groups; group; group = group->next) {
            bool fits =
                named ? split_is_training(text_string(&group->split.name)) : group->split.name.size == 0;
            if (group->schema == schema && fits && (!best || group->profile.records > best->profile.records))
                best = group;
        }
    }
    return best;
}

feedfs_status inference_measure(struct inference *inference, const struct engine_options *options,
                                feedfs_error *err)
{
    bool any = false;
    for (const struct schema *schema = inference->schemas; schema; schema = schema->next) {
        const struct group *group = training_group(inference, schema);
        if (group)
            TRY(group_measure(inference, group, options, err));
        any |= group != NULL;
    }
    if (!any)
        return error_set(err, FEEDFS_ERR_DATA,
                         "%.*s has no training split to measure means on; give the folder of the training "
                         "shards as SOURCE",
                         BARE(inference->options->path));
    return FEEDFS_OK;
}
