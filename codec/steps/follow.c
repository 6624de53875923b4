#include "codec/steps/follow.h"

#include "codec/steps/pictures.h"

#define MOST_SWAPS 4096
#define MOST_SCALE 1024

static feedfs_status read_swaps(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    uint32_t *places;
    bool fits = node->kind == NODE_LIST && node->count <= MOST_SWAPS;
    for (size_t i = 0; fits && i < node->count; i++)
        fits = node_length(node_at(node, i)) == 2;
    if (!fits)
        return field_refuse(parser, field->name, node,
                            "a list of up to 4096 pairs, such as [[1, 2], [3, 4]]");
    TRY(parser_allocate(parser, 2 * node->count, sizeof *places, (void *)&places));
    for (size_t i = 0; i < 2 * node->count; i++) {
        uint64_t place;
        TRY(value_read_count(parser, field->name, node_at(node_at(node, i / 2), i % 2), 0, INT32_MAX,
                             &place));
        places[i] = (uint32_t)place;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (places[earlier] == place)
                return parser_fail(parser, node->line,
                                   "'swap' names point %" PRIu64 " twice; list each pair once", place);
        }
    }
    *(struct swaps *)field_place(field, owner) = (struct swaps){places, 2 * node->count};
    return FEEDFS_OK;
}

static void print_swaps(const struct field *field, const void *owner, struct text *out)
{
    const struct swaps *swaps = field_place(field, owner);
    for (size_t i = 0; i < swaps->count; i += 2)
        text_printf(out, "%s[%" PRIu32 ", %" PRIu32 "]", i ? ", " : "[", swaps->places[i],
                    swaps->places[i + 1]);
    text_add(out, swaps->count ? "]" : "");
}

#define AT(member) FIELD_AT(struct follow, member)

static const char *const kinds[] = {"picture", "labels", "boxes", "points", NULL},
                         *const formats[] = {"xyxy", "yxyx", "xywh", "xy", "yx", NULL},
                         *const units[] = {"fraction", "pixels", NULL};

const struct field follow_keys[] = {
    {"tensor", &value_name, AT(tensor), .required = true, .is_name = true},
    {"as", &value_choice, AT(as), .words = kinds, .required = true},
    {"format", &value_choice, AT(format), .words = formats},
    {"units", &value_choice, AT(units), .words = units},
    {"swap", &(const struct field_type){read_swaps, print_swaps}, AT(swaps)},
    {"fill", &value_numbers, AT(fill)},
    {"scale", &value_real, AT(scale), .omit_zero = true},
    {0},
};

static const char *check(const void *args)
{
    const struct follow *follow = args;
    if (follow->swaps.count && follow->as != FOLLOW_POINTS)
        return "'swap' is for points";
    if (follow->as <= FOLLOW_LABELS) {
        if (follow->scale && (follow->scale > MOST_SCALE || follow->scale < 1.0 / MOST_SCALE))
            return "'scale' must be from 1/1024 to 1024";
        return follow->format != FORMAT_NOT_GIVEN || follow->units != UNITS_NOT_GIVEN
                   ? "'format' and 'units' are for boxes and points"
                   : NULL;
    }
    if (follow->fill.count || follow->scale)
        return "'fill' and 'scale' are for a picture or labels; `pad` has the value after a list's end";
    if (follow->as == FOLLOW_BOXES && follow->format > FORMAT_XYWH)
        return "boxes need a 'format': xyxy, yxyx (as in TFDS) or xywh (as in COCO)";
    return follow->as == FOLLOW_POINTS && follow->format != FORMAT_XY && follow->format != FORMAT_YX
               ? "points need a 'format': xy or yx"
               : NULL;
}

/* Pictures and places share their keys, so `as` chooses the table once those are read. */
static feedfs_status read_arguments(struct parser *parser, const struct node *node, void *args)
{
    struct follow *follow = args;
    TRY(fields_read(parser, follow_keys, "it", node, args, NULL));
    if (follow->as >= FOLLOW_BOXES && follow->units == UNITS_NOT_GIVEN)
        follow->units = UNITS_FRACTION;
    return FEEDFS_OK;
}

feedfs_status follow_read(struct parser *parser, const struct node *node, struct step *step)
{
    static const struct follow defaults = {.format = FORMAT_NOT_GIVEN, .units = UNITS_NOT_GIVEN};
    static const struct step_type reading = {FOLLOW_TABLE, .defaults = &defaults,
                                             .example = "{tensor: image, as: labels}", .read = read_arguments,
                                             .check = check};
    if (node->kind != NODE_MAP || node_find(node, "chance"))
        return field_refuse(parser, "follows", node,
                            "a map such as {tensor: image, as: labels}, without a chance");
    *step = (struct step){.type = &reading, .line = node->line};
    TRY(step_read_arguments(parser, node, step));
    step->type = ((const struct follow *)step->args)->as <= FOLLOW_LABELS ? &follow_pictures : &follow_places;
    return FEEDFS_OK;
}

const struct follow *step_follow(const struct step *step)
{
    return step && step->type->keys == follow_keys ? step->args : NULL;
}

const struct step *steps_find_follow(const struct step *steps, size_t count)
{
    while (count-- > 0) {
        if (step_follow(&steps[count]))
            return &steps[count];
    }
    return NULL;
}

void follow_print(const struct follow *follow, struct text *out)
{
    fields_print_inline(follow_keys, follow, out);
}

void follow_describe(const struct follow *follow, struct text *json)
{
    text_add(json, "\"follows\":{\"tensor\":");
    text_json_string(json, follow->tensor);
    text_printf(json, ",\"as\":\"%s\"", kinds[follow->as]);
    if (follow->as >= FOLLOW_BOXES)
        text_printf(json, ",\"format\":\"%s\",\"units\":\"%s\"", formats[follow->format],
                    units[follow->units]);
    if (follow->fill.count == 1 && isfinite(follow->fill.items->real)) {
        text_add(json, ",\"fill\":");
        text_real(json, follow->fill.items->real, false);
    }
    text_add(json, "}");
}

struct step step_marking_visible(const struct step *follow)
{
    struct step step = *follow;
    step.type = &follow_visibility;
    return step;
}

unsigned follow_flags(const void *args)
{
    return ((const struct follow *)args)->is_random ? OP_RANDOM : 0;
}

void follow_digest(const void *args, struct digest *digest)
{
    const struct follow *follow = args;
    DIGEST_ADD_NUMBERS(digest, follow->moves.low, follow->moves.high, follow->shared_steps);
}

void follow_compile(struct program *program, struct op *op)
{
    struct follow *follow = op->args;
    follow->leader = program->leader;
    follow->size_place = program->size_features.count - 1;
}

static feedfs_status add_motions(const struct op *op, struct route *route, struct run *run)
{
    struct draw draw = {0};
    if (op->type->draw)
        TRY(op_blame(op, picture_draw(op, route_end(route), &draw, run, run->err), run->err));
    struct motions motions = op->type->motions(op, &draw, route_end(route));
    for (size_t i = 0; i < motions.count; i++) {
        route_add(route, &motions.of[i]);
        if (motions.of[i].kind == MOTION_RESIZE && i + 1 == motions.count)
            TRY(op_blame(op, extent_check(route_end(route), run->err), run->err));
    }
    return FEEDFS_OK;
}

/* A leader that is not in the batch is never run, and its later sizes rest on this check. */
static feedfs_status check_held_size(const struct op *op, const struct route *route, struct run *run)
{
    if (!op_holds_picture_size(op))
        return FEEDFS_OK;
    struct picture picture = {.height = route_end(route).height, .width = route_end(route).width};
    return op_blame(op, op->run(op, &(struct value){.items = &picture, .count = 1}, run), run->err);
}

feedfs_status follow_route(const struct follow *follow, const struct value *value, struct route *route,
                           struct run *run)
{
    const struct leader *leader = follow->leader;
    struct ragged size = value->sizes[follow->size_place];
    if (size.count != 2 || !size.lengths[0] || !size.lengths[1])
        return error_set(run->err, FEEDFS_ERR_DATA, "\"%s\" has no picture to follow", leader->name);
    route_start(route, (struct extent){size.lengths[0], size.lengths[1]});
    TRY(extent_check(route_end(route), run->err));
    for (const struct op *op = leader->ops; op < leader->end; op++) {
        feedfs_status status = op->type->motions && op_happens(op, run) ? add_motions(op, route, run)
                                                                        : check_held_size(op, route, run);
        if (status != FEEDFS_OK) {
            error_prefix(run->err, "tensor \"%s\"", leader->name);
            return status;
        }
        if (op < leader->own)
            route_start(route, route_end(route));
    }
    return FEEDFS_OK;
}
