#include "codec/base/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

void digest_add(struct digest *digest, const void *bytes, size_t size)
{
    XXH128_hash_t piece = XXH3_128bits(bytes, size);
    uint64_t both[] = {digest->low, digest->high, piece.low64, piece.high64};
    XXH128_hash_t joined = XXH3_128bits(both, sizeof both);
    *digest = (struct digest){joined.low64, joined.high64};
}

void digest_add_number(struct digest *digest, uint64_t number)
{
    digest_add(digest, &number, sizeof number);
}

void digest_add_string(struct digest *digest, const char *string)
{
    digest_add(digest, string, strlen(string));
}

void digest_hex(struct digest digest, char hex[DIGEST_HEX_SIZE])
{
    snprintf(hex, DIGEST_HEX_SIZE, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}

bool digest_is_hex(const char *text)
{
    return strspn(text, "0123456789abcdef") == DIGEST_HEX_SIZE - 1;
}

struct digest digest_from_hex(const char *text)
{
    char high[17] = {0};
    memcpy(high, text, 16);
    return (struct digest){.low = strtoull(text + 16, NULL, 16), .high = strtoull(high, NULL, 16)};
}
