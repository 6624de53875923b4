/* Picks the feature that plays a role in a recipe: the one that a flag names, or the one that plainly does.
 */
#ifndef FEEDFS_FS_INFER_RECIPES_ROLES_H
#define FEEDFS_FS_INFER_RECIPES_ROLES_H

#include "fs/infer/recipes/draft.h"

enum fitness {
    UNFIT,
    POSSIBLE, /* if a flag names it */
    LIKELY,   /* without a flag too, if no other is */
    USUAL,    /* and beside those that are only likely */
};

struct role {
    enum recipe_flag flag;
    const char *name;  /* "the picture" */
    const char *needs; /* "one picture in each record" */
    enum fitness (*judge)(const struct draft *draft, const struct choice *choice, const void *context);
    const void *context;
    bool is_optional;
    const char *hint; /* ends the message when nothing fits, or is NULL */
};

/* *out is NULL only if the role is optional, and no feature is likely. */
feedfs_status role_pick(struct draft *draft, const struct role *role, struct choice **out, feedfs_error *err);

/* Whether every record has exactly one value there. */
static inline bool choice_is_single(const struct choice *choice)
{
    return choice->shape.rank == 0 && !choice->fallback;
}

#endif
