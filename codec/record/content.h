/* Tells what kind of file a string holds, by the marks that formats start with. */
#ifndef FEEDFS_CODEC_RECORD_CONTENT_H
#define FEEDFS_CODEC_RECORD_CONTENT_H

#include "codec/base/error.h"

/* The formats that a step decodes. */
enum content_format {
    CONTENT_OTHER,
    CONTENT_JPEG,
    CONTENT_PNG,
    CONTENT_WEBP,
    CONTENT_BMP,
    CONTENT_GIF,
    CONTENT_TIFF,
    CONTENT_WAV,
    CONTENT_RIFX,
    CONTENT_RF64,
    CONTENT_WAVE64,
    CONTENT_AIFF,
    CONTENT_AU,
    CONTENT_SPHERE,
    CONTENT_FLAC,
    CONTENT_OGG,
    CONTENT_MP3,
};

struct content {
    const char *name; /* fits "the string is ...": "HEIC", "a NumPy .npy file". NULL if it is not known */
    const char *step; /* that reads it, or NULL */
    enum content_format format;
};

/* Looks at a few bytes, so the file may still be damaged. Raw numbers are very seldom taken for a file. */
struct content content_of(struct slice bytes);

/* Rules out most texts much faster than content_of, by the first two bytes of each mark. */
struct content_sieve {
    uint64_t pairs[256][4]; /* for a first byte, a bit for each second one */
    size_t places[8], place_count;
};

void content_sieve_init(struct content_sieve *sieve);

/* False only if content_of would give no name. */
static inline bool content_sieve_passes(const struct content_sieve *sieve, struct slice bytes)
{
    bool passes = false;
    for (size_t i = 0; i < sieve->place_count; i++) {
        size_t at = sieve->places[i];
        if (at + 2 <= bytes.size)
            passes |= sieve->pairs[bytes.data[at]][bytes.data[at + 1] / 64] >> bytes.data[at + 1] % 64 & 1;
    }
    return passes;
}

/* The one of that name which content_of may give, or one without a name. */
struct content content_named(struct slice name);

static inline const char *content_name(struct slice bytes)
{
    return content_of(bytes).name;
}

/* What follows the ID3 tags that some sound files start with. */
struct slice content_past_tags(struct slice bytes);

/* Fills `err` with FEEDFS_ERR_DATA, for a string that is no `wanted`, such as "WAV file". It says what the
 * string is instead, and which step reads that. */
void content_refuse(struct slice bytes, const char *wanted, feedfs_error *err);

/* Returns `status`. If that is a bad record and the string is a known kind of file, it says so first. */
feedfs_status content_blame(struct slice bytes, feedfs_status status, feedfs_error *err);

#endif
