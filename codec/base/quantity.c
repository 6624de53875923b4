#include "codec/base/quantity.h"

#include <ctype.h>
#include <strings.h>

bool quantity_parse_count(struct slice digits, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < digits.size; i++)
        if (!isdigit(digits.data[i]) || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, digits.data[i] - '0', &sum))
            return false;
    *value = sum;
    return digits.size > 0;
}

/* K, M, G and T are powers of 1024, however they are spelled: 8g, 8GB, 8Gi, 8GiB. */
static bool parse_unit(const char *suffix, uint64_t *unit)
{
    static const char letters[] = "KMGT";
    const char *letter = *suffix ? strchr(letters, toupper((unsigned char)*suffix)) : NULL;
    *unit = letter ? UINT64_C(1) << 10 * (letter - letters + 1) : 1;
    if (letter)
        suffix += 1 + (suffix[1] == 'i');
    return !*suffix || strcasecmp(suffix, "B") == 0;
}

bool quantity_parse_size(const char *given, uint64_t *bytes)
{
    size_t digits = strspn(given, "0123456789");
    uint64_t whole, unit;
    if (!quantity_parse_count((struct slice){(const uint8_t *)given, digits}, &whole))
        return false;
    const char *at = given + digits;
    double fraction = 0, place = 1;
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at); at++)
            fraction += (*at - '0') * (place /= 10);
    if (!parse_unit(at, &unit) || saturating_product(whole, unit) > INT64_MAX || (unit == 1 && fraction > 0))
        return false;
    *bytes = whole * unit + (uint64_t)(fraction * (double)unit);
    return true;
}

bool quantity_take(const char **at, const char *prefix, size_t width, uint64_t *value)
{
    if (strncmp(*at, prefix, strlen(prefix)) != 0)
        return false;
    const char *start = *at + strlen(prefix);
    struct slice digits = {(const uint8_t *)start, strspn(start, "0123456789")};
    bool has_width = digits.size == width || (digits.size > width && *start != '0');
    if (!has_width || !quantity_parse_count(digits, value))
        return false;
    *at = start + digits.size;
    return true;
}
