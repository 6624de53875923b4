/* Input: a byte that picks a view, a first record, and maybe another record. */
#include "tests/fuzz/pipeline.h"

static const struct spec *spec;

void fuzz_prepare(void)
{
    spec = pipeline_every_kind();
}

struct walk {
    const struct wanted_features *wanted;
    struct feature *last; /* for each wanted key */
};

static feedfs_status note(void *context, struct feature_key key, struct feature feature)
{
    struct walk *walk = context;
    touch(key.name);
    touch((struct slice){feature.data, feature.size});
    for (size_t i = 0; i < walk->wanted->count; i++) {
        if (walk->wanted->keys[i].in_lists == key.in_lists &&
            slice_equal(walk->wanted->keys[i].name, key.name))
            walk->last[i] = feature;
    }
    return FEEDFS_OK;
}

/* The walk validates more than the finder does, and a strict one more again. */
static void compare_find_with_walk(const struct spec_view *view, struct slice record)
{
    struct wanted_features wanted;
    REQUIRE(wanted_from_view(&wanted, view, &fuzz_memory, &fuzz_error) == FEEDFS_OK);
    struct feature *found = allocate(wanted.count * sizeof *found);
    struct walk walk = {&wanted, allocate(wanted.count * sizeof *found)};
    feedfs_status strict = explained(example_walk(record, true, note, &walk, &fuzz_memory, &fuzz_error));
    feedfs_status walked = explained(example_walk(record, false, note, &walk, &fuzz_memory, &fuzz_error));
    feedfs_status status = explained(example_find(wanted.finder, record, found, &fuzz_memory, &fuzz_error));
    REQUIRE(strict != FEEDFS_OK || walked == FEEDFS_OK);
    REQUIRE(walked != FEEDFS_OK || status == FEEDFS_OK);
    for (size_t i = 0; walked == FEEDFS_OK && i < wanted.count; i++) {
        struct feature a = found[i], b = walk.last[i];
        REQUIRE(a.kind == b.kind &&
                slice_equal((struct slice){a.data, a.size}, (struct slice){b.data, b.size}));
    }
}

void fuzz(struct slice input)
{
    const struct spec_view *view = &spec->views[take_byte(&input) % spec->view_count];
    struct slice first = take_part(&input), record = input.size ? take_part(&input) : first;
    compare_find_with_walk(view, record);
    pipeline_check(pipeline_plan(view, first, 0), record);
}
