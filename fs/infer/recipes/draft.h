/* A recipe's spec while it is written. Features are picked among those of the main view, and the other views
 * use their namesakes. Strings live as long as the inference, and are "" once memory has run out. */
#ifndef FEEDFS_FS_INFER_RECIPES_DRAFT_H
#define FEEDFS_FS_INFER_RECIPES_DRAFT_H

#include "fs/infer/inference.h"
#include "fs/infer/recipes/recipe.h"

/* Some lines of YAML without their indent, and those of the comment above them. */
struct passage {
    const char *comment, *yaml;
};

typedef VECTOR(struct passage) passage_vector;

struct draft_view {
    const struct group *group;
    bool is_training;
    bool is_left_out;
    uint64_t rows; /* at least, in an epoch */
    passage_vector keys, tensors;
};

/* What the flags' values mean. */
struct recipe_settings {
    uint64_t numbers[RECIPE_FLAGS]; /* 0 if not given */
    struct spec_shape shape;        /* of rank 0 if not given */
    const char *tokenizer;          /* its absolute path, or NULL */
    int64_t bos, eos;               /* -1 if unknown */
};

struct draft {
    struct inference *inference;
    const struct engine_options *options;
    const struct recipe_request *request;
    struct recipe_settings settings;

    struct draft_view *views, *views_end;
    const struct draft_view *main; /* the largest for training, or else of all */
    struct schema *schema;         /* its */

    const char *title;
    uint64_t batch_size; /* the usual one. It is halved to fit `row_bytes` and the training views */
    uint64_t row_bytes;
    struct text notes, warnings; /* lines */
    passage_vector keys;         /* of every view */
    bool failed;                 /* memory ran out */
};

/* The recipes. */
typedef feedfs_status recipe_writer(struct draft *draft, feedfs_error *err);
recipe_writer write_imagenet, write_deit, write_dino, write_detection, write_segmentation, write_pretrain,
    write_finetune;

/* Makes the views of an inference that has chosen its tensors. Free the draft even if this fails. */
feedfs_status draft_begin(struct draft *draft, feedfs_error *err);
void draft_print(const struct draft *draft, struct text *yaml);
void draft_free(struct draft *draft);

PRINTF_LIKE(2) const char *draft_format(struct draft *draft, const char *format, ...);

/* Frees the text. */
const char *draft_keep(struct draft *draft, struct text *text);

/* The feature's name, as `from` takes it. */
const char *draft_name(struct draft *draft, const struct choice *choice);

PRINTF_LIKE(4)
void draft_add(struct draft *draft, passage_vector *passages, const char *comment, const char *format, ...);

/* Ends the last line too. */
void print_indented(struct text *yaml, int indent, const char *lines);

/* The view's namesake of one of the main view's choices. NULL if its records lack that, or for NULL. */
struct choice *view_choice(const struct draft_view *view, const struct choice *choice);

/* With a warning, whose cause continues "since ". */
void draft_leave_out(struct draft *draft, struct draft_view *view, const char *cause);

/* The same as view_choice, but leaves the view out if it returns NULL. */
struct choice *draft_require(struct draft *draft, struct draft_view *view, const struct choice *choice);

static inline const struct feature_profile *view_profile(const struct draft_view *view,
                                                         const struct choice *choice)
{
    return data_profile_find(&view->group->profile, choice->key);
}

/* Over all views that are like the main one. */
static inline const struct feature_profile *draft_profile(const struct draft *draft,
                                                          const struct choice *choice)
{
    return schema_profile(draft->schema, choice);
}

#endif
