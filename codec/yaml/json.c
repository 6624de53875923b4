#include "codec/yaml/json.h"

#include <stdlib.h>

/* The code unit of the \uXXXX at `at`, or 0. */
static uint32_t escaped_unit(struct slice text, size_t at)
{
    char digits[5] = "";
    if (at + 6 > text.size || text.data[at] != '\\' || text.data[at + 1] != 'u')
        return 0;
    memcpy(digits, text.data + at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtoul(digits, NULL, 16) : 0;
}

/* YAML has no surrogate pairs, and forbids or folds some characters that JSON allows bare. Returns where the
 * string ends, or 0 if it does not on this line. */
static size_t copy_string(struct slice text, size_t at, struct text *yaml)
{
    text_add(yaml, "\"");
    for (size_t size = 1; (at += size) < text.size;) {
        uint32_t c, high = escaped_unit(text, at), low = escaped_unit(text, at + 6);
        size = utf8_decode((struct slice){text.data + at, text.size - at}, &c);
        if (size == 0 || c == '\n' || c == '\r')
            return 0;
        if ((high & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00) {
            text_printf(yaml, "\\U%08x", 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff));
            size = 12;
        } else if (utf8_is_control(c) || c == 0xfffe || c == 0xffff) {
            text_printf(yaml, "\\u%04x", c);
        } else {
            size += c == '\\' && at + 1 < text.size;
            text_append(yaml, text.data + at, size);
        }
        if (c == '"')
            return at + 1;
    }
    return 0;
}

static size_t skip_space(struct slice text, size_t at)
{
    while (at < text.size && text.data[at] && strchr(" \t\r\n", text.data[at]))
        at++;
    return at;
}

/* YAML wants a key short and on the line of its colon, unless a "?" announces it. */
static size_t copy_key_or_string(struct slice text, size_t at, struct text *yaml)
{
    size_t mark = yaml->size;
    text_add(yaml, "  ");
    size_t end = copy_string(text, at, yaml), next = skip_space(text, end);
    if (end && next < text.size && text.data[next] == ':' && !yaml->failed)
        yaml->data[mark] = '?';
    return end;
}

bool json_as_yaml(struct slice text, struct text *yaml)
{
    size_t first = skip_space(text, 0);
    if (first == text.size || text.data[first] != '{')
        return false;
    uint8_t previous = 0;
    for (size_t at = 0; at < text.size;) {
        uint8_t c = text.data[at];
        if (c == '#' || c == '\'' || c == '?' || c == '!' || c == '&')
            return false;
        if (c == '"') {
            at = previous && strchr("{[,:", previous) ? copy_key_or_string(text, at, yaml) : 0;
            if (at == 0)
                return false;
        } else {
            text_append(yaml, c == '\t' ? (const uint8_t *)" " : &c, 1);
            at++;
        }
        if (c > ' ')
            previous = c;
    }
    return true;
}
