/* What a batch's header says of each tensor. */
#include <math.h>

#include "codec/plan/compile.h"
#include "codec/steps/follow.h"
#include "codec/steps/rescale.h"

/* stored = (x * scale - mean) / std */
enum term { TERM_SCALE, TERM_MEAN, TERM_STD, TERM_COUNT };

static double operand_at(const struct spec_numbers *numbers, size_t channel)
{
    return (float)numbers->items[channel % numbers->count].real;
}

/* Folds the rescales into one. A product and then a quotient keep their own numbers, which the GPU needs. */
static double composed_term(const struct picture_finish *ending, size_t channel, enum term term)
{
    double terms[TERM_COUNT] = {1, 0, 1};
    for (size_t i = 0; i < ending->rescale_count; i++) {
        const struct rescale_terms *step = step_rescale_terms(&ending->rescales[i]);
        double operand = operand_at(&step->operands, channel);
        if (step->divisors.count == 0) {
            terms[TERM_SCALE] *= operand;
            terms[TERM_MEAN] *= operand;
        } else {
            terms[TERM_MEAN] += operand * terms[TERM_STD];
            terms[TERM_STD] *= operand_at(&step->divisors, channel);
        }
    }
    return isfinite((float)terms[term]) ? terms[term] : 0;
}

static void print_terms(struct text *json, const struct picture_finish *ending)
{
    static const char *const names[TERM_COUNT] = {"scale", "mean", "std"};
    bool scales = false, normalizes = false;
    size_t channels = 1;
    for (size_t i = 0; i < ending->rescale_count; i++) {
        const struct rescale_terms *step = step_rescale_terms(&ending->rescales[i]);
        scales |= step->divisors.count == 0;
        normalizes |= step->divisors.count > 0;
        channels = max_u64(channels, max_u64(step->operands.count, step->divisors.count));
    }
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (!(term == TERM_SCALE ? scales : normalizes))
            continue;
        text_printf(json, ",\"%s\":[", names[term]);
        for (size_t channel = 0; channel < channels; channel++) {
            text_add(json, channel ? "," : "");
            text_real(json, (float)composed_term(ending, channel, term), true);
        }
        text_add(json, "]");
    }
}

static void print_picture(struct text *json, const struct plan_tensor *tensor,
                          const struct picture_traits *picture)
{
    const struct picture_finish *ending = picture->ending;
    const char *plain = picture->channel_axis ? "hwc" : "hw",
               *layout = ending->channels_first ? "chw" : plain;
    const int64_t *dims = tensor->type.dims;
    text_printf(json, ",\"layout\":\"%s\"", tensor->deferred ? plain : layout);
    if (tensor->deferred)
        text_printf(json, ",\"deferred\":{\"dtype\":\"%s\",\"layout\":\"%s\"", dtype_name(ending->dtype),
                    layout);
    if (tensor->parcel_row)
        text_printf(json, ",\"decoded_shape\":[%" PRId64 ",%" PRId64 ",%" PRId64 "]", dims[0], dims[1],
                    dims[2]);
    print_terms(json, ending);
    text_add(json, tensor->deferred ? "}" : "");
}

const char *tensor_metadata(const struct plan_tensor *tensor, const struct picture_traits *picture,
                            struct slice why_no_parcels, struct arena *memory)
{
    bool pads_left = tensor->spec->pad.on_left;
    struct text json = {0};
    text_printf(&json, "{\"kind\":\"%s\"", picture ? "picture" : tensor->is_string ? "string" : "numbers");
    if (picture)
        print_picture(&json, tensor, picture);
    text_add(&json, pads_left ? ",\"pad_side\":\"left\"" : "");
    if (tensor->spec->copies)
        text_printf(&json, ",\"copies\":%" PRIu64, tensor->spec->copies);
    const struct follow *follow = tensor_follow(tensor);
    if (follow && !tensor->owner) {
        text_add(&json, ",");
        follow_describe(follow, &json);
    }
    if (why_no_parcels.size) {
        text_add(&json, ",\"why_host_decodes\":");
        text_json_string(&json, why_no_parcels);
    }
    text_add(&json, "}");
    return text_keep(&json, memory);
}
