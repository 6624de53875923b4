#include "fs/infer/string_contents.h"

#include <stdio.h>

#include "codec/base/text.h"
#include "codec/image/probe.h"
#include "codec/record/tensor_proto.h"
#include "codec/record/wav.h"
#include "codec/sound/sound.h"

#define TEXT_SAMPLE 128
#define SMALLEST_FILE 12
#define TEXTS_TRIED 64 /* for the marks of files, before a feature counts as plain text */
#define TENSOR_DTYPE_TAG 0x08

/* Bright pixels have no control characters, but make little valid UTF-8. Text in Latin-1 mostly does. */
static bool is_binary(struct slice string)
{
    size_t invalid = 0;
    for (size_t i = 0, step; i < string.size && i < TEXT_SAMPLE; i += step ? step : 1) {
        uint32_t c = string.data[i];
        if (c < ' ' && (c < '\t' || c > '\r'))
            return true;
        step = c < 0x80 ? 1 : utf8_decode((struct slice){string.data + i, string.size - i}, &c);
        invalid += step == 0;
    }
    return invalid > TEXT_SAMPLE / 4;
}

static bool starts_as_zlib(struct slice string)
{
    return string.size >= 8 && string.data[0] == 0x78 && (string.data[0] << 8 | string.data[1]) % 31 == 0;
}

static void add_unread(struct unread_files *unread, struct content content, uint64_t count)
{
    struct unread_kind *kind = unread->kinds, *end = kind + MOST_UNREAD_KINDS;
    while (kind < end && kind->count > 0 && strcmp(kind->content.name, content.name) != 0)
        kind++;
    if (kind < end)
        *kind = (struct unread_kind){content, kind->count + count};
}

static void keep_cause(struct unread_files *unread, const char *cause)
{
    if (!*unread->cause)
        snprintf(unread->cause, sizeof unread->cause, "%.*s", LONGEST_CAUSE - 1, cause);
}

static feedfs_status add_picture(struct picture_contents *pictures, struct slice string, feedfs_error *err)
{
    struct picture_info info;
    feedfs_status status = picture_probe(&info, string, err);
    pictures->broken += status != FEEDFS_OK;
    TRY(status);
    size_stats_add(&pictures->heights, info.height);
    size_stats_add(&pictures->widths, info.width);
    size_stats_add(&pictures->channels, info.channels);
    size_stats_add(&pictures->dtypes, info.dtype);
    pictures->formats |= UINT32_C(1) << info.format;
    pictures->alphas += info.channels == 2 || info.channels == 4;
    pictures->palettes += info.has_palette;
    pictures->plain_greys += !info.has_palette && info.channels == 1;
    pictures->odd_dtypes += info.dtype != FEEDFS_UINT8 && info.dtype != FEEDFS_UINT16;
    return FEEDFS_OK;
}

static void add_rate(struct sound_contents *sounds, struct rate_count more)
{
    struct rate_count *known = sounds->by_rate, *end = known + MOST_RATES;
    while (known < end && known->count > 0 && known->rate != more.rate)
        known++;
    if (known < end)
        *known = (struct rate_count){more.rate, known->count + more.count};
}

static feedfs_status add_sound(struct sound_contents *sounds, struct slice string, enum content_format format,
                               feedfs_error *err)
{
    struct wav wav;
    struct sound_info info;
    if (format == CONTENT_WAV && wav_probe(&wav, string, NULL) == FEEDFS_OK) {
        info = (struct sound_info){.rate = wav.rate, .channels = wav.channels, .frames = wav.frames};
        sounds->wavs++;
    } else {
        feedfs_status status = sound_probe(&info, string, err);
        sounds->broken += status != FEEDFS_OK;
        TRY(status);
    }
    size_stats_add(&sounds->channels, info.channels);
    size_stats_add(&sounds->rates, info.rate);
    add_rate(sounds, (struct rate_count){info.rate, 1});
    size_stats_add(&sounds->frames, info.frames);
    return FEEDFS_OK;
}

static void add_tensor(struct string_contents *contents, struct slice string)
{
    struct tensor_proto tensor;
    if (tensor_proto_probe(&tensor, string, NULL) != FEEDFS_OK)
        return;
    size_stats_add(&contents->tensors.dtypes, tensor.dtype);
    size_stats_add(&contents->tensors.ranks, tensor.rank);
    for (int axis = 0; axis < tensor.rank; axis++)
        size_stats_add(&contents->tensors.dims[axis], tensor.dims[axis]);
    contents->tensors.convincing += tensor.content.size > 0 || (string.size > 6 && string.data[2] == 0x12);
}

bool string_contents_add(struct string_contents *contents, struct slice string,
                         const struct content_sieve *sieve)
{
    size_stats_add(&contents->sizes, string.size);
    bool binary = is_binary(string);
    bool is_plain_text =
        sieve ? !content_sieve_passes(sieve, string)
              : contents->sizes.count > TEXTS_TRIED && contents->binary + contents->unread.count == 0;
    if (!binary && (string.size < SMALLEST_FILE || is_plain_text))
        return true;
    struct content content = content_of(string);
    contents->binary += binary || content.step;
    contents->marked_texts += !binary && content.name;
    if (!content.name || (content.step && content.format == CONTENT_OTHER)) {
        contents->compressed += binary && (content.name || starts_as_zlib(string));
        if (string.data[0] == TENSOR_DTYPE_TAG)
            add_tensor(contents, string);
        return true;
    }
    feedfs_status status = FEEDFS_ERR_DATA;
    if (content.format != CONTENT_OTHER) {
        feedfs_error why;
        status = content.format < CONTENT_WAV ? add_picture(&contents->pictures, string, &why)
                                              : add_sound(&contents->sounds, string, content.format, &why);
        if (status != FEEDFS_OK)
            keep_cause(&contents->unread, why.message);
    }
    if (status != FEEDFS_OK) {
        contents->unread.count++;
        add_unread(&contents->unread, content, 1);
    }
    return status != FEEDFS_ERR_NOMEM;
}

static void merge_pictures(struct picture_contents *pictures, const struct picture_contents *other)
{
    size_stats_merge(&pictures->heights, other->heights);
    size_stats_merge(&pictures->widths, other->widths);
    size_stats_merge(&pictures->channels, other->channels);
    size_stats_merge(&pictures->dtypes, other->dtypes);
    pictures->formats |= other->formats;
    pictures->alphas += other->alphas;
    pictures->palettes += other->palettes;
    pictures->plain_greys += other->plain_greys;
    pictures->odd_dtypes += other->odd_dtypes;
    pictures->broken += other->broken;
}

static void merge_sounds(struct sound_contents *sounds, const struct sound_contents *other)
{
    size_stats_merge(&sounds->channels, other->channels);
    size_stats_merge(&sounds->rates, other->rates);
    for (size_t i = 0; i < MOST_RATES && other->by_rate[i].count > 0; i++)
        add_rate(sounds, other->by_rate[i]);
    size_stats_merge(&sounds->frames, other->frames);
    sounds->wavs += other->wavs;
    sounds->broken += other->broken;
}

void string_contents_merge(struct string_contents *contents, const struct string_contents *other)
{
    size_stats_merge(&contents->sizes, other->sizes);
    contents->binary += other->binary;
    contents->compressed += other->compressed;
    contents->marked_texts += other->marked_texts;
    merge_pictures(&contents->pictures, &other->pictures);
    merge_sounds(&contents->sounds, &other->sounds);
    contents->unread.count += other->unread.count;
    keep_cause(&contents->unread, other->unread.cause);
    for (size_t i = 0; i < MOST_UNREAD_KINDS && other->unread.kinds[i].count > 0; i++)
        add_unread(&contents->unread, other->unread.kinds[i].content, other->unread.kinds[i].count);
    size_stats_merge(&contents->tensors.dtypes, other->tensors.dtypes);
    size_stats_merge(&contents->tensors.ranks, other->tensors.ranks);
    for (int axis = 0; axis < MAX_RANK; axis++)
        size_stats_merge(&contents->tensors.dims[axis], other->tensors.dims[axis]);
    contents->tensors.convincing += other->tensors.convincing;
}

bool string_contents_ignore_cuts(const struct string_contents *contents)
{
    uint64_t most_plain = contents->sizes.count - max_u64(contents->binary, contents->unread.count);
    bool lists_have_room = !contents->unread.kinds[MOST_UNREAD_KINDS - 1].count &&
                           !contents->sounds.by_rate[MOST_RATES - 1].count;
    return lists_have_room && (contents->marked_texts == 0 || most_plain < TEXTS_TRIED);
}
