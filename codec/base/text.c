#include "codec/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

void text_clear(struct text *text)
{
    text->size = 0;
    if (text->data)
        text->data[0] = '\0';
}

static bool reserve(struct text *text, size_t more)
{
    if (text->failed)
        return false;
    if (text->capacity - text->size > more)
        return true;
    size_t capacity = max_u64(2 * text->capacity, text->size + more + 64);
    char *data = realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void text_append(struct text *text, const void *bytes, size_t size)
{
    if (size == 0 || !reserve(text, size))
        return;
    memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_vprintf(struct text *text, const char *format, va_list args)
{
    char small[256];
    va_list again;
    va_copy(again, args);
    int size = vsnprintf(small, sizeof small, format, args);
    if (size < 0)
        text->failed = true;
    else if ((size_t)size < sizeof small)
        text_append(text, small, size);
    else if (reserve(text, size))
        text->size += vsnprintf(text->data + text->size, (size_t)size + 1, format, again);
    va_end(again);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vprintf(text, format, args);
    va_end(args);
}

static const uint32_t SMALLEST_OF_SIZE[] = {0, 0, 0x80, 0x800, 0x10000};

size_t utf8_decode(struct slice bytes, uint32_t *code_point)
{
    if (bytes.size == 0)
        return 0;
    uint8_t lead = bytes.data[0];
    *code_point = lead;
    if (lead < 0x80)
        return 1;
    size_t size = __builtin_clz(~((uint32_t)lead << 24)); /* the leading ones */
    if (size < 2 || size > 4 || size > bytes.size)
        return 0;
    uint32_t value = lead & (0x7f >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes.data[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes.data[i] & 0x3f);
    }
    if (value < SMALLEST_OF_SIZE[size] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    *code_point = value;
    return size;
}

size_t utf8_encode(uint32_t code_point, char *out)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = 4;
    while (code_point < SMALLEST_OF_SIZE[size])
        size--;
    for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(leads[size] | code_point);
    return size;
}

bool utf8_valid(struct slice bytes)
{
    uint32_t code_point;
    for (size_t at = 0, size; at < bytes.size; at += size) {
        size = utf8_decode((struct slice){bytes.data + at, bytes.size - at}, &code_point);
        if (size == 0)
            return false;
    }
    return true;
}

bool utf8_is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);
}

void text_printable(struct text *text, struct slice bytes)
{
    uint32_t code_point;
    for (size_t at = 0; at < bytes.size;) {
        size_t size = utf8_decode((struct slice){bytes.data + at, bytes.size - at}, &code_point);
        if (size == 0 || utf8_is_control(code_point)) {
            text_printf(text, "\\x%02x", bytes.data[at++]);
        } else {
            text_append(text, bytes.data + at, size);
            at += size;
        }
    }
}

void text_json_string(struct text *text, struct slice bytes)
{
    uint32_t code_point;
    text_add(text, "\"");
    for (size_t at = 0; at < bytes.size;) {
        size_t size = utf8_decode((struct slice){bytes.data + at, bytes.size - at}, &code_point);
        if (size == 0)
            text_add(text, "\\ufffd");
        else if (code_point == '"' || code_point == '\\')
            text_printf(text, "\\%c", (char)code_point);
        else if (code_point == '\n')
            text_add(text, "\\n");
        else if (utf8_is_control(code_point))
            text_printf(text, "\\u%04x", code_point);
        else
            text_append(text, bytes.data + at, size);
        at += size ? size : 1;
    }
    text_add(text, "\"");
}

void text_real(struct text *text, double value, bool single)
{
    if (!isfinite(value)) {
        text_add(text, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    char digits[40];
    for (int precision = single ? 6 : 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (single ? strtof(digits, NULL) == (float)value : strtod(digits, NULL) == value)
            break;
    }
    text_add(text, digits);
}
