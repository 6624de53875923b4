#include "codec/yaml/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/base/base64.h"

#define LONGEST_NUMBER 400
#define LONGEST_SIMPLE_KEY 1000 /* YAML looks no further for the colon */

static bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static int lower(int c)
{
    return c >= 'A' && c <= 'Z' ? c + 'a' - 'A' : c;
}

/* In lower case, without the underscores between digits. */
static bool tidy_number(struct slice text, char tidy[LONGEST_NUMBER + 1])
{
    if (text.size == 0 || text.size > LONGEST_NUMBER)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] <= ' ')
            return false;
        bool inner = i > 0 && i + 1 < text.size && is_digit(text.data[i - 1]) && is_digit(text.data[i + 1]);
        if (text.data[i] != '_' || !inner)
            *tidy++ = (char)lower(text.data[i]);
    }
    *tidy = '\0';
    return true;
}

static bool read_magnitude(const char *digits, uint64_t *magnitude)
{
    bool hex = digits[0] == '0' && digits[1] == 'x';
    if (hex)
        digits += 2;
    if (!*digits || digits[strspn(digits, hex ? "0123456789abcdef" : "0123456789")])
        return false;
    errno = 0;
    *magnitude = strtoull(digits, NULL, hex ? 16 : 10);
    return errno == 0;
}

static bool read_real(const char *digits, double *value)
{
    char *end;
    *value = strtod(digits, &end);
    if (end != digits && end[0] == '/' && is_digit(end[1]))
        *value /= strtod(end + 1, &end);
    return end != digits && !*end && isfinite(*value);
}

bool scalar_read_number(struct slice text, struct spec_number *number)
{
    char tidy[LONGEST_NUMBER + 1] = "";
    if (!tidy_number(text, tidy))
        return false;
    bool negative = tidy[0] == '-';
    const char *digits = tidy + (negative || tidy[0] == '+'), *word = digits + (digits[0] == '.');
    uint64_t magnitude;
    *number = (struct spec_number){0};
    if (read_magnitude(digits, &magnitude) && magnitude <= (uint64_t)INT64_MAX + negative) {
        number->is_integer = true;
        number->integer = (int64_t)(negative ? 0 - magnitude : magnitude);
        number->real = (double)number->integer;
    } else if (strcmp(word, "inf") == 0 || strcmp(word, "infinity") == 0) {
        number->real = negative ? -INFINITY : INFINITY;
    } else if (strcmp(word, "nan") == 0) {
        number->real = NAN;
    } else {
        return read_real(tidy, &number->real);
    }
    return true;
}

bool scalar_read_count(struct slice text, uint64_t *count)
{
    char tidy[LONGEST_NUMBER + 1] = "";
    double real;
    if (!tidy_number(text, tidy))
        return false;
    if (read_magnitude(tidy, count))
        return true;
    if (!read_real(tidy, &real) || real < 0 || real > 0x1p53 || real != floor(real))
        return false;
    *count = (uint64_t)real;
    return true;
}

void scalar_print_real(struct text *out, double value, bool single)
{
    if (!isfinite(value)) {
        text_printf(out, "%s.%s", value < 0 ? "-" : "", isnan(value) ? "nan" : "inf");
        return;
    }
    struct text shortest = {0};
    text_real(&shortest, value, single);
    const char *digits = text_string(&shortest), *exponent = strchrnul(digits, 'e');
    text_printf(out, "%.*s%s%s", (int)(exponent - digits), digits, strchr(digits, '.') ? "" : ".0", exponent);
    out->failed |= shortest.failed;
    text_free(&shortest);
}

void scalar_print_number(struct text *out, struct spec_number number)
{
    if (number.is_integer)
        text_printf(out, "%" PRId64, number.integer);
    else
        scalar_print_real(out, number.real, false);
}

static void print_binary(struct text *out, struct slice bytes)
{
    text_add(out, "!!binary \"");
    base64_encode(out, bytes);
    text_add(out, "\"");
}

void scalar_print_quoted(struct text *out, struct slice bytes)
{
    if (!utf8_valid(bytes)) {
        print_binary(out, bytes);
        return;
    }
    text_add(out, "\"");
    for (size_t at = 0, size; at < bytes.size; at += size) {
        uint32_t c;
        size = utf8_decode((struct slice){bytes.data + at, bytes.size - at}, &c);
        if (c == '"' || c == '\\')
            text_printf(out, "\\%c", (char)c);
        else if (utf8_is_control(c) || c == 0xfeff || c == 0xfffe || c == 0xffff)
            text_printf(out, "\\u%04x", c);
        else
            text_append(out, bytes.data + at, size);
    }
    text_add(out, "\"");
}

static bool can_stand_bare(struct slice bytes)
{
    static const char *const words[] = {"null", "true", "false", "yes", "no",
                                        "on",   "off",  "nan",   "inf", "infinity"};
    char start[10] = "";
    for (size_t i = 0; i < bytes.size; i++) {
        int c = lower(bytes.data[i]);
        if (!(c >= 'a' && c <= 'z') && c != '_' && (i == 0 || c == 0 || !strchr("0123456789/.-*", c)))
            return false;
        if (i + 1 < sizeof start)
            start[i] = (char)c;
    }
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcmp(start, words[i]) == 0)
            return false;
    }
    return bytes.size > 0;
}

void scalar_print_text(struct text *out, struct slice bytes)
{
    if (can_stand_bare(bytes))
        text_append(out, bytes.data, bytes.size);
    else
        scalar_print_quoted(out, bytes);
}

void scalar_print_feature(struct text *out, struct slice name)
{
    if (slice_equal(name, slice_of("@record")) || slice_equal(name, slice_of("@bytes")))
        print_binary(out, name);
    else
        scalar_print_text(out, name);
}

void scalar_print_key(struct text *out, int indent, struct slice key)
{
    struct text printed = {0};
    scalar_print_text(&printed, key);
    if (printed.size > LONGEST_SIMPLE_KEY)
        text_printf(out, "%*s? %s\n%*s:", indent, "", text_string(&printed), indent, "");
    else
        text_printf(out, "%*s%s:", indent, "", text_string(&printed));
    out->failed |= printed.failed;
    text_free(&printed);
}
