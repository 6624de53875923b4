/* The state that the stages of inference share: shards go into groups, which become views, and groups of one
 * data set share a schema, so that their batches have the same shapes. */
#ifndef FEEDFS_FS_INFER_INFERENCE_H
#define FEEDFS_FS_INFER_INFERENCE_H

#include "fs/infer/choice.h"
#include "fs/infer/infer.h"
#include "fs/infer/repeats.h"
#include "fs/infer/resolutions.h"
#include "fs/infer/split.h"

#define FILES_ITEM "\n      - "

typedef VECTOR(struct shard *) shard_vector;

struct group {
    struct split split;
    const struct tfds *tfds; /* NULL if its folder has no such metadata */
    shard_vector shards;
    struct data_profile profile;
    struct resolutions resolutions;
    const char *name;
    struct text files; /* YAML, with FILES_ITEM before each pattern; empty if it has every shard */
    size_t file_count;
    struct schema *schema;
    struct group *next;
};

struct schema {
    struct data_profile profile;
    const struct tfds *tfds;
    struct digest resolution; /* as in its views' splits */
    struct choice *choices;   /* in order of feature, and then those that stack features */
    size_t choice_count, feature_count;
    struct string_map names;      /* of the tensors */
    const struct group *measured; /* the view that its means come from, or NULL */
    struct schema *next;
};

/* Of the choice's feature, over all the schema's views. */
static inline const struct feature_profile *schema_profile(const struct schema *schema,
                                                           const struct choice *choice)
{
    return data_profile_find(&schema->profile, choice->key);
}

struct inference {
    struct source *source;
    const struct source_options *options;
    struct spec_overrides overrides;
    bool needs_ranges;              /* of every integer feature */
    bool will_open_views;           /* of the spec, in this process */
    const struct scan_piece *piece; /* if set, values are sampled from it, and there are no shards */
    struct shard_list shards;
    struct string_map folders; /* struct tfds, for each folder with shards */
    struct digest inputs;      /* of everything that the result depends on */
    struct repeats repeats;
    struct group *groups;
    struct schema *schemas;
    struct text left_out, warnings; /* lines */
    struct string_map names;        /* of the views */
    struct arena memory;
};

/* Accepts one at any stage. */
void inference_free(struct inference *inference);

/* The part of inference_list_inputs that sets `shards`. It may read some of `folders`, in their order. */
feedfs_status inference_select_shards(struct inference *inference, feedfs_error *err);

/* Adds to `folders`, unless that one is there. */
feedfs_status inference_read_folder(struct inference *inference, struct slice name, feedfs_error *err);
void inference_forget_folders(struct inference *inference);

/* These three need only `folders`. The first is NULL if the shard's has no such metadata. The last foresees
 * whether inference_group will do without a search for repeats. */
const struct tfds *inference_tfds_of(const struct inference *inference, const char *shard_name);
bool inference_needs_ranges(const struct inference *inference);
bool inference_names_seem_tidy(const struct inference *inference, const char *const *names, size_t count);

/* The stages, in order. inference_study runs those up to inference_choose. */
feedfs_status inference_list_inputs(struct inference *inference, feedfs_error *err);
feedfs_status inference_study(struct inference *inference, feedfs_error *err);
feedfs_status inference_group(struct inference *inference, feedfs_error *err);
feedfs_status inference_check_shards(struct inference *inference, feedfs_error *err);
feedfs_status inference_name_files(struct inference *inference, feedfs_error *err);
feedfs_status inference_choose(struct inference *inference, feedfs_error *err);
feedfs_status inference_measure(struct inference *inference, const struct engine_options *options,
                                feedfs_error *err);
void inference_print(const struct inference *inference, struct text *yaml);

/* Gives a `mean` and a `std` to each of the group's choices that has `lanes`. */
feedfs_status group_measure(struct inference *inference, const struct group *group,
                            const struct engine_options *options, feedfs_error *err);

/* Called for each shard in order, on any thread but never on two at once. */
typedef feedfs_status shard_visitor(void *context, struct shard *shard, const struct data_profile *profile,
                                    feedfs_error *err);
feedfs_status profile_shards(struct inference *inference, bool integer_ranges, shard_visitor *visit,
                             void *context, feedfs_error *err);

/* These run in this order, and may read some records again. The choices need only their keys, kinds and
 * claims. */
feedfs_status schema_find_arrays(struct inference *inference, struct schema *schema, feedfs_error *err);
void schema_find_pictures(struct schema *schema);
feedfs_status schema_find_masks(const struct inference *inference, struct schema *schema, feedfs_error *err);
feedfs_status schema_check_rates(const struct inference *inference, struct schema *schema, feedfs_error *err);

/* These make what is drawn on a picture follow it. The first comes before any choice is made, the second
 * before those of masks, and the third once the tensors have their names. It may add choices. */
void schema_find_objects(struct schema *schema);
void schema_lead_masks(const struct inference *inference, struct schema *schema);
feedfs_status schema_add_followers(const struct inference *inference, struct schema *schema,
                                   feedfs_error *err);

enum mask_values {
    MASK_CLASSES,
    MASK_BLACK_AND_WHITE, /* only 0 and the largest level */
    MASK_SHADES,          /* as lossy compression or smoothing leaves them along each edge */
};

/* Looks at the stored numbers of a few of a mask's pictures. */
feedfs_status mask_judge_values(const struct inference *inference, const struct schema *schema,
                                const struct choice *mask, enum mask_values *values, feedfs_error *err);

/* NULL if no record has the feature, or only as a feature list. */
struct choice *schema_find_choice(const struct schema *schema, struct slice feature);

/* Adds to the advice of the schema's pictures, whose tensors have their names. */
void schema_advise_augmentation(struct schema *schema);

/* Whether the group's view has the tensor. */
bool group_serves(const struct group *group, const struct choice *choice);

/* A spec of the one view, with only the tensors to measure, in which missing values are NaN. */
void inference_print_measuring(const struct group *group, struct text *yaml);

/* The parts that every printed spec has. A comment's `label` starts each of its lines. */
#define WARNING "Warning: "
void print_comment(struct text *yaml, int indent, const char *label, const char *lines);
void inference_print_notices(const struct inference *inference, struct text *yaml);
void group_print_start(const struct group *group, struct text *yaml);
void group_print_damage(const struct group *group, struct text *yaml);

/* Passes the warnings among a spec's comments to the reporter. */
void inference_report(struct slice yaml, const struct reporter *reporter);

/* The first of NAME, NAME_2, NAME_3... that is not in `taken`, to which it is added. NULL when out of memory.
 */
const char *take_name(struct string_map *taken, const char *name);

#endif
