/* Readers without a process number, told apart by what they open. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "codec/base/random.h"
#include "fs/mount/reader_guess.h"

#include <cmocka.h>

#define BATCHES 4096
#define MOST_READERS 16

enum pace { IN_TURN, IN_STEP, DRIFTING };

/* Reader R opens `apart * R`, then every `stride`th batch, for two epochs or more. Returns the percentage of
 * opens that continued a trail, and so were prefetched. */
static uint64_t percent_foreseen(unsigned readers, uint64_t apart, uint64_t stride, enum pace pace,
                                 unsigned repeats)
{
    static struct reader_guesser guesser;
    guesser = (struct reader_guesser){0};
    uint64_t steps[MOST_READERS] = {0}, foreseen = 0, opens = 2 * (uint64_t)BATCHES;
    for (uint64_t i = 0; i < opens; i++) {
        uint64_t reader = pace == DRIFTING ? random_derive(1, i) % readers : i % readers;
        if (pace == IN_STEP) /* in another order at each step; `readers` is a power of two */
            reader = (reader * (random_derive(2, i / readers) | 1) + random_derive(3, i / readers)) % readers;
        uint64_t place = apart * reader + stride * steps[reader]++;
        struct opened_batch opened = {7, place / BATCHES, place % BATCHES};
        struct reader_guess match = reader_guess(&guesser, opened, BATCHES);
        foreseen += match.stride && !match.is_new;
        for (unsigned again = 1; again < repeats; again++)
            reader_guess(&guesser, opened, BATCHES);
    }
    return 100 * foreseen / opens;
}

static void readers_are_followed_at_any_pace(void **state)
{
    (void)state;
    for (enum pace pace = IN_TURN; pace <= DRIFTING; pace++) {
        for (unsigned readers = 1; readers <= MOST_READERS; readers *= 2) {
            for (unsigned repeats = 1; repeats <= 2; repeats++) {
                assert_in_range(percent_foreseen(readers, 1, readers, pace, repeats), 85, 100); /* ranks */
                assert_in_range(percent_foreseen(readers, 700, 1, pace, repeats), 85, 100);     /* jobs */
            }
        }
    }
}

static void folders_do_not_mix(void **state)
{
    (void)state;
    static struct reader_guesser guesser;
    for (uint64_t batch = 0; batch < 5; batch++) {
        struct reader_guess one = reader_guess(&guesser, (struct opened_batch){1, 0, 2 * batch}, BATCHES);
        struct reader_guess other =
            reader_guess(&guesser, (struct opened_batch){2, 0, 2 * batch + 1}, BATCHES);
        assert_int_equal(one.stride, batch < 2 ? 0 : 2);
        assert_int_equal(other.stride, one.stride);
        assert_true(batch < 2 || one.index != other.index);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readers_are_followed_at_any_pace),
        cmocka_unit_test(folders_do_not_mix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
