/* 128-bit digests (XXH3) that name contents: fingerprints and cache keys. */
#ifndef FEEDFS_CODEC_BASE_DIGEST_H
#define FEEDFS_CODEC_BASE_DIGEST_H

#include "codec/base/base.h"

struct digest {
    uint64_t low, high;
};

#define DIGEST_HEX_SIZE 33

/* Folds more bytes into a digest, which starts as {0}. Where one piece ends and the next begins counts. */
void digest_add(struct digest *digest, const void *bytes, size_t size);
void digest_add_number(struct digest *digest, uint64_t number);
void digest_add_string(struct digest *digest, const char *string);

/* Adds the numbers as one piece. */
#define DIGEST_ADD_NUMBERS(digest, ...)                                                                      \
    digest_add(digest, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

void digest_hex(struct digest digest, char hex[DIGEST_HEX_SIZE]);

/* Whether `text` starts with what digest_hex writes, and no further digit. */
bool digest_is_hex(const char *text);

/* For a text that passed digest_is_hex. */
struct digest digest_from_hex(const char *text);

/* Its bytes, as the key of a string_map. */
static inline struct slice digest_slice(const struct digest *digest)
{
    return (struct slice){(const uint8_t *)digest, sizeof *digest};
}

static inline bool digest_equal(struct digest a, struct digest b)
{
    return a.low == b.low && a.high == b.high;
}

#endif
