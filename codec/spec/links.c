/* Tensors that name other tensors: `from_tensor`, `concat`, `follows` and `draws_like`. */
#include "codec/spec/parts.h"
#include "codec/steps/follow.h"

#define IN_PART(member) FIELD_AT(struct spec_part, member)
#define MAX_PARTS 4096
#define MAX_LINK_DEPTH 32

static const struct field part_fields[] = {
    {"tensor", &value_name, IN_PART(tensor.name), .is_name = true},
    {"fill", &value_numbers, IN_PART(fill)},
    {"value", &value_numbers, IN_PART(values)},
    {0},
};

static feedfs_status read_concat(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    struct spec_tensor *tensor = owner;
    struct spec_part *parts;
    if (node->kind != NODE_LIST || node->count == 0 || node->count > MAX_PARTS)
        return field_refuse(parser, field->name, node,
                            "a list of 1 to 4096 parts, such as [{value: 1}, prompt, response]");
    TRY(parser_allocate(parser, node->count, sizeof *parts, (void *)&parts));
    tensor->parts = parts;
    tensor->part_count = node->count;
    for (size_t i = 0; i < node->count; i++) {
        const struct node *item = node_at(node, i);
        struct spec_part *part = &parts[i];
        if (item->kind == NODE_MAP)
            TRY(fields_read(parser, part_fields, "a part", item, part, NULL));
        else if (item->kind == NODE_SCALAR)
            part->tensor.name = item->text;
        bool is_named = part->tensor.name.data;
        if (is_named ? part->values.count || part->fill.is_list : !part->values.count || part->fill.count)
            return parser_fail(parser, item->line,
                               "a part of 'concat' is a tensor's name, {value: V} or {tensor: T, fill: V}");
    }
    return FEEDFS_OK;
}

static void print_concat(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_tensor *tensor = owner;
    if (tensor->from_tensor.data) /* the parts are that one's */
        return;
    for (size_t i = 0; i < tensor->part_count; i++) {
        text_add(out, i ? ", " : "[");
        fields_print_inline(part_fields, &tensor->parts[i], out);
    }
    text_add(out, tensor->part_count ? "]" : "");
}

const struct field_type spec_concat_type = {read_concat, print_concat};

feedfs_status spec_own_copy(struct parser *parser, void *array, size_t count, size_t size, void *copy_out)
{
    void *items;
    memcpy((void *)&items, array, sizeof items);
    if (count > 0 && !(items = arena_copy(parser->memory, items, count * size)))
        return error_nomem(parser->err);
    memcpy(array, (const void *)&items, sizeof items);
    memcpy(copy_out, (const void *)&items, sizeof items);
    return FEEDFS_OK;
}

static const struct spec_tensor *find_tensor(const struct spec_view *view, struct slice name)
{
    return memchr(name.data, 0, name.size) ? NULL : spec_find_tensor(view, (const char *)name.data);
}

feedfs_status spec_follow_link(struct parser *parser, const struct spec_view *view, struct spec_link *link,
                               int line)
{
    if (!link->name.data)
        return FEEDFS_OK;
    const struct spec_tensor *found = find_tensor(view, link->name);
    if (found) {
        link->index = found - view->tensors;
        return FEEDFS_OK;
    }
    const char **names;
    TRY(parser_allocate(parser, view->tensor_count + 1, sizeof *names, (void *)&names));
    for (size_t i = 0; i < view->tensor_count; i++)
        names[i] = view->tensors[i].name;
    return field_unknown(parser, "tensor", (&(struct node){.line = line, .text = link->name}), names);
}

struct linker {
    struct parser *parser;
    const struct spec_view *view;
    struct spec_tensor *tensors;
    uint8_t *heights; /* of each linked tensor: the most tensors in a chain from it, itself included */
    size_t path[MAX_LINK_DEPTH], depth;
};

static feedfs_status refuse_cycle(const struct linker *linker, size_t first)
{
    const struct spec_tensor *start = &linker->tensors[linker->path[first]];
    struct text names = {0};
    for (size_t i = first; i < linker->depth; i++)
        text_printf(&names, "%s -> ", linker->tensors[linker->path[i]].name);
    linker->parser->tensor = start->name;
    feedfs_status status = parser_fail(linker->parser, start->line, "it is made of itself: %s%s",
                                       text_string(&names), start->name);
    text_free(&names);
    return status;
}

static feedfs_status link_tensor(struct linker *linker, size_t index);

/* Links the tensor that the one at the end of the path names. */
static feedfs_status link_input(struct linker *linker, struct spec_link *link)
{
    size_t user = linker->path[linker->depth - 1];
    struct parser *parser = linker->parser;
    TRY(spec_follow_link(parser, linker->view, link, linker->tensors[user].line));
    for (size_t i = 0; i < linker->depth; i++) {
        if (linker->path[i] == link->index)
            return refuse_cycle(linker, i);
    }
    if (linker->depth + max_u64(linker->heights[link->index], 1) > MAX_LINK_DEPTH)
        return parser_fail(parser, linker->tensors[user].line,
                           "it ends a chain of more than %d tensors that are made of each other",
                           MAX_LINK_DEPTH);
    TRY(link_tensor(linker, link->index));
    parser->tensor = linker->tensors[user].name;
    linker->heights[user] = max_u64(linker->heights[user], linker->heights[link->index] + 1);
    return FEEDFS_OK;
}

static feedfs_status inherit(struct parser *parser, struct spec_tensor *tensor,
                             const struct spec_tensor *base)
{
    struct spec_tensor own = *tensor;
    struct step *steps;
    size_t count = base->step_count + own.step_count;
    if (count > MAX_STEPS)
        return parser_fail(parser, own.line, "with those of '%s' there are %zu steps, and the limit is %d",
                           base->name, count, MAX_STEPS);
    TRY(parser_allocate(parser, count, sizeof *steps, (void *)&steps));
    for (size_t i = 0; i < count; i++)
        steps[i] = i < base->step_count ? base->steps[i] : own.steps[i - base->step_count];
    *tensor = *base;
    tensor->name = own.name;
    tensor->line = own.line;
    tensor->hidden = own.hidden;
    tensor->present = false;
    tensor->from_tensor = own.from_tensor;
    tensor->inherited_steps = base->step_count;
    tensor->steps = steps;
    tensor->step_count = count;
    tensor->draws_like = own.draws_like;
    tensor->copies = own.copies;
    tensor->follows = own.follows;
    tensor->is_followed = own.is_followed;
    tensor->dtype = own.dtype;
    tensor->pad = own.pad;
    tensor->channels_first = own.channels_first;
    return FEEDFS_OK;
}

/* The axis of copies comes once, from whichever tensor has it first. */
static feedfs_status take_copies(struct parser *parser, struct spec_tensor *tensor,
                                 const struct spec_tensor *other)
{
    if (tensor->copies && other->copies && tensor->copies != other->copies)
        return parser_fail(parser, tensor->line,
                           "it gets %" PRIu64 " copies from '%s', and cannot have %" PRIu64 " too",
                           other->copies, other->name, tensor->copies);
    tensor->copies = tensor->copies ?: other->copies;
    return FEEDFS_OK;
}

static feedfs_status link_tensor(struct linker *linker, size_t index)
{
    struct spec_tensor *tensor = &linker->tensors[index];
    struct spec_part *parts;
    if (linker->heights[index])
        return FEEDFS_OK;
    linker->heights[index] = 1;
    linker->path[linker->depth++] = index;
    linker->parser->tensor = tensor->name;
    TRY(spec_own_copy(linker->parser, &tensor->parts, tensor->part_count, sizeof *parts, (void *)&parts));
    for (size_t i = 0; i < tensor->part_count; i++) {
        const char *name = (const char *)parts[i].tensor.name.data;
        if (name && name[strspn(name, "-.0123456789")] == 0 &&
            !find_tensor(linker->view, parts[i].tensor.name))
            return parser_fail(linker->parser, tensor->line,
                               "no tensor is named '%.40s'; for a number write {value: %.40s}", name, name);
        if (name)
            TRY(link_input(linker, &parts[i].tensor));
    }
    struct spec_link base = {.name = tensor->from_tensor};
    if (base.name.data) {
        TRY(link_input(linker, &base));
        TRY(inherit(linker->parser, tensor, &linker->tensors[base.index]));
        TRY(take_copies(linker->parser, tensor, &linker->tensors[base.index]));
    }
    if (tensor->follows) {
        struct spec_link leader = {.name = step_follow(tensor->follows)->tensor};
        TRY(link_input(linker, &leader));
        TRY(take_copies(linker->parser, tensor, &linker->tensors[leader.index]));
        TRY(spec_add_follow(linker->parser, linker->view, tensor, leader.index));
        linker->tensors[leader.index].is_followed = true;
    }
    for (size_t i = tensor->inherited_steps; i < tensor->step_count; i++)
        ((struct step *)tensor->steps)[i].by_copy = tensor->copies > 0; /* settle_steps has copied them */
    linker->depth--;
    return FEEDFS_OK;
}

/* The step of the tensor's `draws_like` that has the same draws, or NULL. */
static const struct step *find_model(const struct spec_view *view, const struct spec_tensor *tensor,
                                     const struct step *step)
{
    const struct spec_tensor *model = tensor->draws_like.data ? find_tensor(view, tensor->draws_like) : NULL;
    for (size_t i = 0; model && step->draw_part && i < model->step_count; i++) {
        if (model->steps[i].type == step->type && model->steps[i].draw_part == step->draw_part)
            return &model->steps[i];
    }
    return NULL;
}

static feedfs_status settle_steps(struct parser *parser, const struct spec_view *view,
                                  struct spec_tensor *tensor)
{
    struct step *steps;
    parser->tensor = tensor->name;
    TRY(spec_own_copy(parser, &tensor->steps, tensor->step_count, sizeof *steps, (void *)&steps));
    for (size_t i = 0; i < tensor->step_count; i++)
        TRY(step_settle(parser, &steps[i], view->unroll.stride > 0, find_model(view, tensor, &steps[i])));
    return FEEDFS_OK;
}

static feedfs_status check_tensor(struct parser *parser, const struct spec_view *view,
                                  const struct spec_tensor *tensor)
{
    if (tensor->draws_like.data) {
        const struct spec_tensor *model = find_tensor(view, tensor->draws_like);
        if (!model || model->draws_like.data)
            return parser_fail(parser, tensor->line,
                               "'draws_like' must name a tensor of view '%s' that has draws of its own",
                               view->name);
    }
    parser->tensor = tensor->name;
    if (tensor->copies && view->pack.given)
        return parser_fail(parser, tensor->line,
                           "'copies' would be the first axis, along which 'pack' joins records; use 'echo'");
    if (!tensor->hidden)
        TRY(spec_check_pad(parser, view, &tensor->pad));
    parser->tensor = NULL;
    return FEEDFS_OK;
}

static bool depends_on_view(const struct spec_tensor *tensor)
{
    bool depends = spec_tensor_is_derived(tensor) || tensor->copies || tensor->follows;
    for (size_t i = 0; i < tensor->step_count; i++)
        depends |= tensor->steps[i].type->settle != NULL;
    return depends;
}

feedfs_status spec_link_tensors(struct parser *parser, struct spec_view *view)
{
    bool has_links = false, has_output = false;
    for (size_t i = 0; i < view->tensor_count; i++) {
        TRY(check_tensor(parser, view, &view->tensors[i]));
        has_links |= depends_on_view(&view->tensors[i]);
        has_output |= !view->tensors[i].hidden;
    }
    if (!has_output)
        return parser_fail(parser, view->line, "every tensor has 'output: false', so a batch would be empty");
    if (!has_links)
        return FEEDFS_OK;

    struct linker linker = {.parser = parser, .view = view};
    size_t count = view->tensor_count;
    TRY(spec_own_copy(parser, &view->tensors, count, sizeof *linker.tensors, (void *)&linker.tensors));
    TRY(parser_allocate(parser, count, sizeof *linker.heights, (void *)&linker.heights));
    for (size_t i = 0; i < count; i++)
        TRY(settle_steps(parser, view, &linker.tensors[i]));
    for (size_t i = 0; i < count; i++)
        TRY(link_tensor(&linker, i));
    parser->tensor = NULL;
    return FEEDFS_OK;
}
