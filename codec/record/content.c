#include "codec/record/content.h"

#include <assert.h>
#include <strings.h>

#include "codec/record/tensor_proto.h"

#define QUOTED_BYTES 40

struct mark {
    size_t at, size;
    const char *bytes;
};

#define MARK(at, bytes)                                                                                      \
    {                                                                                                        \
        at, sizeof(bytes) - 1, bytes                                                                         \
    }

static bool has_mark(struct slice file, struct mark mark)
{
    return !mark.size || (file.size >= mark.at + mark.size && file.data[mark.at] == (uint8_t)*mark.bytes &&
                          memcmp(file.data + mark.at, mark.bytes, mark.size) == 0);
}

static bool is_one_of(uint8_t byte, const char *set)
{
    return byte && strchr(set, byte);
}

static bool has_bmp_header(struct slice file)
{
    uint32_t size = file.size >= 18 ? load_u32(file.data + 14) : 0;
    return size == 12 || size == 16 || size == 40 || size == 52 || size == 56 || size == 64 || size == 108 ||
           size == 124;
}

/* After the "P": the kind, white space, and then a comment, a size or PAM's first key. */
static bool has_pnm_header(struct slice file)
{
    if (file.size < 8 || !is_one_of(file.data[1], "1234567Ff") || !is_one_of(file.data[2], " \r\n"))
        return false;
    size_t at = 3;
    while (at < file.size && is_one_of(file.data[at], "0123456789 \t\r"))
        at++;
    return at < file.size && (file.data[at] == '#' || (file.data[at] == '\n' && at > 3) ||
                              has_mark(file, (struct mark)MARK(at, "WIDTH")));
}

/* The size of the frame of MPEG layer 3 that starts there, or 0. */
static size_t mp3_frame_size(struct slice file, size_t at)
{
    static const uint16_t kilobits[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}};
    static const uint32_t rates[4][4] = {
        {11025, 12000, 8000}, {0}, {22050, 24000, 16000}, {44100, 48000, 32000}};
    if (at + 4 > file.size || file.data[at] != 0xff || (file.data[at + 1] & 0xe6) != 0xe2)
        return 0;
    unsigned version = file.data[at + 1] >> 3 & 3, speeds = file.data[at + 2], is_first = version == 3;
    uint32_t bits = 1000u * kilobits[is_first][speeds >> 4], rate = rates[version][speeds >> 2 & 3];
    return bits && rate ? (is_first ? 144 : 72) * bits / rate + (speeds >> 1 & 1) : 0;
}

/* The same for layer 2, whose frames always hold 1152 samples. */
static size_t mp2_frame_size(struct slice file, size_t at)
{
    static const uint16_t kilobits[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384}};
    static const uint32_t rates[2][4] = {{22050, 24000, 16000}, {44100, 48000, 32000}};
    if (at + 4 > file.size || file.data[at] != 0xff || (file.data[at + 1] & 0xf6) != 0xf4)
        return 0;
    unsigned is_first = file.data[at + 1] >> 3 & 1, speeds = file.data[at + 2];
    uint32_t bits = 1000u * kilobits[is_first][speeds >> 4], rate = rates[is_first][speeds >> 2 & 3];
    return bits && rate ? 144 * bits / rate + (speeds >> 1 & 1) : 0;
}

static size_t aac_frame_size(struct slice file, size_t at)
{
    if (at + 7 > file.size || file.data[at] != 0xff || (file.data[at + 1] & 0xf6) != 0xf0 ||
        (file.data[at + 2] >> 2 & 15) > 12)
        return 0;
    return (file.data[at + 3] & 3) << 11 | file.data[at + 4] << 3 | file.data[at + 5] >> 5;
}

/* One frame's mark is so short that raw samples often have it. */
static bool starts_with_frames(struct slice file, size_t (*frame_size)(struct slice, size_t))
{
    size_t at = 0, size = 1;
    for (int i = 0; i < 3 && size && at != file.size; i++)
        at += size = frame_size(file, at);
    return size;
}

static bool has_mp3_frames(struct slice file)
{
    return starts_with_frames(file, mp3_frame_size);
}

static bool has_mp2_frames(struct slice file)
{
    return starts_with_frames(file, mp2_frame_size);
}

static bool has_aac_frames(struct slice file)
{
    return starts_with_frames(file, aac_frame_size);
}

/* Whether the tag stands in the first lines of a text that starts with one. */
static bool has_early_tag(struct slice file, const char *tag)
{
    size_t at = slice_starts_with(file, "\xef\xbb\xbf") ? 3 : 0, size = strlen(tag);
    size_t end = min_u64(file.size, 512);
    while (at < end && is_one_of(file.data[at], " \t\r\n"))
        at++;
    if (at >= end || file.data[at] != '<')
        return false;
    for (; at + size <= end; at++)
        if (file.data[at] == '<' && strncasecmp((const char *)file.data + at, tag, size) == 0)
            return true;
    return false;
}

static bool is_html(struct slice file)
{
    return has_early_tag(file, "<html") || has_early_tag(file, "<!doctype html");
}

static bool is_svg(struct slice file)
{
    return has_early_tag(file, "<svg");
}

#define PICTURE(name, format)                                                                                \
    {                                                                                                        \
        name, "decode_image", format                                                                         \
    }
#define SOUND(name, format)                                                                                  \
    {                                                                                                        \
        name, "decode_audio", format                                                                         \
    }
#define UNREAD(name)                                                                                         \
    {                                                                                                        \
        name, NULL, CONTENT_OTHER                                                                            \
    }

/* The first that fits counts. */
static const struct {
    struct content content;
    struct mark first, second;
    bool (*confirm)(struct slice file);
} kinds[] = {
    {PICTURE("JPEG", CONTENT_JPEG), .first = MARK(0, "\xff\xd8\xff")},
    {PICTURE("PNG", CONTENT_PNG), .first = MARK(0, "\x89PNG\r\n\x1a\n")},
    {PICTURE("WebP", CONTENT_WEBP), .first = MARK(0, "RIFF"), MARK(8, "WEBP")},
    {{"WAV", "decode_audio", CONTENT_WAV}, .first = MARK(0, "RIFF"), MARK(8, "WAVE")},
    {UNREAD("DICOM"), .first = MARK(128, "DICM")}, /* its first bytes may be a TIFF's */
    {UNREAD("a camera's raw picture"), .first = MARK(0, "II*\0"), MARK(8, "CR\2\0")},
    {PICTURE("BMP", CONTENT_BMP), .first = MARK(0, "BM"), .confirm = has_bmp_header},
    {PICTURE("GIF", CONTENT_GIF), .first = MARK(0, "GIF87a")},
    {PICTURE("GIF", CONTENT_GIF), .first = MARK(0, "GIF89a")},
    {PICTURE("TIFF", CONTENT_TIFF), .first = MARK(0, "II*\0")},
    {PICTURE("TIFF", CONTENT_TIFF), .first = MARK(0, "MM\0*")},
    {PICTURE("TIFF", CONTENT_TIFF), .first = MARK(0, "II+\0\x08\0")},
    {PICTURE("TIFF", CONTENT_TIFF), .first = MARK(0, "MM\0+\0\x08")},

    {SOUND("big-endian WAV", CONTENT_RIFX), .first = MARK(0, "RIFX"), MARK(8, "WAVE")},
    {SOUND("RF64", CONTENT_RF64), .first = MARK(0, "RF64"), MARK(8, "WAVE")},
    {SOUND("Wave64", CONTENT_WAVE64), .first = MARK(0, "riff\x2e\x91\xcf\x11")},
    {SOUND("AIFF", CONTENT_AIFF), .first = MARK(0, "FORM"), MARK(8, "AIF")},
    {SOUND("Sun AU", CONTENT_AU), .first = MARK(0, ".snd\0")},
    {SOUND("NIST SPHERE", CONTENT_SPHERE), .first = MARK(0, "NIST_1A\n")},
    {SOUND("FLAC", CONTENT_FLAC), .first = MARK(0, "fLaC")},
    {SOUND("Ogg Vorbis", CONTENT_OGG), .first = MARK(0, "OggS"), MARK(28, "\1vorbis")},
    {SOUND("Ogg Opus", CONTENT_OGG), .first = MARK(0, "OggS"), MARK(28, "OpusHead")},
    {SOUND("MP3", CONTENT_MP3), .first = MARK(0, "\xff"), .confirm = has_mp3_frames},
    {UNREAD("Ogg FLAC"), .first = MARK(0, "OggS"), MARK(29, "FLAC")},
    {UNREAD("Ogg Speex"), .first = MARK(0, "OggS"), MARK(28, "Speex")},
    {UNREAD("Ogg video"), .first = MARK(0, "OggS"), MARK(29, "theora")},
    {UNREAD("Ogg"), .first = MARK(0, "OggS\0")},
    {UNREAD("AAC"), .first = MARK(0, "\xff"), .confirm = has_aac_frames},
    {UNREAD("MP2"), .first = MARK(0, "\xff"), .confirm = has_mp2_frames},
    {UNREAD("AMR"), .first = MARK(0, "#!AMR")},
    {UNREAD("CAF"), .first = MARK(0, "caff\0\1")},
    {UNREAD("WavPack"), .first = MARK(0, "wvpk")},
    {UNREAD("MIDI"), .first = MARK(0, "MThd\0\0\0")},

    {UNREAD("AVIF"), .first = MARK(4, "ftypavi")},
    {UNREAD("HEIC"), .first = MARK(4, "ftyphe")},
    {UNREAD("HEIF"), .first = MARK(4, "ftypmif1")},
    {UNREAD("HEIF"), .first = MARK(4, "ftypmsf1")},
    {UNREAD("a camera's raw picture"), .first = MARK(4, "ftypcrx ")},
    {UNREAD("M4A"), .first = MARK(4, "ftypM4A")},
    {UNREAD("QuickTime"), .first = MARK(4, "ftypqt")},
    {UNREAD("MP4"), .first = MARK(4, "ftyp"), MARK(0, "\0\0")},
    {UNREAD("AVI"), .first = MARK(0, "RIFF"), MARK(8, "AVI ")},
    {UNREAD("WebM or Matroska"), .first = MARK(0, "\x1a\x45\xdf\xa3")},
    {UNREAD("WMA or WMV"), .first = MARK(0, "\x30\x26\xb2\x75\x8e\x66")},
    {UNREAD("JPEG 2000"), .first = MARK(4, "jP  \r\n")},
    {UNREAD("JPEG 2000"), .first = MARK(0, "\xff\x4f\xff\x51")},
    {UNREAD("JPEG XL"), .first = MARK(4, "JXL \r\n")},
    {UNREAD("JPEG XR"), .first = MARK(0, "II\xbc\1")},
    {UNREAD("PNM"), .first = MARK(0, "P"), .confirm = has_pnm_header},
    {UNREAD("OpenEXR"), .first = MARK(0, "\x76\x2f\x31\x01")},
    {UNREAD("Radiance HDR"), .first = MARK(0, "#?RADIANCE")},
    {UNREAD("Photoshop PSD"), .first = MARK(0, "8BPS\0")},
    {UNREAD("QOI"), .first = MARK(0, "qoif\0")},
    {UNREAD("DDS"), .first = MARK(0, "DDS |\0")},
    {UNREAD("NIfTI"), .first = MARK(344, "n+1\0")},
    {UNREAD("NIfTI"), .first = MARK(4, "n+2\0\r\n")},
    {UNREAD("NRRD"), .first = MARK(0, "NRRD000")},
    {UNREAD("FITS"), .first = MARK(0, "SIMPLE  =")},
    {UNREAD("HDF5"), .first = MARK(0, "\x89HDF\r\n")},
    {UNREAD("a NumPy .npy file"), .first = MARK(0, "\x93NUMPY")},
    {UNREAD("a Python pickle"), .first = MARK(0, "\x80\4\x95"), MARK(7, "\0\0\0\0")},
    {UNREAD("a Python pickle"), .first = MARK(0, "\x80\5\x95"), MARK(7, "\0\0\0\0")},
    {UNREAD("PDF"), .first = MARK(0, "%PDF-")},

    {{"gzip", "inflate", CONTENT_OTHER}, .first = MARK(0, "\x1f\x8b\x08")},
    {UNREAD("a ZIP or .npz archive"), .first = MARK(0, "PK\3\4")},
    {UNREAD("zstd"), .first = MARK(0, "\x28\xb5\x2f\xfd")},
    {UNREAD("bzip2"), .first = MARK(0, "BZh"), MARK(4, "1AY&SY")},
    {UNREAD("xz"), .first = MARK(0, "\xfd\x37zXZ\0")},
    {UNREAD("a tar archive"), .first = MARK(257, "ustar")},

    {UNREAD("a JPEG in base64"), .first = MARK(0, "/9j/")},
    {UNREAD("a PNG in base64"), .first = MARK(0, "iVBORw0KGg")},
    {UNREAD("a data: URL"), .first = MARK(0, "data:image/")},
    {UNREAD("a data: URL"), .first = MARK(0, "data:audio/")},
    {UNREAD("a Git LFS pointer"), .first = MARK(0, "version https://git-lfs")},
    {UNREAD("HTML"), .confirm = is_html},
    {UNREAD("SVG"), .confirm = is_svg},
    {UNREAD("XML"), .first = MARK(0, "<?xml")},
};

struct slice content_past_tags(struct slice bytes)
{
    enum { TAG_HEADER_SIZE = 10, HAS_FOOTER = 0x10 };
    struct slice tag;
    while (bytes.size >= TAG_HEADER_SIZE && slice_starts_with(bytes, "ID3") && bytes.data[3] <= 4) {
        size_t size = 0;
        for (int i = 6; i < TAG_HEADER_SIZE; i++)
            size = size << 7 | (bytes.data[i] & 0x7f);
        if (!slice_take(&bytes, size + TAG_HEADER_SIZE * (bytes.data[5] & HAS_FOOTER ? 2 : 1), &tag))
            break;
        while (bytes.size && !bytes.data[0]) /* padding that the tag does not count */
            slice_take(&bytes, 1, &tag);
    }
    return bytes;
}

static struct content find_kind(struct slice bytes)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (has_mark(bytes, kinds[i].first) && has_mark(bytes, kinds[i].second) &&
            (!kinds[i].confirm || kinds[i].confirm(bytes)))
            return kinds[i].content;
    return (struct content){0};
}

struct content content_of(struct slice bytes)
{
    if (!has_mark(bytes, (struct mark)MARK(0, "ID3")) || bytes.size < 4 || bytes.data[3] > 4)
        return find_kind(bytes);
    struct content tagged = find_kind(content_past_tags(bytes));
    bool is_known = tagged.name && (tagged.format == CONTENT_OTHER || tagged.format >= CONTENT_WAV);
    return is_known ? tagged : (struct content)SOUND("MP3", CONTENT_MP3);
}

static void let_through(struct content_sieve *sieve, struct mark mark)
{
    size_t place = 0;
    while (place < sieve->place_count && sieve->places[place] != mark.at)
        place++;
    assert(place < COUNT_OF(sieve->places));
    sieve->places[place] = mark.at;
    sieve->place_count += place == sieve->place_count;
    uint64_t *seconds = sieve->pairs[(uint8_t)mark.bytes[0]];
    if (mark.size == 1)
        memset(seconds, 0xff, sizeof sieve->pairs[0]);
    else
        seconds[(uint8_t)mark.bytes[1] / 64] |= UINT64_C(1) << (uint8_t)mark.bytes[1] % 64;
}

void content_sieve_init(struct content_sieve *sieve)
{
    *sieve = (struct content_sieve){0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].first.size)
            let_through(sieve, kinds[i].first);
    let_through(sieve, (struct mark)MARK(0, "ID3"));
    /* The kinds without a mark are those of has_early_tag. */
    for (const char *start = "< \t\r\n\xef"; *start; start++)
        let_through(sieve, (struct mark){0, 1, start});
}

struct content content_named(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (slice_equal(name, slice_of(kinds[i].content.name)))
            return kinds[i].content;
    return (struct content){0};
}

static bool starts_as_text(struct slice bytes)
{
    for (size_t i = 0; i < bytes.size && i < 256; i++)
        if ((bytes.data[i] < ' ' || bytes.data[i] > '~') && !is_one_of(bytes.data[i], "\t\r\n"))
            return false;
    return bytes.size > 0;
}

/* Marks too short to name a string by, unless it is known to be something else than was expected. */
static struct content guess(struct slice bytes)
{
    struct tensor_proto tensor;
    if (slice_starts_with(bytes, "\xff\x0a"))
        return (struct content)UNREAD("JPEG XL");
    if (has_mark(bytes, (struct mark)MARK(0, "\0\0\1\0")) && has_mark(bytes, (struct mark)MARK(9, "\0")) &&
        bytes.data[4] && !bytes.data[5] && bytes.data[6] == bytes.data[7] && bytes.data[6] >= 16)
        return (struct content)UNREAD("a Windows icon");
    if (slice_starts_with(bytes, "\x78\x9c") || slice_starts_with(bytes, "\x78\xda") ||
        slice_starts_with(bytes, "\x78\x01"))
        return (struct content){"zlib", "inflate", CONTENT_OTHER};
    if (slice_starts_with(bytes, "\x08") && tensor_proto_probe(&tensor, bytes, NULL) == FEEDFS_OK &&
        tensor.content.size)
        return (struct content){"a serialized tensor", "decode_tensor", CONTENT_OTHER};
    return (struct content){0};
}

void content_refuse(struct slice bytes, const char *wanted, feedfs_error *err)
{
    struct content content = content_of(bytes);
    if (!content.name)
        content = guess(bytes);
    if (content.step)
        error_format(err, FEEDFS_ERR_DATA, 0, "the string is %s, and no %s; %s reads it", content.name,
                     wanted, content.step);
    else if (content.name)
        error_format(err, FEEDFS_ERR_DATA, 0, "the string is %s, and no %s; no step reads it, so convert it",
                     content.name, wanted);
    else if (starts_as_text(bytes))
        error_format(err, FEEDFS_ERR_DATA, 0, "the string is the text '%.*s%s', and no %s",
                     (int)min_u64(bytes.size, QUOTED_BYTES), bytes.data,
                     bytes.size > QUOTED_BYTES ? "..." : "", wanted);
    else
        error_format(err, FEEDFS_ERR_DATA, 0, "the string of %zu bytes is no %s", bytes.size, wanted);
}

feedfs_status content_blame(struct slice bytes, feedfs_status status, feedfs_error *err)
{
    struct content content = status == FEEDFS_ERR_DATA ? content_of(bytes) : (struct content){0};
    if (content.name)
        error_prefix(err, "the string is %s, which %s reads", content.name, content.step ?: "no step");
    return status;
}
