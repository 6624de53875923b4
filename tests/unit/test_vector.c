/* A vector keeps its items in order, and keeps them when memory is short. */
#include <setjmp.h>
#include <stdarg.h>

#include "codec/base/vector.h"

#include <cmocka.h>

struct pair {
    int first, second;
};

static void items_stay_in_order_as_it_grows(void **state)
{
    (void)state;
    VECTOR(struct pair) pairs = {0};
    for (int i = 0; i < 1000; i++)
        assert_true(vector_push(&pairs, (struct pair){i, -i}));
    assert_int_equal(pairs.count, 1000);
    for (int i = 0; i < 1000; i++)
        assert_true(pairs.items[i].first == i && pairs.items[i].second == -i);
    assert_false(pairs.failed);
    vector_free(&pairs);
    assert_true(!pairs.items && pairs.count == 0 && pairs.capacity == 0);
}

static void an_item_may_come_from_the_vector_itself(void **state)
{
    (void)state;
    struct pair pair = {0};
    VECTOR(struct pair *) pointers = {0};
    assert_true(vector_push(&pointers, &pair));
    while (pointers.count < 100)
        assert_true(vector_push(&pointers, pointers.items[0]));
    assert_ptr_equal(pointers.items[99], &pair);
    vector_free(&pointers);
}

static void reserved_room_does_not_move(void **state)
{
    (void)state;
    VECTOR(int) numbers = {0};
    assert_true(vector_reserve(&numbers, 0));
    assert_true(vector_reserve(&numbers, 100));
    const int *before = numbers.items;
    for (int i = 0; i < 100; i++)
        vector_push(&numbers, i);
    assert_ptr_equal(numbers.items, before);
    vector_free(&numbers);
}

static void a_shortage_is_reported_and_loses_nothing(void **state)
{
    (void)state;
    volatile size_t too_many = SIZE_MAX;
    VECTOR(int) numbers = {0};
    assert_true(vector_push(&numbers, 7));
    assert_false(vector_reserve(&numbers, too_many));
    assert_true(numbers.failed && numbers.count == 1 && numbers.items[0] == 7);
    assert_true(vector_push(&numbers, 8));
    assert_true(numbers.failed);
    vector_free(&numbers);
    assert_false(numbers.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_stay_in_order_as_it_grows),
        cmocka_unit_test(an_item_may_come_from_the_vector_itself),
        cmocka_unit_test(reserved_room_does_not_move),
        cmocka_unit_test(a_shortage_is_reported_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
