/* Integers as decimal text. With snprintf, hashing integer ids takes 2.7 times the CPU time. */
#ifndef FEEDFS_CODEC_BASE_DECIMAL_H
#define FEEDFS_CODEC_BASE_DECIMAL_H

#include "codec/base/base.h"

#define DECIMAL_SIZE 20 /* of any 64-bit integer, with its sign */

/* The text ends where `buffer` does. */
static inline struct slice decimal_unsigned(uint8_t buffer[DECIMAL_SIZE], uint64_t value)
{
    uint8_t *at = buffer + DECIMAL_SIZE;
    do {
        *--at = '0' + value % 10;
        value /= 10;
    } while (value);
    return (struct slice){at, buffer + DECIMAL_SIZE - at};
}

static inline struct slice decimal_signed(uint8_t buffer[DECIMAL_SIZE], int64_t value)
{
    size_t size = decimal_unsigned(buffer, value < 0 ? -(uint64_t)value : (uint64_t)value).size;
    if (value < 0)
        buffer[DECIMAL_SIZE - ++size] = '-';
    return (struct slice){buffer + DECIMAL_SIZE - size, size};
}

#endif
