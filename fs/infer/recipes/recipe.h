/* Writes the spec of a well-known way of training, for the features that a source has. */
#ifndef FEEDFS_FS_INFER_RECIPES_RECIPE_H
#define FEEDFS_FS_INFER_RECIPES_RECIPE_H

#include "fs/engine/options.h"

enum recipe_flag {
    FLAG_IMAGE,
    FLAG_SHAPE,
    FLAG_SIZE,
    FLAG_NORMALIZE,
    FLAG_LABEL,
    FLAG_CLASSES,
    FLAG_BOXES,
    FLAG_BOX_FORMAT,
    FLAG_MASK,
    FLAG_TEXT,
    FLAG_PROMPT,
    FLAG_RESPONSE,
    FLAG_TOKENIZER,
    FLAG_BOS,
    FLAG_EOS,
    FLAG_LENGTH,
    RECIPE_FLAGS
};

/* Without its dashes. */
const char *recipe_flag_name(enum recipe_flag flag);

struct recipe_request {
    const char *name;                /* NULL for no recipe */
    const char *flags[RECIPE_FLAGS]; /* as typed; NULL if not given */
};

/* Refuses what is wrong whatever the records hold: an unknown name, an unused flag or a bad value. */
feedfs_status recipe_request_check(const struct recipe_request *request, feedfs_error *err);

/* Reads every record, and writes a spec that compiles against them. A feature that it cannot tell is a usage
 * error that names the flag to give. `options` are the source's own. */
feedfs_status infer_recipe(struct source *source, const struct source_options *options,
                           const struct engine_options *command, const struct recipe_request *request,
                           struct text *yaml, feedfs_error *err);

#endif
