#include "codec/batch/header.h"

#include <inttypes.h>

#include "codec/base/decimal.h"
#include "codec/plan/compile.h"

#define SIZE_DIGITS 11 /* of MAX_BATCH_BYTES */

static const char before_epoch[] = "{\"__metadata__\":{\"format\":\"" BATCH_FORMAT "\",\"epoch\":\"";
static const char before_batch[] = "\",\"batch\":\"";
static const char before_rows[] = "\",\"rows\":\"";

static struct slice metadata_piece(const struct plan *plan, struct arena *memory)
{
    struct text tensors = {0}, piece = {0};
    for (size_t i = 0; i < plan->view->tensor_count; i++) {
        text_add(&tensors, i ? "," : "{");
        text_json_string(&tensors, slice_of(plan->tensors[i].name));
        text_printf(&tensors, ":%s", plan->tensors[i].metadata);
    }
    text_add(&tensors, "}");
    text_add(&piece, "\",\"tensors\":");
    text_json_string(&piece, text_slice(&tensors));
    text_add(&piece, "}");
    piece.failed |= tensors.failed;
    text_free(&tensors);
    return text_keep(&piece, memory);
}

static bool prepare_entry(struct plan_output *output, struct arena *memory)
{
    struct text piece = {0};
    text_add(&piece, ",");
    text_json_string(&piece, slice_of(output->name));
    text_printf(&piece, ":{\"dtype\":\"%s\",\"shape\":[", dtype_code(output->dtype));
    output->header_head = text_keep(&piece, memory);
    for (int axis = 0; axis < output->inner_rank; axis++)
        text_printf(&piece, ",%" PRId64, output->inner[axis]);
    text_add(&piece, "],\"data_offsets\":[");
    output->header_middle = text_keep(&piece, memory);
    return output->header_head.data && output->header_middle.data;
}

feedfs_status header_prepare(struct plan *plan, struct arena *memory, feedfs_error *err)
{
    plan->header_metadata = metadata_piece(plan, memory);
    if (!plan->header_metadata.data)
        return error_nomem(err);
    uint64_t size = HEADER_LENGTH_BYTES + strlen(before_epoch) + strlen(before_batch) + strlen(before_rows) +
                    3 * (size_t)DECIMAL_SIZE + plan->header_metadata.size + strlen("}");
    for (size_t i = 0; i < plan->output_count; i++) {
        struct plan_output *output = &plan->outputs[i];
        if (!prepare_entry(output, memory))
            return error_nomem(err);
        size += output->header_head.size + output->header_middle.size +
                (size_t)output->leading * (DECIMAL_SIZE + 1) + 2 * (size_t)SIZE_DIGITS + strlen(",]}");
    }
    plan->header_bytes = round_up(size, BATCH_ALIGNMENT);
    if (plan->header_bytes > MAX_HEADER_BYTES)
        return spec_fail(plan->view, plan->view->line, err,
                         "the tensors' names and shapes need a header of over %d bytes", MAX_HEADER_BYTES);
    return FEEDFS_OK;
}

static uint8_t *put(uint8_t *at, struct slice piece)
{
    return (uint8_t *)memcpy(at, piece.data, piece.size) + piece.size;
}

static uint8_t *put_number(uint8_t *at, struct slice before, uint64_t number)
{
    uint8_t digits[DECIMAL_SIZE];
    return put(put(at, before), decimal_unsigned(digits, number));
}

void header_write(const struct layout *layout, uint64_t epoch, uint64_t batch, uint8_t *file)
{
    const struct plan *plan = layout->plan;
    store_u64(file, plan->header_bytes - HEADER_LENGTH_BYTES);
    uint8_t *at = put_number(file + HEADER_LENGTH_BYTES, slice_of(before_epoch), epoch);
    at = put_number(at, slice_of(before_batch), batch);
    at = put_number(at, slice_of(before_rows), layout->rows);
    at = put(at, plan->header_metadata);
    for (size_t i = 0; i < plan->output_count; i++) {
        const struct plan_output *output = plan->by_name[i];
        const struct placement *place = &layout->outputs[output - plan->outputs];
        for (int axis = 0; axis < output->leading; axis++)
            at = put_number(at, axis ? slice_of(",") : output->header_head, place->leading[axis]);
        at = put_number(at, output->header_middle, place->offset - plan->header_bytes);
        at = put_number(at, slice_of(","), place->offset - plan->header_bytes + place->size);
        at = put(at, slice_of("]}"));
    }
    at = put(at, slice_of("}"));
    memset(at, ' ', file + plan->header_bytes - at);
}
