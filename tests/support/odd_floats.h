/* A floating-point mode in which everything that a host can change is changed. */
#ifndef FEEDFS_TESTS_SUPPORT_ODD_FLOATS_H
#define FEEDFS_TESTS_SUPPORT_ODD_FLOATS_H

#include <fenv.h>
#include <stdint.h>

#ifdef __x86_64__
#include <xmmintrin.h>

/* Without the flags of exceptions that have happened. */
static inline uint64_t float_control(void)
{
    return _mm_getcsr() & ~0x3fU;
}

static inline void flush_to_zero(void)
{
    _mm_setcsr(_mm_getcsr() | 0x8040); /* results and operands */
}
#else
static inline uint64_t float_control(void)
{
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control;
}

static inline void flush_to_zero(void)
{
    /* Also for half precision, and with default NaNs and the other format of halves. */
    __asm__ volatile("msr fpcr, %0" : : "r"(float_control() | 7 << 24 | 1 << 19));
}
#endif

static inline void set_odd_floats(int traps)
{
    flush_to_zero();
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(traps);
}

#endif
