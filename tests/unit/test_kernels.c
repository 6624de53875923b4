/* Every table of kernels against the plain one, and that against independent references.
 * `test_kernels --time` prints their speeds instead. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include <cmocka.h>

#include "codec/base/bounds.h"
#include "codec/kernels/element.h"
#include "codec/kernels/kernels.h"

#define ROOM ((size_t)1 << 20)
#define UNTOUCHED 0xa5

static const struct kernels *tables[SIMD_LEVELS];
static size_t table_count;
static uint64_t seed = 1;
static uint8_t *fenced; /* ROOM bytes, followed by a page that faults */
static uint8_t wanted[ROOM], got[ROOM];

static uint64_t draw(void)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed ^ seed >> 32) * 0xd6e8feb86659fd93u ^ seed >> 29;
}

static size_t below(size_t limit)
{
    return (draw() >> 16) % limit;
}

/* Mostly short, since tails are where kernels go wrong. */
static size_t draw_count(void)
{
    return below(below(8) ? 50 : 700);
}

/* Input that ends at the fence, or a few bytes before it for another alignment. */
static uint8_t *input_of(size_t size)
{
    return fenced + ROOM - size - (below(2) ? below(32) : 0);
}

static uint8_t *output_of(size_t size)
{
    memset(got, UNTOUCHED, size + 128);
    return got + below(32);
}

static void assert_nothing_after(const uint8_t *end)
{
    for (int i = 0; i < 64; i++)
        assert_int_equal(end[i], UNTOUCHED);
}

static uint32_t crc_by_bits(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * size; bit++)
        crc = crc >> 1 ^ ((crc ^ bytes[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
    return ~crc;
}

static void crc_is_castagnolis(void **state)
{
    (void)state;
    assert_int_equal(crc_by_bits((const uint8_t *)"123456789", 9), 0xe3069283);
    for (size_t size = 0; size < 100000; size += size < 2200 ? 1 : size / 3) {
        uint8_t *bytes = input_of(size);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)below(256);
        uint32_t crc = crc_by_bits(bytes, size);
        for (size_t t = 0; t < table_count; t++)
            assert_int_equal(tables[t]->crc32c(bytes, size), crc);
    }
}

static void copies_are_exact_at_any_alignment(void **state)
{
    (void)state;
    uint8_t from[400], to[sizeof from + 64], expected[sizeof to];
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (uint8_t)(1 + below(255));
    for (size_t trial = 0; trial < 2000; trial++) {
        size_t start = below(64), size = below(sizeof from), skipped = sizeof from - size;
        memset(expected, 0, sizeof expected);
        memcpy(expected + start, from + skipped, size);
        memset(to, 0, sizeof to);
        tables[trial % table_count]->copy_away(to + start, from + skipped, size);
        assert_memory_equal(to, expected, sizeof to);
    }
}

/* In exactly `length` bytes: bits past the 64th, and needless zero groups, are legal. */
static uint64_t put_varint(uint8_t *at, size_t length)
{
    uint64_t value = 0;
    for (size_t i = 0; i < length; i++) {
        uint64_t group = below(128);
        at[i] = (uint8_t)(group | (i + 1 < length) << 7);
        value |= i < 10 ? group << 7 * i : 0;
    }
    return value;
}

static void varints_give_what_was_written(void **state)
{
    (void)state;
    static uint8_t packed[ROOM];
    for (int round = 0; round < 20000; round++) {
        size_t count = draw_count(), longest = 1 + below(10), size = 0;
        size_t odd_one = below(count + 1), odd_length = below(8) ? 1 + below(12) : 1 + below(600);
        for (size_t i = 0; i < count; i++) {
            size_t length = i == odd_one ? odd_length : 1 + below(longest);
            store_u64(wanted + 8 * i, put_varint(packed + size, length));
            size += length;
        }
        bool cut = below(20) == 0, valid = !cut && (odd_one == count || odd_length <= 10);
        if (cut)
            packed[size++] = 0x81;
        uint8_t *bytes = memcpy(input_of(size + READ_SLACK), packed, size);
        memset(bytes + size, below(2) ? 0xff : 0, READ_SLACK);

        for (size_t t = 0; t < table_count; t++) {
            uint8_t *out = output_of(8 * count);
            assert_int_equal(tables[t]->count_varints(bytes, size), count);
            assert_int_equal(tables[t]->decode_varints((int64_t *)(void *)out, count, bytes, size), valid);
            assert_true(!valid || memcmp(out, wanted, 8 * count) == 0);
            assert_nothing_after(out + 8 * count);
        }
    }
}

/* The reference for casts works on long double, which holds every value of every dtype. */
static const struct {
    int digits, exponent_bits;
} formats[DTYPE_COUNT] = {[FEEDFS_FLOAT16] = {11, 5},
                          [FEEDFS_BFLOAT16] = {8, 8},
                          [FEEDFS_FLOAT32] = {24, 8},
                          [FEEDFS_FLOAT64] = {53, 11}};

static bool is_signed(feedfs_dtype dtype)
{
    return dtype_name(dtype)[0] == 'i';
}

static long double value_at(const uint8_t *at, feedfs_dtype dtype)
{
    uint64_t bits = 0;
    int width = 8 * (int)dtype_size(dtype);
    memcpy(&bits, at, dtype_size(dtype));
    bool negative = bits >> (width - 1);
    if (!dtype_is_float(dtype))
        return dtype == FEEDFS_BOOL ? bits != 0
                                    : bits - (is_signed(dtype) && negative ? ldexpl(1, width) : 0);

    int stored = formats[dtype].digits - 1, top = (1 << formats[dtype].exponent_bits) - 1;
    int exponent = (int)(bits >> stored) & top;
    uint64_t one = (uint64_t)1 << stored, fraction = bits % one;
    long double size = exponent == top
                           ? (fraction ? NAN : INFINITY)
                           : ldexpl(exponent ? one + fraction : 2 * fraction, exponent - top / 2 - stored);
    return negative ? -size : size;
}

static bool round_to(long double *value, feedfs_dtype dtype)
{
    if (dtype == FEEDFS_BOOL) {
        *value = *value != 0;
    } else if (!dtype_is_float(dtype)) {
        long double limit = ldexpl(1, 8 * (int)dtype_size(dtype) - is_signed(dtype));
        *value = rintl(*value) + 0;
        return *value < limit && *value >= (is_signed(dtype) ? -limit : 0);
    } else if (isfinite(*value) && *value != 0) {
        int bias = (1 << (formats[dtype].exponent_bits - 1)) - 1;
        int unit = (ilogbl(*value) < 1 - bias ? 1 - bias : ilogbl(*value)) - formats[dtype].digits + 1;
        *value = ldexpl(rintl(ldexpl(*value, -unit)), unit);
        *value *= fabsl(*value) >= ldexpl(2, bias) ? INFINITY : 1;
    }
    return true;
}

/* Bit patterns around the powers of two, where limits, ties and the special floats lie. */
static uint64_t draw_awkward(feedfs_dtype dtype)
{
    int width = 8 * (int)dtype_size(dtype);
    uint64_t bits =
        dtype_is_float(dtype) ? draw() << below((size_t)width) : (1 + below(4095)) << below((size_t)width);
    if (dtype_is_float(dtype) && below(2)) {
        int stored = formats[dtype].digits - 1;
        uint64_t top = ((uint64_t)1 << formats[dtype].exponent_bits) - 1;
        uint64_t exponents[] = {0, top, top / 2 + below(17), top / 2 + below(66), top / 2 - below(28)};
        bits = bits % ((uint64_t)1 << stored) | exponents[below(5)] << stored | below(2) << (width - 1);
    }
    if (!dtype_is_float(dtype) && below(2))
        bits = (uint64_t)1 << below((size_t)width);
    bits += below(3) - 1;
    return dtype_is_float(dtype) || below(2) ? bits : -bits;
}

/* Values that fit `to`, and small ones in some runs, since one large value ends a vector loop. */
static void fill(uint8_t *at, feedfs_dtype from, size_t count, feedfs_dtype to)
{
    long double limit = below(2) ? 1 << 24 : INFINITY;
    for (size_t i = 0; i < count;) {
        uint64_t bits = draw_awkward(from);
        long double value = value_at(memcpy(at + i * dtype_size(from), &bits, dtype_size(from)), from);
        i += (dtype_is_float(from) || fabsl(value) <= limit) && round_to(&value, to);
    }
}

static void check_cast(feedfs_dtype to, const uint8_t *src, feedfs_dtype from, size_t count)
{
    size_t fitting = 0, done = tables[0]->cast(wanted, to, src, from, count);
    for (; fitting < count; fitting++) {
        long double value = value_at(src + fitting * dtype_size(from), from), before = value;
        if (!round_to(&value, to))
            break;
        long double result = value_at(wanted + fitting * dtype_size(to), to);
        if (isnan(value) ? !isnan(result) : result != value || !signbit(result) != !signbit(value))
            fail_msg("%s %La to %s is %La, not %La", dtype_name(from), before, dtype_name(to), value, result);
    }
    assert_int_equal(done, fitting);
    for (size_t t = 0; t < table_count; t++) {
        uint8_t *out = output_of(count * dtype_size(to));
        assert_int_equal(tables[t]->cast(out, to, src, from, count), fitting);
        assert_memory_equal(out, wanted, fitting * dtype_size(to));
        assert_nothing_after(out + count * dtype_size(to));
    }
}

static void casts_round_once_and_find_the_first_misfit(void **state)
{
    (void)state;
    for (int pair = 0; pair < DTYPE_COUNT * DTYPE_COUNT; pair++) {
        feedfs_dtype from = pair / DTYPE_COUNT, to = pair % DTYPE_COUNT;
        for (int round = 0; round < 100; round++) {
            size_t count = below(50);
            uint8_t *src = input_of(count * dtype_size(from));
            fill(src, from, count, to);
            uint64_t any = draw_awkward(from);
            if (count > 0)
                memcpy(src + below(count) * dtype_size(from), &any, dtype_size(from));
            check_cast(to, src, from, count);
        }
    }
}

static void every_short_float_and_every_tie_between_two(void **state)
{
    (void)state;
    for (feedfs_dtype half = FEEDFS_FLOAT16; half <= FEEDFS_BFLOAT16; half++) {
        static float near_ties[3 << 16];
        static uint16_t all[1 << 16];
        for (size_t i = 0; i < COUNT_OF(all); i++)
            all[i] = (uint16_t)i;
        check_cast(FEEDFS_FLOAT32, (uint8_t *)all, half, COUNT_OF(all));
        for (size_t i = 0; i < COUNT_OF(near_ties); i++)
            near_ties[i] = float_from_bits(load_u32(wanted + i / 3 * 4) +
                                           (half == FEEDFS_FLOAT16 ? 0xfff : 0x7fff) + i % 3);
        check_cast(half, (uint8_t *)near_ties, FEEDFS_FLOAT32, COUNT_OF(near_ties));
    }
}

/* Exact-sized, so that AddressSanitizer sees a read past the promised entries. */
static float *draw_cycle(size_t period)
{
    float *entries = malloc((period + RESCALE_REPEAT) * sizeof *entries);
    assert_non_null(entries);
    for (size_t i = 0; i < period + RESCALE_REPEAT; i++)
        entries[i] = i < period ? (float)(1 + below(9999)) / 77 : entries[i - period];
    return entries;
}

/* A double rounded to float32 is what one float32 operation gives. */
static void rescale_by_doubles(const uint8_t *src, feedfs_dtype from, size_t count, const struct rescale *how)
{
    tables[0]->cast(wanted, FEEDFS_FLOAT32, src, from, count);
    for (size_t i = 0; i < count; i++) {
        double x = float_from_bits(load_u32(wanted + 4 * i)), operand = how->operand[i % how->period];
        x = how->normalize ? (float)(x - operand) / (double)how->divisor[i % how->period] : x * operand;
        store_u32(wanted + 4 * i, float_bits((float)x));
    }
}

static void rescale_multiplies_or_truly_divides(void **state)
{
    (void)state;
    for (int round = 0; round < 4000; round++) {
        feedfs_dtype from = below(4) ? below(DTYPE_COUNT) : FEEDFS_FLOAT32;
        size_t count = draw_count(), period = 1 + below(below(2) ? 4 : 70);
        float *operand = draw_cycle(period), *divisor = below(2) ? draw_cycle(period) : NULL;
        struct rescale how = {divisor != NULL, period, operand, divisor};
        uint8_t *src = input_of(count * dtype_size(from));
        fill(src, from, count, FEEDFS_FLOAT32);
        rescale_by_doubles(src, from, count, &how);
        for (size_t t = 0; t < table_count; t++) {
            uint8_t *out = output_of(4 * count);
            bool in_place = from == FEEDFS_FLOAT32 && round % 2;
            tables[t]->rescale(out, in_place ? memcpy(out, src, 4 * count) : src, from, count, &how);
            assert_memory_equal(out, wanted, 4 * count);
            assert_nothing_after(out + 4 * count);
        }
        free(operand);
        free(divisor);
    }
}

static void check_log1p(const uint8_t *src, size_t count)
{
    tables[0]->log1p(wanted, src, count);
    for (size_t i = 0; i < count; i++) {
        float x = float_from_bits(load_u32(src + 4 * i)), y = float_from_bits(load_u32(wanted + 4 * i));
        double exact = log1p(x);
        bool right = isnan(exact)                 ? isnan(y)
                     : isinf(exact) || exact == 0 ? float_bits(y) == float_bits((float)exact)
                                                  : fabs(y - exact) < ldexp(1, ilogb(exact) - 23);
        if (!right)
            fail_msg("log1p(%a) is %a, not %a", x, exact, y);
    }
    for (size_t t = 0; t < table_count; t++) {
        uint8_t *out = output_of(4 * count);
        tables[t]->log1p(out, below(2) ? memcpy(out, src, 4 * count) : src, count);
        assert_memory_equal(out, wanted, 4 * count);
        assert_nothing_after(out + 4 * count);
    }
}

static void log1p_is_within_one_ulp(void **state)
{
    (void)state;
    const float edges[] = {0,        -0.0f,     -1,  -1.0000001f, -0.99999994f,
                           INFINITY, -INFINITY, NAN, 0x1p-149f,   0x1.fffffep127f};
    check_log1p((const uint8_t *)edges, COUNT_OF(edges));
    for (int round = 0; round < 2000; round++) {
        size_t count = below(40);
        uint8_t *src = input_of(4 * count);
        fill(src, FEEDFS_FLOAT32, count, FEEDFS_FLOAT32);
        check_log1p(src, count);
    }
    /* With FEEDFS_EXHAUSTIVE set, every float32 is tried, which takes minutes. */
    uint64_t stride = getenv("FEEDFS_EXHAUSTIVE") ? 1 : 4099;
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        for (size_t i = 0; i < 4096; i++, bits += stride)
            store_u32(fenced + 4 * i, (uint32_t)bits);
        check_log1p(fenced, 4096);
    }
}

static void the_environment_forces_plain_kernels(void **state)
{
    (void)state;
    setenv("FEEDFS_SIMD", "none", 1);
    assert_string_equal(kernels_best()->name, "none");
    unsetenv("FEEDFS_SIMD");
    assert_ptr_equal(kernels_best(), tables[table_count - 1]);
}

static double cpu_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Prints what `call` takes with each table `k`, when it is made for `round` from 0 up. */
#define TIME(what, count, call)                                                                              \
    do {                                                                                                     \
        printf("%-28s %6zu", what, (size_t)(count));                                                         \
        for (size_t t = 0; t < table_count; t++) {                                                           \
            const struct kernels *k = tables[t];                                                             \
            size_t rounds = 20000000 / ((count) + 50);                                                       \
            double start = cpu_nanoseconds();                                                                \
            for (size_t round = 0; round < rounds; round++)                                                  \
                call;                                                                                        \
            printf(" %10.1f ns (%s)", (cpu_nanoseconds() - start) / (double)rounds, k->name);                \
        }                                                                                                    \
        putchar('\n');                                                                                       \
    } while (0)

/* On more lists than a branch predictor can learn. */
static void time_varints(const char *name, size_t count, size_t shortest, size_t longest)
{
    size_t starts[257] = {0};
    for (size_t list = 0, size = 0; list < 256; starts[++list] = size) {
        for (size_t i = 0; i < count; i++) {
            size_t length = shortest + below(longest - shortest + 1);
            put_varint(fenced + size, length);
            size += length;
        }
    }
#define LIST fenced + starts[round % 256], starts[round % 256 + 1] - starts[round % 256]
    TIME(name, count, k->decode_varints((int64_t *)(void *)got, k->count_varints(LIST), LIST));
}

static void time_cast(feedfs_dtype to, feedfs_dtype from, size_t count)
{
    char name[64];
    for (size_t i = 0; i < count; i++)
        wanted[i] = (uint8_t)below(128);
    tables[0]->cast(fenced, from, wanted, FEEDFS_UINT8, count);
    snprintf(name, sizeof name, "%s to %s", dtype_name(from), dtype_name(to));
    TIME(name, count, k->cast(got, to, fenced, from, count));
}

static void time_kernels(void)
{
    const size_t crc_sizes[] = {8, 100, 200, 300, 600, 1000, 2000, 4000, 100000},
                 counts[] = {1, 4, 13, 26, 264};
    for (size_t i = 0; i < COUNT_OF(crc_sizes); i++)
        TIME("crc32c", crc_sizes[i], k->crc32c(fenced, crc_sizes[i] + (round * 2654435761u >> 16) % 16));
    float *cycle = draw_cycle(3), *constant = draw_cycle(1);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        size_t count = counts[i];
        time_varints("varints of 1 to 3 bytes", count, 1, 3);
        time_varints("varints of 4 or 5 bytes", count, 4, 5);
        time_varints("varints of 1 to 10 bytes", count, 1, 10);
        time_cast(FEEDFS_INT32, FEEDFS_INT64, count);
        time_cast(FEEDFS_FLOAT32, FEEDFS_INT64, count);
        time_cast(FEEDFS_FLOAT16, FEEDFS_FLOAT32, count);
        time_cast(FEEDFS_BFLOAT16, FEEDFS_FLOAT32, count);
        TIME("log1p", count, k->log1p(got, fenced, count));
        TIME("scale uint8", count,
             k->rescale(got, fenced, FEEDFS_UINT8, count, &(struct rescale){false, 1, constant, NULL}));
        TIME("normalize uint8, 3 channels", count,
             k->rescale(got, fenced, FEEDFS_UINT8, count, &(struct rescale){true, 3, cycle, cycle}));
    }
    free(cycle);
    free(constant);
}

int main(int argc, char **argv)
{
    for (enum simd_level level = SIMD_NONE; level < COUNT_OF(tables); level++)
        if (kernels_at(level))
            tables[table_count++] = kernels_at(level);
    fenced = mmap(NULL, 2 * ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fenced == MAP_FAILED || mprotect(fenced + ROOM, ROOM, PROT_NONE) != 0)
        return 1;
    if (argc > 1 && strcmp(argv[1], "--time") == 0) {
        time_kernels();
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crc_is_castagnolis),
        cmocka_unit_test(copies_are_exact_at_any_alignment),
        cmocka_unit_test(varints_give_what_was_written),
        cmocka_unit_test(casts_round_once_and_find_the_first_misfit),
        cmocka_unit_test(every_short_float_and_every_tie_between_two),
        cmocka_unit_test(rescale_multiplies_or_truly_divides),
        cmocka_unit_test(log1p_is_within_one_ulp),
        cmocka_unit_test(the_environment_forces_plain_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
