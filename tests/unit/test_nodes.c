/* The mount's node numbers, against a list of what a kernel would be holding. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fs/mount/nodes.h"

#include <cmocka.h>

struct held {
    uint64_t node;
    struct place place;
};

static bool same_place(struct place a, struct place b)
{
    return a.kind == b.kind && a.epoch == b.epoch && a.step == b.step;
}

/* A new folder, or a file in one that is held. Files are also forgotten after their folders. */
static struct held look_up(struct nodes *nodes, const struct held *parent, unsigned *seed)
{
    struct place place = {.kind = PLACE_EPOCH, .epoch = rand_r(seed) % 100};
    char name[16];
    snprintf(name, sizeof name, "%d", (int)place.epoch);
    if (!parent || parent->place.kind != PLACE_EPOCH)
        return (struct held){nodes_remember(nodes, ROOT_NODE, name, place), place};
    place = parent->place;
    place.kind = rand_r(seed) % 2 ? PLACE_BATCH : PLACE_ORIGINS;
    place.step = (uint64_t)(rand_r(seed) % 4) << 36;
    return (struct held){nodes_remember(nodes, parent->node, "", place), place};
}

static void a_node_keeps_its_meaning_until_forgotten(void **state)
{
    (void)state;
    struct nodes *nodes = nodes_new();
    struct held held[200];
    size_t count = 0;
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        size_t pick = count ? rand_r(&seed) % count : 0;
        if (rand_r(&seed) % COUNT_OF(held) < count) {
            nodes_forget(nodes, held[pick].node, 1);
            held[pick] = held[--count];
            continue;
        }
        struct held fresh = look_up(nodes, count ? &held[pick] : NULL, &seed);
        assert_true(fresh.node > ROOT_NODE);
        held[count++] = fresh;
        for (size_t i = 0; i < count; i++) {
            assert_true(same_place(nodes_place(nodes, held[i].node), held[i].place));
            assert_int_equal(held[i].node == fresh.node, same_place(held[i].place, fresh.place));
        }
    }
    while (count > 0)
        nodes_forget(nodes, held[--count].node, 1);
    assert_int_equal(nodes_folder_count(nodes), 0);
    assert_int_equal(nodes_place(nodes, ROOT_NODE).kind, PLACE_ROOT);
    nodes_free(nodes);
}

static void a_step_too_large_for_a_node_is_refused(void **state)
{
    (void)state;
    struct nodes *nodes = nodes_new();
    struct place place = {.kind = PLACE_BATCH, .step = UINT64_C(1) << 38};
    assert_int_equal(nodes_remember(nodes, ROOT_NODE, "", place), 0);
    nodes_free(nodes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_keeps_its_meaning_until_forgotten),
        cmocka_unit_test(a_step_too_large_for_a_node_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
