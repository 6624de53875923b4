#include "codec/base/base64.h"

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct text *text, struct slice bytes)
{
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t taken = min_u64(3, bytes.size - at);
        uint32_t group = 0;
        for (size_t i = 0; i < taken; i++)
            group |= (uint32_t)bytes.data[at + i] << (16 - 8 * i);
        char digits[] = "====";
        for (size_t i = 0; i <= taken; i++)
            digits[i] = ALPHABET[group >> (18 - 6 * i) & 63];
        text_append(text, digits, 4);
    }
}

feedfs_status base64_decode(struct slice digits, enum base64_dialect dialect, struct slice *bytes,
                            struct arena *arena, feedfs_error *err)
{
    uint8_t *out = arena_zeroed(arena, digits.size + 1, 1);
    if (!out)
        return error_nomem(err);
    size_t size = 0;
    uint32_t group = 0, bits = 0;
    bool padded = false;
    for (size_t at = 0; at < digits.size; at++) {
        int digit = digits.data[at];
        padded |= digit == '=';
        if (digit == '=' || digit == '\n' || digit == '\r' || (dialect == BASE64_YAML && digit <= ' '))
            continue;
        if (dialect == BASE64_JSON && (digit == '-' || digit == '_'))
            digit = digit == '-' ? '+' : '/';
        const char *found = strchr(ALPHABET, digit);
        if (!found || !digit || padded)
            return error_set(err, FEEDFS_ERR_DATA, "not base64 at character %zu", at + 1);
        group = group << 6 | (uint32_t)(found - ALPHABET);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            out[size++] = group >> bits;
        }
    }
    if (bits == 6)
        return error_set(err, FEEDFS_ERR_DATA, "the base64 text is cut short");
    *bytes = (struct slice){out, size};
    return FEEDFS_OK;
}
