/* Prepares the header of a view's batch files: compact JSON, with gaps for the numbers that differ. */
#include <inttypes.h>

#include "codec/base/decimal.h"
#include "codec/plan/compile.h"

#define SIZE_DIGITS 11 /* of MAX_BATCH_BYTES */

struct header_draft {
    struct text json;
    uint64_t gaps, room; /* `room` is the bytes that the longest numbers would take */
};

static void add_gap_after(struct header_draft *draft, const char *text, size_t most_digits)
{
    text_append(&draft->json, text, strlen(text) + 1);
    draft->gaps++;
    draft->room += most_digits;
}

static void add_metadata(struct header_draft *draft, const struct plan *plan)
{
    struct text tensors = {0};
    for (size_t i = 0; i < plan->tensor_count && !plan->tensors[i].owner; i++) {
        if (plan->tensors[i].hidden)
            continue;
        text_add(&tensors, tensors.size ? "," : "{");
        text_json_string(&tensors, slice_of(plan->tensors[i].name));
        text_printf(&tensors, ":%s", plan->tensors[i].metadata);
    }
    text_add(&tensors, "}");
    add_gap_after(draft, "{\"__metadata__\":{\"format\":\"" BATCH_FORMAT "\",\"epoch\":\"", DECIMAL_SIZE);
    add_gap_after(draft, "\",\"batch\":\"", DECIMAL_SIZE);
    add_gap_after(draft, "\",\"rows\":\"", DECIMAL_SIZE);
    text_add(&draft->json, "\",\"tensors\":");
    text_json_string(&draft->json, text_slice(&tensors));
    text_add(&draft->json, "}");
    draft->json.failed |= tensors.failed;
    text_free(&tensors);
}

static void add_output(struct header_draft *draft, const struct plan_output *output)
{
    text_add(&draft->json, ",");
    text_json_string(&draft->json, slice_of(output->name));
    text_printf(&draft->json, ":{\"dtype\":\"%s\",\"shape\":[", dtype_code(output->dtype));
    for (int axis = 0; axis < output->leading; axis++)
        add_gap_after(draft, axis ? "," : "", DECIMAL_SIZE);
    for (int axis = 0; axis < output->inner_rank; axis++)
        text_printf(&draft->json, ",%" PRId64, output->inner[axis]);
    add_gap_after(draft, "],\"data_offsets\":[", SIZE_DIGITS);
    add_gap_after(draft, ",", SIZE_DIGITS + 1); /* the spare byte keeps released batches' sizes */
    text_add(&draft->json, "]}");
}

feedfs_status plan_prepare_header(struct plan *plan, struct arena *memory, feedfs_error *err)
{
    struct header_draft draft = {0};
    add_metadata(&draft, plan);
    for (size_t i = 0; i < plan->output_count; i++)
        add_output(&draft, plan->by_name[i]);
    text_add(&draft.json, "}");
    uint64_t longest = draft.json.size - draft.gaps + draft.room;
    plan->header_bytes = round_up(HEADER_LENGTH_BYTES + longest, BATCH_ALIGNMENT);
    if (!(plan->header_pieces = text_keep(&draft.json, memory)))
        return error_nomem(err);
    if (plan->header_bytes > MAX_HEADER_BYTES)
        return spec_fail(plan->view, plan->view->line, err,
                         "the tensors' names and shapes need a header of over %d bytes", MAX_HEADER_BYTES);
    return FEEDFS_OK;
}
