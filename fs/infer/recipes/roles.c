#include "fs/infer/recipes/roles.h"

#define LONGEST_LIST 400 /* bytes of names, which must leave room in a message */

static enum fitness fitness_of(const struct draft *draft, const struct role *role,
                               const struct choice *choice)
{
    bool is_there = !choice->key.in_lists && view_choice(draft->main, choice);
    return is_there ? role->judge(draft, choice, role->context) : UNFIT;
}

/* The names of those that are at least so fit, but for one. */
static const char *list_fit(struct draft *draft, const struct role *role, enum fitness least,
                            const struct choice *except)
{
    struct text list = {0};
    size_t more = 0;
    for (size_t i = 0; i < draft->schema->feature_count; i++) {
        const struct choice *choice = &draft->schema->choices[i];
        if (choice == except || fitness_of(draft, role, choice) < least)
            continue;
        if (list.size > LONGEST_LIST)
            more++;
        else
            text_printf(&list, "%s%s", list.size ? ", " : "", draft_name(draft, choice));
    }
    if (more)
        text_printf(&list, " and %zu more", more);
    return draft_keep(draft, &list);
}

static const char *offer_candidates(struct draft *draft, const struct role *role)
{
    const char *list = list_fit(draft, role, POSSIBLE, NULL);
    return *list ? draft_format(draft, "the candidates are %s", list)
                 : draft_format(draft, "no feature holds %s%s", role->needs, role->hint ? role->hint : "");
}

static feedfs_status take_named(struct draft *draft, const struct role *role, struct choice **out,
                                feedfs_error *err)
{
    const char *flag = recipe_flag_name(role->flag), *name = draft->request->flags[role->flag];
    *out = schema_find_choice(draft->schema, slice_of(name));
    if (!*out)
        return error_set(err, FEEDFS_ERR_USAGE, "--%s: view %s has no feature \"%.200s\"; %s", flag,
                         draft->main->group->name, name, offer_candidates(draft, role));
    if (fitness_of(draft, role, *out) == UNFIT)
        return error_set(err, FEEDFS_ERR_USAGE, "--%s: \"%.200s\" does not hold %s; %s", flag, name,
                         role->needs, offer_candidates(draft, role));
    return FEEDFS_OK;
}

static feedfs_status take_fittest(struct draft *draft, const struct role *role, struct choice **out,
                                  feedfs_error *err)
{
    enum fitness best = UNFIT;
    size_t equals = 0;
    for (size_t i = 0; i < draft->schema->feature_count; i++) {
        enum fitness fitness = fitness_of(draft, role, &draft->schema->choices[i]);
        if (fitness > best) {
            best = fitness;
            equals = 1;
            *out = &draft->schema->choices[i];
        } else if (fitness == best) {
            equals++;
        }
    }
    const char *flag = recipe_flag_name(role->flag);
    if (best < LIKELY && role->is_optional) {
        *out = NULL;
        return FEEDFS_OK;
    }
    if (best == UNFIT)
        return error_set(err, FEEDFS_ERR_USAGE, "the recipe %s needs %s (--%s), but %s", draft->request->name,
                         role->name, flag, offer_candidates(draft, role));
    if (best < LIKELY || equals > 1)
        return error_set(err, FEEDFS_ERR_USAGE, "cannot tell which feature is %s; give --%s FEATURE: %s",
                         role->name, flag, offer_candidates(draft, role));
    const char *others = list_fit(draft, role, LIKELY, *out);
    if (*others)
        text_printf(&draft->notes, "%s is taken for %s. --%s picks another, such as %s.\n",
                    draft_name(draft, *out), role->name, flag, others);
    return FEEDFS_OK;
}

feedfs_status role_pick(struct draft *draft, const struct role *role, struct choice **out, feedfs_error *err)
{
    *out = NULL;
    TRY(draft->request->flags[role->flag] ? take_named(draft, role, out, err)
                                          : take_fittest(draft, role, out, err));
    if (*out && (*out)->warning.size)
        text_printf(&draft->warnings, "%s\n", (*out)->warning.data);
    return FEEDFS_OK;
}
