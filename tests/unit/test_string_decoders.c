/* decode_wav, decode_tensor and inflate on cut and damaged strings. */
#include <isa-l/igzip_lib.h>

#include "codec/steps/inflate.h"
#include "tests/unit/step_harness.h"

#define LITERAL(text) keep(text, sizeof(text) - 1)

static struct slice deflated(struct slice plain, int wrapper)
{
    struct isal_zstream *stream = arena_alloc(&memory, sizeof *stream);
    uint8_t *out = noise(plain.size + 1000);
    isal_deflate_stateless_init(stream);
    stream->gzip_flag = wrapper;
    stream->next_in = (uint8_t *)plain.data;
    stream->avail_in = plain.size;
    stream->next_out = out;
    stream->avail_out = plain.size + 1000;
    assert_int_equal(isal_deflate_stateless(stream), COMP_OK);
    return keep(out, stream->total_out);
}

static struct slice compressible(size_t size)
{
    uint8_t *bytes = noise(size);
    int64_t rarity = between(1, 300);
    for (size_t i = 0; i < size; i++)
        bytes[i] = between(0, rarity) ? 'a' : bytes[i];
    return (struct slice){bytes, size};
}

static void inflate_gives_the_original_or_refuses(void **state)
{
    for (int round = 0; round < 200; round++, forget(state)) {
        struct slice plain = compressible(round < 20 ? round / 2 : between(0, 20000)), out;
        struct slice stream = deflated(plain, round % 2 ? IGZIP_GZIP : IGZIP_ZLIB);
        assert_int_equal(inflate_string(&out, stream, plain.size, &memory, NULL), FEEDFS_OK);
        assert_true(slice_equal(out, plain));
        if (plain.size)
            assert_int_equal(inflate_string(&out, stream, plain.size - 1, &memory, NULL), FEEDFS_ERR_DATA);
        for (size_t cut = 1; cut <= min_u64(stream.size, 30); cut++)
            assert_int_equal(
                inflate_string(&out, keep(stream.data, stream.size - cut), 1 << 20, &memory, NULL),
                FEEDFS_ERR_DATA);
        struct slice trailed = keep(stream.data, stream.size + 1);
        assert_int_equal(inflate_string(&out, trailed, 1 << 20, &memory, NULL), FEEDFS_OK);
        ((uint8_t *)trailed.data)[stream.size] = 1;
        assert_int_equal(inflate_string(&out, trailed, 1 << 20, &memory, NULL), FEEDFS_ERR_DATA);
        for (int trial = 0; trial < 20; trial++)
            if (inflate_string(&out, damaged(stream), 1 << 20, &memory, NULL) == FEEDFS_OK)
                assert_true(slice_equal(out, plain));
    }
}

/* Whatever is accepted has the size that indexing gave it. */
static void check_damage(const struct step *step, struct slice sound, size_t count)
{
    struct program *program = new_program(&sound, 1);
    add_step(program, step);
    assert_int_equal(run_program(program, sound, (struct way){0}).count, count);
    size_t accepted = 0;
    for (int trial = 0; trial < 3000; trial++) {
        struct slice string = damaged(sound);
        struct outcome outcome = run_program(program, string, (struct way){0});
        assert_in_range(outcome.status, FEEDFS_OK, FEEDFS_ERR_SPEC);
        if (outcome.status != FEEDFS_OK)
            continue;
        assert_int_equal(run_program(program, string, (struct way){.shapes_only = true}).count,
                         outcome.count);
        accepted++;
    }
    assert_in_range(accepted, 100, 2900);
}

static void damaged_wav_files_are_refused_or_sized_right(void **state)
{
    (void)state;
    struct slice wav =
        LITERAL("RIFF\x3a\0\0\0WAVEfmt \x10\0\0\0\x01\0\x02\0\x80\x3e\0\0\0\x77\x01\0\x06\0\x18\0"
                "odd \x01\0\0\0x\0"
                "data\x0c\0\0\0ghijklmnopqr");
    check_damage(read_step("decode_wav"), wav, 4);
    check_damage(read_step("decode_wav: {channels: 3}"), wav, 6);
}

static void damaged_tensors_are_refused_or_sized_right(void **state)
{
    (void)state;
    const struct step *step = read_step("decode_tensor: {shape: [-1, 2]}");
    check_damage(step,
                 LITERAL("\x08\x03\x12\x08\x12\x02\x08\x01\x12\x02\x08\x02\x22\x08\x01\0\0\0\x02\0\0\0"), 2);
    check_damage(step,
                 LITERAL("\x08\x01\x12\x08\x12\x02\x08\x03\x12\x02\x08\x02\x2a\x08ghijklmn\x2d"
                         "opqr"),
                 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(inflate_gives_the_original_or_refuses, forget),
        cmocka_unit_test_teardown(damaged_wav_files_are_refused_or_sized_right, forget),
        cmocka_unit_test_teardown(damaged_tensors_are_refused_or_sized_right, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
