#include "codec/plan/alignment.h"

#include <inttypes.h>
#include <math.h>

#include "codec/plan/moves.h"
#include "codec/steps/follow.h"

#define SIZE_FORMAT "[%" PRId64 ", %" PRId64 "]"

/* The first random step from *index on that selects, or else that moves things; or NULL. Moves *index past
 * it. */
static const struct step *next_random(const struct spec_tensor *tensor, bool selects, size_t *index)
{
    for (*index = max_u64(*index, tensor->inherited_steps); *index < tensor->step_count;) {
        const struct step *step = &tensor->steps[(*index)++];
        if (step_draw_kind(step) == (selects ? DRAW_SELECTS : DRAW_MOVES))
            return step;
    }
    return NULL;
}

static bool draws(const struct spec_tensor *tensor, bool selects)
{
    return next_random(tensor, selects, &(size_t){0});
}

bool tensor_has_random_steps(const struct spec_tensor *tensor)
{
    for (size_t i = tensor->inherited_steps; i < tensor->step_count; i++) {
        if (step_draw_kind(&tensor->steps[i]) != DRAW_NONE)
            return true;
    }
    return false;
}

static bool has_pictures(const struct spec_tensor *tensor)
{
    for (const struct step *step = tensor->steps; step < tensor->steps + tensor->step_count; step++) {
        if (step->type->takes == TAKES_PICTURES || step->type->apply_before_crop || step->type->reach_on_axes)
            return true;
    }
    return false;
}

static void list_random(const struct spec_tensor *tensor, struct text *out)
{
    size_t count = 0;
    for (size_t i = tensor->inherited_steps; tensor->steps && i < tensor->step_count; i++) {
        if (step_draw_kind(&tensor->steps[i]) < DRAW_VALUES)
            text_printf(out, "%s%s", count++ ? ", " : "", tensor->steps[i].type->name);
    }
    text_add(out, count ? "" : "none");
}

/* False if they are other steps. Appends to `fault` if only their arguments differ. */
static bool compare_kind(const struct spec_tensor *tensor, const struct spec_tensor *model, bool selects,
                         struct text *fault)
{
    for (size_t i = 0, j = 0; fault->size == 0;) {
        const struct step *own = next_random(tensor, selects, &i), *other = next_random(model, selects, &j);
        if (!own || !other || strcmp(own->type->name, other->type->name) != 0)
            return !own && !other;
        const char *argument = step_differing_draw_key(own, other, &fault->failed);
        if (argument)
            text_printf(fault, "its %s has another `%s` than that of \"%s\"", own->type->name, argument,
                        model->name);
    }
    return true;
}

void alignment_compare_steps(const struct spec_tensor *tensor, const struct spec_tensor *model,
                             struct text *fault)
{
    if (tensor->copies != model->copies) {
        text_printf(fault, "it has other `copies` than \"%s\"", model->name);
        return;
    }
    bool only_selects =
        draws(tensor, true) && (tensor->follows || !has_pictures(tensor) || !has_pictures(model));
    if (compare_kind(tensor, model, true, fault) &&
        (only_selects || compare_kind(tensor, model, false, fault)))
        return;
    text_add(fault, "its random steps (");
    list_random(tensor, fault);
    text_printf(fault, ") are not those of \"%s\" (", model->name);
    list_random(model, fault);
    text_add(fault, ")");
}

static const struct step *find_random_take(const struct spec_tensor *tensor)
{
    for (const struct step *step = tensor->steps; step < tensor->steps + tensor->step_count; step++) {
        if (step_draw_kind(step) == DRAW_SELECTS)
            return step;
    }
    return NULL;
}

void alignment_compare_takes(const struct spec_view *view, const struct spec_tensor *follower,
                             struct text *fault)
{
    const struct spec_tensor *leader = &view->tensors[spec_tensor_follow(follower)->leader_index],
                             *drawer = leader;
    const struct step *own = find_random_take(follower), *led = find_random_take(leader);
    if (!own || !led || own->draw_part == led->draw_part)
        return;
    while (drawer->inherited_steps > (size_t)(led - leader->steps))
        drawer = spec_find_tensor(view, (const char *)drawer->from_tensor.data);
    text_printf(fault,
                "its take picks other items than that of \"%s\", since `follows` repeats only crops, flips, "
                "turns and resizes; put `draws_like: %s` beside that step",
                leader->name, drawer->draws_like.data ? (const char *)drawer->draws_like.data : drawer->name);
}

/* What the steps between one random crop and the next make of a picture. */
struct stretch {
    const struct step *crop;        /* that follows; NULL for the last stretch */
    struct extent size;             /* at its end */
    const char *fixed_crop;         /* the name of one within it, or NULL */
    double height_kept, width_kept; /* the shares that such crops leave */
};

struct trace {
    struct extent stored;
    struct stretch stretches[MAX_STEPS + 1];
    size_t count;         /* 0 if the record has no picture */
    uint64_t items_drawn; /* from how many its random `take` picks, or 0 */
    struct moves moves;
    bool is_empty;
};

static feedfs_status take_trace(struct trace *trace, const struct plan_tensor *tensor,
                                const struct feature *found, struct run *run)
{
    struct value value;
    struct stretch *stretch = NULL;
    TRY(origin_read(&tensor->origin, found, 0, &value, run));
    for (const struct op *op = tensor->ops; op < tensor->ops + tensor->op_count; op++) {
        TRY(moves_add(&trace->moves, op, &value, run->err));
        if (op->flags & OP_SAME_SHAPE)
            continue;
        if (op->flags & OP_SELECTS && op->flags & OP_RANDOM)
            trace->items_drawn = value_length(&op->in, &value);
        TRY(op->run(op, &value, run));
        trace->is_empty |= value.count == 0;
        if (op->out.form != FORM_PICTURES || value.count == 0)
            continue;
        struct extent size = picture_extent(value.items);
        bool crops = stretch && op->flags & OP_CROPS;
        if (!stretch)
            trace->stored = size;
        if (crops && op->flags & OP_RANDOM) {
            stretch->crop = op->step;
        } else if (crops) {
            stretch->fixed_crop = op->type->name;
            stretch->height_kept *= (double)size.height / (double)stretch->size.height;
            stretch->width_kept *= (double)size.width / (double)stretch->size.width;
        }
        if (!stretch || stretch->crop) {
            stretch = &trace->stretches[trace->count++];
            *stretch = (struct stretch){.height_kept = 1, .width_kept = 1};
        }
        stretch->size = size;
    }
    return FEEDFS_OK;
}

/* Whether two ratios differ by more than rounding a side of that many pixels explains. */
static bool ratios_differ(double a, double b, int64_t pixels)
{
    return fabs(a - b) / fmax(a, b) * (double)pixels > 0.5;
}

static bool shapes_differ(struct extent a, struct extent b)
{
    return ratios_differ((double)a.height / (double)a.width, (double)b.height / (double)b.width,
                         (int64_t)min_u64(min_u64(a.height, a.width), min_u64(b.height, b.width)) / 2);
}

static void compare_traces(const struct trace *own, const struct trace *other, const char *model,
                           struct text *fault)
{
    if (own->items_drawn != other->items_drawn) {
        text_printf(fault, "its take picks from %" PRIu64 " items, and that of \"%s\" from %" PRIu64,
                    own->items_drawn, model, other->items_drawn);
        return;
    }
    if (own->moves.has_axes || other->moves.has_axes) {
        /* A tensor that moves nothing shares only the draws of its `take`. */
        bool only_takes = own->items_drawn && (!own->moves.count || !other->moves.count);
        if (!own->is_empty && !other->is_empty && !only_takes)
            moves_compare(&own->moves, &other->moves, model, fault);
        return;
    }
    for (size_t i = 0; i < own->count && i < other->count; i++) {
        const struct stretch *a = &own->stretches[i], *b = &other->stretches[i];
        if (a->crop && !extent_equal(a->size, b->size)) {
            text_printf(
                fault, "its %s gets a picture of " SIZE_FORMAT ", and that of \"%s\" one of " SIZE_FORMAT,
                a->crop->type->name, a->size.height, a->size.width, model, b->size.height, b->size.width);
            return;
        }
        if (ratios_differ(a->height_kept, b->height_kept, (int64_t)min_u64(a->size.height, b->size.height)) ||
            ratios_differ(a->width_kept, b->width_kept, (int64_t)min_u64(a->size.width, b->size.width))) {
            text_printf(fault,
                        "%s leaves %.0f%% of its height and %.0f%% of its width, but %.0f%% and %.0f%% of "
                        "those of \"%s\"",
                        a->fixed_crop ?: b->fixed_crop, 100 * a->height_kept, 100 * a->width_kept,
                        100 * b->height_kept, 100 * b->width_kept, model);
            return;
        }
        /* Pictures stored with two aspects, which no step makes alike, cannot show the same thing. */
        if (!a->crop && shapes_differ(a->size, b->size) && shapes_differ(own->stored, other->stored))
            text_printf(fault, "its picture is " SIZE_FORMAT ", and that of \"%s\" is " SIZE_FORMAT,
                        own->stored.height, own->stored.width, model, other->stored.height,
                        other->stored.width);
    }
}

feedfs_status alignment_compare_sizes(const struct plan_tensor *tensor, const struct plan_tensor *model,
                                      const struct feature *found, struct run *run, struct text *fault)
{
    struct trace own = {0}, other = {0};
    run->shapes_only = true;
    feedfs_status status = take_trace(&own, tensor, found, run);
    if (status == FEEDFS_OK)
        status = take_trace(&other, model, found, run);
    run->shapes_only = false;
    bool follows_the_rest = tensor->spec->follows && own.items_drawn && own.items_drawn == other.items_drawn;
    if (status == FEEDFS_OK && !follows_the_rest)
        compare_traces(&own, &other, model->name, fault);
    return status == FEEDFS_ERR_NOMEM ? status : FEEDFS_OK;
}
