/* Which slot a batch gets. The test chooses the NUMA node, and whether the kernel has huge pages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fs/engine/slots.h"

#define KIB (UINT64_C(1) << 10)
#define AMPLE (UINT64_C(1) << 30)

static unsigned node;
static bool has_huge_pages;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
unsigned __wrap_machine_node(void)
{
    return node;
}

bool __wrap_huge_pages_populate(void *mapping, size_t size)
{
    (void)mapping;
    return has_huge_pages && size >= HUGE_PAGE;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static struct slot_pool pool;

static int open_pool(void **state)
{
    (void)state;
    node = 0;
    has_huge_pages = true;
    slot_pool_init(&pool);
    slot_pool_allow_padding(&pool, AMPLE);
    return 0;
}

static int close_pool(void **state)
{
    (void)state;
    slot_pool_close(&pool);
    return 0;
}

static struct slot *take(uint64_t size, uint64_t limit)
{
    if (!pool.leases_work)
        skip();
    struct slot *slot;
    assert_int_equal(slot_take(&pool, size, true, limit, &slot, NULL), FEEDFS_OK);
    return slot;
}

static uint64_t use_on_node(unsigned where, uint64_t limit)
{
    node = where;
    struct slot *slot = take(64 * KIB, limit);
    slot_give_back(&pool, slot);
    return slot->id;
}

static void a_worker_gets_memory_of_its_own_node_while_there_is_room(void **state)
{
    (void)state;
    uint64_t first = use_on_node(0, AMPLE), second = use_on_node(1, AMPLE);
    assert_int_not_equal(first, second);
    assert_int_equal(use_on_node(0, AMPLE), first);
    assert_int_equal(use_on_node(1, AMPLE), second);
    assert_int_equal(use_on_node(2, 128 * KIB), second);
}

/* Takes many at once, and returns how many are larger than was asked. */
static unsigned count_padded(uint64_t size)
{
    struct slot *slots[40];
    unsigned padded = 0;
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        slots[i] = take(size, AMPLE);
        padded += slots[i]->capacity > size;
    }
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        slot_give_back(&pool, slots[i]);
    return padded;
}

static void only_some_slots_are_padded_to_a_huge_page(void **state)
{
    (void)state;
    assert_int_equal(count_padded(300 * KIB), 32);
    assert_int_equal(count_padded(300 * KIB), 32);
    assert_int_equal(slot_pool_counts(&pool).made, 40);
    assert_int_equal(count_padded(100 * KIB), 0);
}

static void padding_takes_a_quarter_of_the_share_at_most(void **state)
{
    (void)state;
    slot_pool_allow_padding(&pool, 12 * HUGE_PAGE);
    assert_int_equal(count_padded(300 * KIB), 3);
}

static void padding_ends_where_the_kernel_has_no_huge_pages(void **state)
{
    (void)state;
    has_huge_pages = false;
    assert_int_equal(count_padded(300 * KIB), 1);
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, open_pool, close_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(a_worker_gets_memory_of_its_own_node_while_there_is_room),
        POOL_TEST(only_some_slots_are_padded_to_a_huge_page),
        POOL_TEST(padding_takes_a_quarter_of_the_share_at_most),
        POOL_TEST(padding_ends_where_the_kernel_has_no_huge_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
