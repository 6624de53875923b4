#include "fs/infer/recipes/draft.h"

#include <inttypes.h>

#include "codec/yaml/scalar.h"

#define ROOMY_BATCH_BYTES (UINT64_C(256) << 20)

feedfs_status draft_begin(struct draft *draft, feedfs_error *err)
{
    size_t count = 0;
    bool names_training = false;
    for (const struct group *group = draft->inference->groups; group; group = group->next, count++)
        names_training |= split_is_training(text_string(&group->split.name));
    draft->views = draft->views_end = arena_zeroed(&draft->inference->memory, count, sizeof *draft->views);
    if (!draft->views)
        return error_nomem(err);
    draft->main = draft->views;
    for (const struct group *group = draft->inference->groups; group; group = group->next) {
        struct draft_view *view = draft->views_end++;
        const char *split = text_string(&group->split.name);
        *view = (struct draft_view){group, .is_training = names_training ? split_is_training(split) : !*split,
                                    .rows = group->profile.records};
        if (view->is_training == draft->main->is_training ? view->rows > draft->main->rows
                                                          : view->is_training)
            draft->main = view;
    }
    draft->schema = draft->main->group->schema;
    if (!draft->main->is_training)
        text_add(&draft->warnings, "no file is named as training data, so every view is for evaluation\n");
    return FEEDFS_OK;
}

void draft_free(struct draft *draft)
{
    for (struct draft_view *view = draft->views; view != draft->views_end; view++) {
        vector_free(&view->keys);
        vector_free(&view->tensors);
    }
    vector_free(&draft->keys);
    text_free(&draft->notes);
    text_free(&draft->warnings);
}

const char *draft_keep(struct draft *draft, struct text *text)
{
    const char *copy =
        text->failed ? NULL : arena_copy(&draft->inference->memory, text_string(text), text->size);
    text_free(text);
    draft->failed |= !copy;
    return copy ? copy : "";
}

const char *draft_format(struct draft *draft, const char *format, ...)
{
    struct text text = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(&text, format, args);
    va_end(args);
    return draft_keep(draft, &text);
}

const char *draft_name(struct draft *draft, const struct choice *choice)
{
    struct text name = {0};
    scalar_print_feature(&name, choice->key.name);
    return draft_keep(draft, &name);
}

void draft_add(struct draft *draft, passage_vector *passages, const char *comment, const char *format, ...)
{
    struct text text = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(&text, format, args);
    va_end(args);
    const char *yaml = draft_keep(draft, &text);
    draft->failed |= !vector_push(passages, (struct passage){comment, yaml});
}

struct choice *view_choice(const struct draft_view *view, const struct choice *choice)
{
    struct choice *own = choice ? schema_find_choice(view->group->schema, choice->key.name) : NULL;
    bool has_it = own && own->kind == choice->kind && group_serves(view->group, own) &&
                  feature_usual_kind(view_profile(view, own)) != FEATURE_ABSENT;
    return has_it ? own : NULL;
}

void draft_leave_out(struct draft *draft, struct draft_view *view, const char *cause)
{
    if (!view->is_left_out)
        text_printf(&draft->warnings, "view %s is left out, since %s\n", view->group->name, cause);
    view->is_left_out = true;
}

struct choice *draft_require(struct draft *draft, struct draft_view *view, const struct choice *choice)
{
    struct choice *own = view_choice(view, choice);
    if (!own)
        draft_leave_out(draft, view, draft_format(draft, "it lacks %s", draft_name(draft, choice)));
    return own;
}

void print_indented(struct text *yaml, int indent, const char *lines)
{
    for (const char *line = lines, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        text_printf(yaml, "%*s%.*s\n", indent, "", (int)(end - line), line);
    }
}

static void print_passage(struct text *yaml, int indent, struct passage passage)
{
    print_comment(yaml, indent, "", passage.comment);
    print_indented(yaml, indent, passage.yaml);
}

static void print_passages(struct text *yaml, int indent, const passage_vector *passages)
{
    for (size_t i = 0; i < passages->count; i++)
        print_passage(yaml, indent, passages->items[i]);
}

static bool has_tensor(const struct draft_view *view, struct passage tensor)
{
    for (size_t i = 0; i < view->tensors.count; i++) {
        if (strcmp(view->tensors.items[i].yaml, tensor.yaml) == 0)
            return true;
    }
    return false;
}

static bool is_shared(const struct draft *draft, struct passage tensor)
{
    for (const struct draft_view *view = draft->views; view < draft->views_end; view++) {
        if (!view->is_left_out && !has_tensor(view, tensor))
            return false;
    }
    return true;
}

static bool are_twins(const struct draft_view *a, const struct draft_view *b)
{
    bool are = !a->is_left_out && !b->is_left_out && a->is_training == b->is_training &&
               a->tensors.count == b->tensors.count;
    for (size_t i = 0; are && i < a->tensors.count; i++)
        are = has_tensor(b, a->tensors.items[i]);
    return are;
}

/* Views with the same tensors name those of the first. */
static void print_tensors_key(struct text *yaml, const struct draft *draft, const struct draft_view *view,
                              bool *is_alias)
{
    const struct draft_view *twin = draft->views;
    while (twin < draft->views_end && (twin == view || !are_twins(twin, view)))
        twin++;
    *is_alias = twin < view;
    text_add(yaml, "    tensors:");
    if (twin < draft->views_end)
        text_printf(yaml, " %c%s%td", *is_alias ? '*' : '&', view->is_training ? "training" : "evaluation",
                    (*is_alias ? twin : view) - draft->views + 1);
    text_add(yaml, "\n");
}

static void print_view(struct text *yaml, const struct draft *draft, const struct draft_view *view,
                       uint64_t batch_size)
{
    group_print_start(view->group, yaml);
    group_print_damage(view->group, yaml);
    if (view->is_training)
        text_printf(yaml, "    shuffle: true\n%s", view->rows >= batch_size ? "    last_batch: drop\n" : "");
    else
        text_add(yaml, "    last_batch: pad\n");
    print_passages(yaml, 4, &view->keys);
    bool has_key = false, is_alias = false;
    for (size_t i = 0; i < view->tensors.count; i++) {
        if (is_shared(draft, view->tensors.items[i]))
            continue;
        if (!has_key)
            print_tensors_key(yaml, draft, view, &is_alias);
        has_key = true;
        if (!is_alias)
            print_passage(yaml, 6, view->tensors.items[i]);
    }
}

static uint64_t choose_batch_size(const struct draft *draft)
{
    if (draft->inference->overrides.batch_size)
        return draft->inference->overrides.batch_size;
    uint64_t size = draft->batch_size;
    while (size > 1 &&
           (saturating_product(size, draft->row_bytes) > ROOMY_BATCH_BYTES || size > draft->main->rows))
        size /= 2;
    return size;
}

void draft_print(const struct draft *draft, struct text *yaml)
{
    print_comment(yaml, 0, "", draft->title);
    print_comment(yaml, 0, "", text_string(&draft->notes));
    inference_print_notices(draft->inference, yaml);
    print_comment(yaml, 0, WARNING, text_string(&draft->warnings));
    uint64_t batch_size = choose_batch_size(draft);
    text_printf(yaml, "version: 1\nbatch_size: %" PRIu64 "\n", batch_size);
    if (draft->inference->overrides.seed)
        text_printf(yaml, "seed: %" PRIu64 "\n", draft->inference->overrides.seed);
    print_passages(yaml, 0, &draft->keys);
    size_t shared = 0;
    for (size_t i = 0; i < draft->main->tensors.count; i++) {
        if (!is_shared(draft, draft->main->tensors.items[i]))
            continue;
        text_add(yaml, shared++ ? "" : "tensors:\n");
        print_passage(yaml, 2, draft->main->tensors.items[i]);
    }
    text_add(yaml, "views:\n");
    for (int training = 1; training >= 0; training--) {
        for (const struct draft_view *view = draft->views; view < draft->views_end; view++) {
            if (!view->is_left_out && view->is_training == training)
                print_view(yaml, draft, view, batch_size);
        }
    }
    yaml->failed |= draft->failed || draft->notes.failed || draft->warnings.failed;
}
