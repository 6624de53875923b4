/* `blend`: Mixup and CutMix between the rows of a batch. */
#include "codec/spec/parts.h"
#include "codec/steps/follow.h"

#define AT(member) FIELD_AT(struct spec_blend, member)
#define MOST_ALPHA 1000
#define MOST_LABELS 256

static feedfs_status read_labels(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    struct spec_blend *blend = owner;
    struct slice *names;
    blend->label_count = node_length(node);
    if (blend->label_count > MOST_LABELS)
        return field_refuse(parser, field->name, node, "a tensor's name, or a list of at most 256");
    TRY(parser_allocate(parser, blend->label_count, sizeof *names, (void *)&names));
    blend->labels = names;
    for (size_t i = 0; i < blend->label_count; i++)
        TRY(value_name.read(parser, &(struct field){.name = field->name}, node_at(node, i), &names[i]));
    return FEEDFS_OK;
}

static void print_labels(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_blend *blend = owner;
    for (size_t i = 0; i < blend->label_count; i++) {
        text_add(out, i ? ", " : "[");
        scalar_print_text(out, blend->labels[i]);
    }
    text_add(out, blend->label_count ? "]" : "");
}

static feedfs_status read_alpha(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    return value_read_real(parser, field, node, owner, 0, MOST_ALPHA,
                           "the alpha of a Beta distribution, up to 1000, such as 0.8; or 0 for none");
}

static void print_alpha(const struct field *field, const void *owner, struct text *out)
{
    value_real.print(field, owner, out);
}

static const struct field_type labels_type = {read_labels, print_labels},
                               alpha_type = {read_alpha, print_alpha};

static const struct field blend_fields[] = {
    {"tensor", &value_name, AT(tensor), .required = true, .is_name = true},
    {"labels", &labels_type, AT(label_count)},
    {"mixup", &alpha_type, AT(mixup)},
    {"cutmix", &alpha_type, AT(cutmix)},
    {"chance", &value_share, AT(chance)},
    {"switch", &value_share, AT(cutmix_share)},
    {"smoothing", &value_share, AT(smoothing)},
    {0},
};

static feedfs_status read_blend(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    struct spec_blend *blend = field_place(field, owner);
    *blend = (struct spec_blend){.is_off = value_is_off(node), .line = node->line};
    if (blend->is_off)
        return FEEDFS_OK;
    blend->chance = 1;
    blend->cutmix_share = 0.5;
    TRY(fields_read(parser, blend_fields, "'blend'", node, blend, NULL));
    if (blend->mixup == 0 && blend->cutmix == 0)
        return parser_fail(parser, node->line,
                           "'blend' needs 'mixup' or 'cutmix' above 0, such as {mixup: 0.8, cutmix: 1}; "
                           "beside them, 'chance: 0' leaves only the smoothing");
    if (blend->smoothing > 0 && blend->label_count == 0)
        return parser_fail(parser, node->line, "'smoothing' works on 'labels', and 'blend' names none");
    for (size_t i = 1; i < spec_blend_parts(blend); i++) {
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (slice_equal(spec_blend_name(blend, i), spec_blend_name(blend, earlier)))
                return parser_fail(parser, node->line, "'blend' names '%.200s' twice",
                                   spec_blend_name(blend, i).data);
        }
    }
    return FEEDFS_OK;
}

static void print_blend(const struct field *field, const void *owner, struct text *out)
{
    const struct spec_blend *blend = field_place(field, owner);
    if (blend->tensor.data)
        fields_print_inline(blend_fields, blend, out);
    else if (blend->is_off)
        text_add(out, "false");
}

const struct field_type spec_blend_type = {read_blend, print_blend};

static bool blend_names(const struct spec_blend *blend, const struct spec_tensor *tensor)
{
    for (size_t i = 0; i < spec_blend_parts(blend); i++) {
        if (slice_equal(spec_blend_name(blend, i), slice_of(tensor->name)))
            return true;
    }
    return false;
}

/* A leader that is not in the batch shows there as the tensors that are made from it. */
static const struct spec_tensor *find_shown(const struct spec_blend *blend, const struct spec_view *view,
                                            const struct spec_tensor *leader)
{
    for (size_t i = 0; leader->hidden && i < spec_blend_parts(blend); i++) {
        const struct spec_tensor *part = spec_find_tensor(view, (const char *)spec_blend_name(blend, i).data);
        for (const struct spec_tensor *base = part; base && !spec_tensor_follow(part);
             base = spec_tensor_base(view, base)) {
            if (base == leader)
                return part;
        }
    }
    return leader;
}

/* Two pictures stay in line if both get the same weighted sum. Nothing else that follows does. */
static feedfs_status check_followers(struct parser *parser, const struct spec_blend *blend,
                                     const struct spec_view *view)
{
    for (const struct spec_tensor *tensor = view->tensors; tensor < view->tensors + view->tensor_count;
         tensor++) {
        const struct follow *follow = spec_tensor_follow(tensor);
        bool are_pictures = follow && follow->as == FOLLOW_PICTURE;
        if (!follow || (are_pictures && tensor->hidden)) /* what is made from it is judged in its place */
            continue;
        const struct spec_tensor *leader = find_shown(blend, view, &view->tensors[follow->leader_index]);
        int blended = blend_names(blend, tensor) + blend_names(blend, leader);
        if (blended == 0 || (blended == 2 && are_pictures && blend->cutmix == 0))
            continue;
        return parser_fail(
            parser, blend->line, "'%s' follows '%s', and 'blend' would take them out of line; %s",
            tensor->name, leader->name,
            are_pictures ? "name one as its 'tensor' and the other in its 'labels', without 'cutmix'"
                         : "masks, boxes and points cannot be mixed, so remove one of the keys");
    }
    return FEEDFS_OK;
}

/* A tensor that repeats another's crops and flips is meant to stay in line with it too. */
static feedfs_status check_shared_draws(struct parser *parser, const struct spec_blend *blend,
                                        const struct spec_view *view)
{
    for (const struct spec_tensor *tensor = view->tensors; tensor < view->tensors + view->tensor_count;
         tensor++) {
        bool moves = false;
        for (size_t i = tensor->inherited_steps; tensor->draws_like.data && i < tensor->step_count; i++)
            moves |= step_draw_kind(&tensor->steps[i]) == DRAW_MOVES;
        if (moves && !tensor->hidden && slice_equal(tensor->draws_like, blend->tensor) &&
            !(blend_names(blend, tensor) && blend->cutmix == 0))
            return parser_fail(parser, blend->line,
                               "'%s' draws like '%s', and 'blend' would take them out of line; name it in "
                               "'labels', without 'cutmix', or remove one of the keys",
                               tensor->name, blend->tensor.data);
    }
    return FEEDFS_OK;
}

/* `view` makes rows for the batches that are blended: it is their view, or a source of that. */
static feedfs_status mark_tensors(struct parser *parser, const struct spec_blend *blend,
                                  struct spec_view *view)
{
    struct spec_tensor *own = NULL;
    if (view->pack.given)
        return parser_fail(parser, blend->line,
                           "a row of 'pack' holds several records, so 'blend' has no one label to give it; "
                           "remove one of them");
    for (size_t i = 0; i < spec_blend_parts(blend); i++) {
        struct spec_link link = {.name = spec_blend_name(blend, i)};
        TRY(spec_follow_link(parser, view, &link, blend->line));
        if (view->tensors[link.index].hidden)
            return parser_fail(parser, blend->line,
                               "'blend' mixes rows of the batch, and '%s' has 'output: false'",
                               view->tensors[link.index].name);
        if (view->tensors[link.index].is_blended)
            continue;
        if (!own)
            TRY(spec_own_copy(parser, &view->tensors, view->tensor_count, sizeof *own, (void *)&own));
        own[link.index].is_blended = true;
    }
    TRY(check_shared_draws(parser, blend, view));
    return check_followers(parser, blend, view);
}

/* `top` is the mixture that makes the batches, and `view` is that or a mixture within it. */
static feedfs_status link_sources(struct parser *parser, const struct spec_view *top,
                                  const struct spec_view *view, struct spec_view *views)
{
    for (size_t i = 0; i < view->mix.count; i++) {
        struct spec_view *source = &views[view->mix.sources[i] - views];
        if (source->blend.tensor.data && !view->blend.tensor.data && !view->blend.is_off)
            return parser_fail(parser, view->mix.line,
                               "its source '%s' has 'blend', but a mixture makes batches of its own; move "
                               "'blend' here, or write 'blend: false' here",
                               source->name);
        if (!top->blend.tensor.data)
            continue;
        parser->view = source->name;
        TRY(source->mix.count ? link_sources(parser, top, source, views)
                              : mark_tensors(parser, &top->blend, source));
    }
    return FEEDFS_OK;
}

feedfs_status spec_link_blends(struct parser *parser, struct spec_view *views, size_t count)
{
    for (struct spec_view *view = views; view < views + count; view++) {
        parser->view = parser->view ? view->name : NULL;
        if (view->mix.count)
            TRY(link_sources(parser, view, view, views));
        else if (view->blend.tensor.data)
            TRY(mark_tensors(parser, &view->blend, view));
    }
    return FEEDFS_OK;
}
