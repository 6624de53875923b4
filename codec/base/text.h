/* A growing buffer of text, and the escapes that keep users' bytes from being read as anything but text. */
#ifndef FEEDFS_CODEC_BASE_TEXT_H
#define FEEDFS_CODEC_BASE_TEXT_H

#include <stdarg.h>

#include "codec/base/base.h"

/* Starts as {0}. After a failed allocation `failed` stays set and appends do nothing, so check it once. */
struct text {
    char *data; /* ends in a NUL that `size` does not count; NULL while empty */
    size_t size, capacity;
    bool failed;
};

void text_free(struct text *text);
void text_clear(struct text *text); /* keeps the memory, and `failed` */
void text_append(struct text *text, const void *bytes, size_t size);
void text_add(struct text *text, const char *string);
PRINTF_LIKE(2) void text_printf(struct text *text, const char *format, ...);
__attribute__((format(printf, 2, 0))) void text_vprintf(struct text *text, const char *format, va_list args);

/* For terminals and logs: control characters, direction overrides and invalid UTF-8 become \xNN. */
void text_printable(struct text *text, struct slice bytes);

/* A JSON string with its quotes, safe for terminals too. A byte of invalid UTF-8 becomes U+FFFD. */
void text_json_string(struct text *text, struct slice bytes);

/* The shortest decimal form that reads back as `value`; "nan", "inf" or "-inf" otherwise. With `single`,
 * it reads back as the same float32. The thread must have the "C" locale, as it does in the plain mode. */
void text_real(struct text *text, double value, bool single);

static inline const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

static inline struct slice text_slice(const struct text *text)
{
    return (struct slice){(const uint8_t *)text_string(text), text->size};
}

/* The size of the character that starts `bytes`, or 0 if none does. */
size_t utf8_decode(struct slice bytes, uint32_t *code_point);
bool utf8_valid(struct slice bytes);

/* Returns how many bytes it wrote, at most 4. */
size_t utf8_encode(uint32_t code_point, char *out);

/* Whether a terminal might act on the character instead of showing it. */
bool utf8_is_control(uint32_t code_point);

#endif
