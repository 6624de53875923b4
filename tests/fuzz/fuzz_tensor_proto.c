/* Input: a byte that picks a view, and a TensorProto. */
#include "codec/record/tensor_proto.h"
#include "tests/fuzz/pipeline.h"

#define LARGEST_TENSOR (1 << 16)

static const struct spec *spec;

void fuzz_prepare(void)
{
    spec =
        pipeline_spec("version: 1\n"
                      "views:\n"
                      "  learned: {tensors: {x: {steps: [decode_tensor]}}}\n"
                      "  fixed: {tensors: {x: {steps: [decode_tensor: {dtype: float32, shape: [2, 3]}]}}}\n"
                      "  ragged: {tensors: {x: {steps: [decode_tensor: {shape: [-1, 3]}], dtype: int16}}}\n");
}

void fuzz(struct slice input)
{
    uint8_t choice = take_byte(&input);
    struct tensor_proto tensor;
    if (explained(tensor_proto_probe(&tensor, input, &fuzz_error)) == FEEDFS_OK) {
        uint64_t count = 1, size = tensor.count * dtype_size(tensor.dtype);
        for (int axis = 0; axis < tensor.rank; axis++)
            count = saturating_product(count, tensor.dims[axis]);
        REQUIRE(count == tensor.count && size < MAX_VALUE_BYTES);
        REQUIRE(tensor.content.size == 0 || tensor.content.size == size);
        if (size > LARGEST_TENSOR)
            return;
        uint8_t *values = malloc(size);
        explained(tensor_proto_read(values, &tensor, input, &fuzz_error));
        free(values);
    }
    pipeline_check_string(spec, choice, input);
}
