/* What a batch's header says of each tensor. */
#include <math.h>

#include "codec/plan/compile.h"

/* stored = (x * scale - mean) / std */
enum term { TERM_SCALE, TERM_MEAN, TERM_STD, TERM_COUNT };

static double operand_at(const struct spec_numbers *numbers, size_t channel)
{
    return (float)numbers->items[channel % numbers->count].real;
}

/* A scale and then a normalize come out as they were written, which the GPU relies on. */
static double composed_term(const struct picture_finish *tail, size_t channel, enum term term)
{
    double terms[TERM_COUNT] = {1, 0, 1};
    for (size_t i = 0; i < tail->rescale_count; i++) {
        const struct spec_step *step = &tail->rescales[i];
        double operand = operand_at(&step->numbers, channel);
        if (step->kind == STEP_SCALE) {
            terms[TERM_SCALE] *= operand;
            terms[TERM_MEAN] *= operand;
        } else {
            terms[TERM_MEAN] += operand * terms[TERM_STD];
            terms[TERM_STD] *= operand_at(&step->std, channel);
        }
    }
    return isfinite((float)terms[term]) ? terms[term] : 0;
}

static void print_terms(struct text *json, const struct picture_finish *tail)
{
    static const char *const names[TERM_COUNT] = {"scale", "mean", "std"};
    bool scales = false, normalizes = false;
    size_t channels = 1;
    for (size_t i = 0; i < tail->rescale_count; i++) {
        const struct spec_step *step = &tail->rescales[i];
        *(step->kind == STEP_SCALE ? &scales : &normalizes) = true;
        channels = max_u64(channels, max_u64(step->numbers.count, step->std.count));
    }
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (!(term == TERM_SCALE ? scales : normalizes))
            continue;
        text_printf(json, ",\"%s\":[", names[term]);
        for (size_t channel = 0; channel < channels; channel++) {
            text_add(json, channel ? "," : "");
            text_real(json, (float)composed_term(tail, channel, term), true);
        }
        text_add(json, "]");
    }
}

const char *tensor_metadata(const struct plan_tensor *tensor, bool is_picture, bool channel_axis,
                            const struct picture_finish *tail, struct arena *memory)
{
    if (!is_picture)
        return tensor->is_string ? "{\"kind\":\"string\"}" : "{\"kind\":\"numbers\"}";
    const char *plain = channel_axis ? "hwc" : "hw", *layout = tail->channels_first ? "chw" : plain;
    struct text json = {0};
    text_printf(&json, "{\"kind\":\"picture\",\"layout\":\"%s\"", tensor->deferred ? plain : layout);
    if (tensor->deferred)
        text_printf(&json, ",\"deferred\":{\"dtype\":\"%s\",\"layout\":\"%s\"", dtype_name(tail->dtype),
                    layout);
    print_terms(&json, tail);
    text_add(&json, tensor->deferred ? "}}" : "}");
    return text_keep(&json, memory);
}
