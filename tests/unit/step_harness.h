/* Compiles steps and runs their ops without a spec, a record or an engine. */
#ifndef FEEDFS_TESTS_UNIT_STEP_HARNESS_H
#define FEEDFS_TESTS_UNIT_STEP_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "codec/steps/finish.h"

static struct arena memory; /* inputs, programs and results, until `forget` */
static struct rng dice = {1};

static inline int forget(void **state)
{
    (void)state;
    arena_free(&memory);
    return 0;
}

/* Both bounds are included. */
static inline int64_t between(int64_t low, int64_t high)
{
    return low + (int64_t)rng_below(&dice, high - low + 1);
}

static inline uint8_t *noise(size_t size)
{
    uint8_t *bytes = arena_alloc(&memory, size);
    assert_non_null(bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = rng_next(&dice);
    return bytes;
}

static inline struct slice keep(const void *bytes, size_t size)
{
    struct slice copy = {arena_copy(&memory, bytes, size), size};
    assert_non_null(copy.data);
    return copy;
}

/* A copy with a few bytes changed, half of them near the start, and sometimes cut short. */
static inline struct slice damaged(struct slice file)
{
    struct slice copy = keep(file.data, between(0, 7) ? file.size : (size_t)between(1, (int64_t)file.size));
    for (int64_t changes = between(1, 3); changes > 0; changes--) {
        size_t reach = between(0, 1) ? copy.size : min_u64(copy.size, 200);
        ((uint8_t *)copy.data)[rng_below(&dice, reach)] = between(0, 3) ? between(0, 255) : between(0, 4);
    }
    return copy;
}

/* For one string a record. */
static inline struct program *new_program(const struct slice *examples, size_t count)
{
    struct program *program = arena_zeroed(&memory, 1, sizeof *program);
    assert_non_null(program);
    program->tables = arena_zeroed(&memory, 1, sizeof *program->tables);
    assert_non_null(program->tables);
    program->memory = program->scratch = &memory;
    program->start = (struct type){.form = FORM_STRINGS, .item_rank = -1};
    program->examples = examples;
    program->example_count = count;
    return program;
}

/* A step as a spec would write it. */
PRINTF_LIKE(1) static inline const struct step *read_step(const char *format, ...)
{
    struct text yaml = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(&yaml, format, args);
    va_end(args);
    feedfs_error err;
    struct parser parser = {.origin = "step", .memory = &memory, .err = &err};
    struct step step;
    const struct node *node;
    if (node_parse(&node, text_slice(&yaml), "step", &memory, &err) || step_read(&parser, node, &step))
        fail_msg("%s: %s", yaml.data, err.message);
    text_free(&yaml);
    return (const void *)keep(&step, sizeof step).data;
}

static inline void add_step(struct program *program, const struct step *step)
{
    feedfs_error err;
    if (program_add_step(program, step, &err) != FEEDFS_OK)
        fail_msg("%s", err.message);
}

struct way {
    const struct kernels *kernels; /* (the best) */
    bool fused, shapes_only;
    uint64_t draw_key;
};

struct outcome {
    feedfs_status status;
    feedfs_error err;
    size_t count;
    struct slice bytes;
};

/* The program must end in numbers. Scratch memory starts as noise, so that a result which depends on bytes
 * never written differs from run to run. */
static inline struct outcome run_program(const struct program *program, struct slice input, struct way way)
{
    struct outcome outcome = {0};
    struct run run = {.kernels = way.kernels ? way.kernels : kernels_best(),
                      .draw_key = way.draw_key,
                      .shapes_only = way.shapes_only,
                      .err = &outcome.err};
    uint8_t *stale;
    assert_int_equal(op_allocate(&run, 1 << 16, 1, &stale), FEEDFS_OK);
    memset(stale, (int)between(1, 255), 1 << 16);
    arena_reset(&run.scratch);

    struct value value = {.items = &input, .count = 1};
    for (size_t i = 0; i < program->op_count && outcome.status == FEEDFS_OK; i++) {
        const struct op *op = &program->ops[i];
        bool fuse = way.fused && op->run_for_next;
        if (!way.shapes_only || !(op->flags & OP_SAME_SHAPE))
            outcome.status = (fuse ? op->run_for_next : op->run)(op, &value, &run);
    }
    outcome.count = outcome.status == FEEDFS_OK ? value.count : 0;
    if (outcome.status == FEEDFS_OK && !way.shapes_only)
        outcome.bytes = keep(value.items, value.count * dtype_size(program_type(program)->dtype));
    run_release(&run);
    return outcome;
}

static inline void assert_same_outcome(struct outcome a, struct outcome b)
{
    assert_string_equal(a.err.message, b.err.message);
    assert_int_equal(a.status, b.status);
    assert_true(slice_equal(a.bytes, b.bytes));
}

#endif
