#include "codec/plan/alignment.h"

#include <inttypes.h>
#include <math.h>

#include "codec/image/pictures.h"

#define SIZE_FORMAT "[%" PRId64 ", %" PRId64 "]"

static bool is_random_crop(const struct spec_step *step)
{
    return step->kind == STEP_RANDOM_CROP || step->kind == STEP_RANDOM_RESIZED_CROP;
}

/* The first random step from *index on, or NULL. Moves *index past it. */
static const struct spec_step *next_random(const struct spec_tensor *tensor, size_t *index)
{
    while (*index < tensor->step_count) {
        const struct spec_step *step = &tensor->steps[(*index)++];
        if (is_random_crop(step) || step->kind == STEP_RANDOM_FLIP)
            return step;
    }
    return NULL;
}

bool tensor_has_random_steps(const struct spec_tensor *tensor)
{
    return next_random(tensor, &(size_t){0});
}

static void list_random(const struct spec_tensor *tensor, struct text *out)
{
    size_t index = 0, count = 0;
    for (const struct spec_step *step; (step = next_random(tensor, &index));)
        text_printf(out, "%s%s", count++ ? ", " : "", step_name(step->kind));
    text_add(out, count ? "" : "none");
}

/* The `size` of a random_resized_crop may differ, since it only scales the part that was drawn. */
static const char *differing_argument(const struct spec_step *a, const struct spec_step *b)
{
    if (a->kind == STEP_RANDOM_CROP && (a->size[0] != b->size[0] || a->size[1] != b->size[1]))
        return "size";
    if (a->padding != b->padding)
        return "padding";
    if (a->area[0] != b->area[0] || a->area[1] != b->area[1])
        return "scale";
    return a->ratio[0] != b->ratio[0] || a->ratio[1] != b->ratio[1] ? "ratio" : NULL;
}

void alignment_compare_steps(const struct spec_tensor *tensor, const struct spec_tensor *model,
                             struct text *fault)
{
    for (size_t i = 0, j = 0;;) {
        const struct spec_step *own = next_random(tensor, &i), *other = next_random(model, &j);
        if (!own && !other)
            return;
        if (!own || !other || own->kind != other->kind)
            break;
        const char *argument = differing_argument(own, other);
        if (argument) {
            text_printf(fault, "its %s has another `%s` than that of \"%s\"", step_name(own->kind), argument,
                        model->name);
            return;
        }
    }
    text_add(fault, "its random steps (");
    list_random(tensor, fault);
    text_printf(fault, ") are not those of \"%s\" (", model->name);
    list_random(model, fault);
    text_add(fault, ")");
}

/* What the steps between one random crop and the next make of a picture. */
struct stretch {
    const struct spec_step *crop;   /* that follows; NULL for the last stretch */
    struct extent size;             /* at its end */
    double height_kept, width_kept; /* the shares that center_crop leaves */
};

struct trace {
    struct extent stored;
    struct stretch stretches[MAX_STEPS + 1];
    size_t count; /* 0 if the record has no picture */
};

static feedfs_status take_trace(struct trace *trace, const struct plan_tensor *tensor,
                                const struct feature *found, struct run *run)
{
    struct value value;
    struct stretch *stretch = NULL;
    trace->count = 0;
    TRY(origin_read(&tensor->origin, found, 0, &value, run));
    for (const struct op *op = tensor->ops; op < tensor->ops + tensor->op_count; op++) {
        if (op->flags & OP_SAME_SHAPE)
            continue;
        TRY(op->run(op, &value, run));
        if (op->out.form != FORM_PICTURES || value.count == 0)
            continue;
        struct extent size = picture_extent(value.items);
        bool is_geometry = stretch && op->step && op->in.form == FORM_PICTURES;
        if (!stretch)
            trace->stored = size;
        if (is_geometry && op->step->kind == STEP_CENTER_CROP) {
            stretch->height_kept *= (double)size.height / (double)stretch->size.height;
            stretch->width_kept *= (double)size.width / (double)stretch->size.width;
        }
        if (is_geometry && is_random_crop(op->step))
            stretch->crop = op->step;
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
    for (size_t i = 0; i < own->count && i < other->count; i++) {
        const struct stretch *a = &own->stretches[i], *b = &other->stretches[i];
        if (a->crop && !extent_equal(a->size, b->size)) {
            text_printf(fault,
                        "its %s gets a picture of " SIZE_FORMAT ", and that of \"%s\" one of " SIZE_FORMAT,
                        step_name(a->crop->kind), a->size.height, a->size.width, model, b->size.height,
                        b->size.width);
            return;
        }
        if (ratios_differ(a->height_kept, b->height_kept, (int64_t)min_u64(a->size.height, b->size.height)) ||
            ratios_differ(a->width_kept, b->width_kept, (int64_t)min_u64(a->size.width, b->size.width))) {
            text_printf(
                fault,
                "center_crop leaves %.0f%% of its height and %.0f%% of its width, but %.0f%% and %.0f%% of "
                "those of \"%s\"",
                100 * a->height_kept, 100 * a->width_kept, 100 * b->height_kept, 100 * b->width_kept, model);
            return;
        }
        /* Flips suit any sizes, but pictures of two shapes that nothing makes alike do not cover each other.
         */
        if (!a->crop && shapes_differ(a->size, b->size) && shapes_differ(own->stored, other->stored))
            text_printf(fault, "its picture is " SIZE_FORMAT ", and that of \"%s\" is " SIZE_FORMAT,
                        own->stored.height, own->stored.width, model, other->stored.height,
                        other->stored.width);
    }
}

feedfs_status alignment_compare_sizes(const struct plan_tensor *tensor, const struct plan_tensor *model,
                                      const struct feature *found, struct run *run, struct text *fault)
{
    struct trace own, other;
    run->shapes_only = true;
    feedfs_status status = take_trace(&own, tensor, found, run);
    if (status == FEEDFS_OK)
        status = take_trace(&other, model, found, run);
    run->shapes_only = false;
    if (status == FEEDFS_OK)
        compare_traces(&own, &other, model->name, fault);
    return status == FEEDFS_ERR_NOMEM ? status : FEEDFS_OK;
}
