/* Input: a byte that picks a view, and a WAV file. */
#include "codec/record/wav.h"
#include "tests/fuzz/pipeline.h"

static const struct spec *spec;

void fuzz_prepare(void)
{
    spec = pipeline_spec(
        "version: 1\n"
        "views:\n"
        "  stored: {tensors: {x: {steps: [decode_wav]}}}\n"
        "  mono: {tensors: {x: {steps: [decode_wav: {channels: 1}], pad: longest}}}\n"
        "  cut: {tensors: {x: {steps: [decode_wav: {channels: 2}], pad: {to: 4, truncate: true}}}}\n");
}

void fuzz(struct slice input)
{
    uint8_t choice = take_byte(&input);
    struct wav wav;
    if (explained(wav_probe(&wav, input, &fuzz_error)) == FEEDFS_OK) {
        uint64_t size = (uint64_t)wav.frames * wav.channels * wav.sample_size;
        REQUIRE(wav.channels > 0 && wav.sample_size > 0 && wav.samples >= input.data);
        REQUIRE(wav.samples - input.data + size <= input.size);
    }
    pipeline_check_string(spec, choice, input);
}
