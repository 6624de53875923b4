#include "codec/base/portable.h"

#include <math.h>

double portable_log(double x)
{
    int exponent;
    double fraction = frexp(x, &exponent), t = (fraction - 1) / (fraction + 1), sum = 0;
    for (int n = 39; n >= 1; n -= 2)
        sum = sum * t * t + 1.0 / n;
    return exponent * M_LN2 + 2 * t * sum;
}

double portable_exp(double x)
{
    x = fmin(fmax(x, -750), 750); /* past the range of a double, but not that of an int */
    double exponent = rint(x / M_LN2), rest = x - exponent * M_LN2, sum = 1;
    for (int n = 14; n >= 1; n--)
        sum = 1 + sum * rest / n;
    return ldexp(sum, (int)exponent);
}

/* The sine of the angle with so many right angles added. A right angle is taken off in two parts, of which
 * the first is short enough to round nothing. */
static double sine_after_quarters(double degrees, int quarters)
{
    double radians = fmod(degrees, 360) * (M_PI / 180), nearest = rint(radians / M_PI_2);
    double x = radians - nearest * 0x1.921fb544p0 - nearest * 0x1.0b4611a626331p-34;
    quarters = (quarters + (int)nearest + 4) % 4;
    bool is_cosine = quarters % 2 == 1;
    double sum = 1;
    for (int n = is_cosine ? 20 : 21; n >= 2; n -= 2)
        sum = 1 - sum * x * x / (n * (n - 1));
    sum = is_cosine ? sum : sum * x;
    return quarters < 2 ? sum : -sum;
}

double portable_sin_degrees(double degrees)
{
    return sine_after_quarters(degrees, 0);
}

double portable_cos_degrees(double degrees)
{
    return sine_after_quarters(degrees, 1);
}

/* Marsaglia's polar method. */
double rng_normal(struct rng *rng)
{
    for (;;) {
        double x = 2 * rng_unit(rng) - 1, y = 2 * rng_unit(rng) - 1, square = x * x + y * y;
        if (square > 0 && square < 1)
            return x * sqrt(-2 * portable_log(square) / square);
    }
}
