#include "codec/steps/draw.h"

void describe_region(const struct op *op, const struct draw *draw, struct text *json)
{
    (void)op;
    text_printf(json,
                ", \"top\": %" PRId64 ", \"left\": %" PRId64 ", \"height\": %" PRId64 ", \"width\": %" PRId64,
                draw->region.top, draw->region.left, draw->region.height, draw->region.width);
}

void describe_real(struct text *json, const char *name, double value)
{
    text_printf(json, ", \"%s\": ", name);
    text_real(json, value, false);
}
