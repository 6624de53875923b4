#include "tools/cli/inspect/shares.h"

#include <inttypes.h>
#include <math.h>

#define FEWEST_CLASSES 4 /* any list of three has at most two values above its least */
#define SUM_SLACK 0.02   /* for bfloat16 */

static double share_at(const struct shown_column *column, uint64_t index)
{
    return (double)value_at(column->values, column->tensor->dtype, index);
}

bool shares_describe(const struct shown_column *column, uint64_t row, struct text *out)
{
    if (column->depth != 1 || !dtype_is_float(column->tensor->dtype))
        return false;
    struct shown_span all = column_children(column, 0, row);
    double least = INFINITY, most = 0, sum = 0;
    for (uint64_t i = all.begin; i < all.end; i++) {
        least = fmin(least, share_at(column, i));
        most = fmax(most, share_at(column, i));
        sum += share_at(column, i);
    }
    if (all.end - all.begin < FEWEST_CLASSES || least < 0 || most >= 1 || !(fabs(sum - 1) <= SUM_SLACK))
        return false;
    uint64_t places[2];
    size_t count = 0;
    for (uint64_t i = all.begin; i < all.end; i++) {
        if (share_at(column, i) == least)
            continue;
        if (count == COUNT_OF(places))
            return false;
        places[count++] = i;
    }
    size_t first = count == 2 && share_at(column, places[0]) < most ? 1 : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t place = places[(first + i) % count];
        text_printf(out, "%s%" PRIu64 "=%.0f%%", i ? " " : "", place - all.begin,
                    100 * share_at(column, place));
    }
    return count > 0;
}
