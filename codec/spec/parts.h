/* Reading and printing the parts of a spec. A `finish` or `link` function takes a view that has all its keys,
 * and finds what they name. It copies what it changes, since views share what they inherit. */
#ifndef FEEDFS_CODEC_SPEC_PARTS_H
#define FEEDFS_CODEC_SPEC_PARTS_H

#include "codec/spec/spec.h"

/* For keys of a tensor. */
extern const struct field_type spec_default_type, spec_pad_type, spec_concat_type, spec_follows_type;

/* For keys of a view. */
extern const struct field_type spec_files_type, spec_split_type, spec_filters_type, spec_shuffle_type,
    spec_unroll_type, spec_pack_type, spec_balance_type, spec_bucket_type, spec_mix_type, spec_blend_type;

/* Adds the tensors of `map` to those of the view that is `owner`, in place of any with their names. */
feedfs_status spec_read_tensors(struct parser *parser, const struct field *field, const struct node *map,
                                void *owner);
void spec_print_tensors(const struct spec_view *view, struct text *out);
feedfs_status spec_check_pad(struct parser *parser, const struct spec_view *view, const struct spec_pad *pad);

/* `root` is the whole document, whose keys are the defaults of its views. */
feedfs_status spec_read_views(struct parser *parser, const struct node *root,
                              const struct spec_overrides *overrides, struct spec *spec);
void spec_print_view(const struct spec_view *view, struct text *out);

/* NULL if a view may be so named, else the rule that the name breaks. */
const char *spec_view_name_fault(struct slice name);

feedfs_status spec_link_tensors(struct parser *parser, struct spec_view *view);
feedfs_status spec_finish_filters(struct parser *parser, struct spec_view *view);
feedfs_status spec_finish_rows(struct parser *parser, struct spec_view *view);
feedfs_status spec_link_mixtures(struct parser *parser, struct spec_view *views, size_t count);
feedfs_status spec_link_blends(struct parser *parser, struct spec_view *views, size_t count);

/* The tensor that its `from_tensor` names, or NULL. */
const struct spec_tensor *spec_tensor_base(const struct spec_view *view, const struct spec_tensor *tensor);

/* Gives the tensor the step for its `follows`. The leader is linked. */
feedfs_status spec_add_follow(struct parser *parser, const struct spec_view *view, struct spec_tensor *tensor,
                              size_t leader_index);

/* Sets the index of a link that has a name. */
feedfs_status spec_follow_link(struct parser *parser, const struct spec_view *view, struct spec_link *link,
                               int line);

/* Points *array and *copy_out at a copy of the array. */
feedfs_status spec_own_copy(struct parser *parser, void *array, size_t count, size_t size, void *copy_out);

/* The values of a map that is not empty: finite, not negative and not all 0. */
feedfs_status spec_read_weights(struct parser *parser, const char *key, const struct node *map,
                                const char *expected, double **weights);
void spec_print_weights(struct text *out, const struct slice *names, const double *weights, size_t count);

/* Starts an entry of a map in braces, and before the first the map. */
void spec_print_inline_key(struct text *out, size_t index, struct slice key);

static inline bool spec_tensor_is_derived(const struct spec_tensor *tensor)
{
    return tensor->from_tensor.data || tensor->part_count;
}

/* Whether `map` is a map in which the key has a value. */
static inline bool spec_gives(const struct node *map, const char *key)
{
    const struct node *value = node_find(map, key);
    return value && !node_is_null(value);
}

#endif
