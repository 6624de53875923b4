#include "codec/image/copy.h"

#include "codec/kernels/avx2.h"

#define TILE 8
#define BAND 64 /* source rows that are transposed together, so that their cache lines are used up */

static bool is_one_byte_throughout(const uint8_t *pixel, size_t size)
{
    return memcmp(pixel, pixel + 1, size - 1) == 0;
}

void canvas_fill(const struct canvas *canvas, struct region region, const uint8_t *fill)
{
    if (!region.height || !region.width)
        return;
    uint8_t *first = canvas_at(canvas, region.top, region.left);
    size_t row_size = region.width * canvas->pixel_size;
    if (!fill || is_one_byte_throughout(fill, canvas->pixel_size)) {
        for (int64_t y = 0; y < region.height; y++)
            memset(first + y * canvas->stride, fill ? *fill : 0, row_size);
        return;
    }
    fill_with_item(first, row_size, fill, canvas->pixel_size);
    for (int64_t y = 1; y < region.height; y++)
        memcpy(first + y * canvas->stride, first, row_size);
}

void canvas_fill_around(const struct canvas *canvas, struct region region, const uint8_t *fill)
{
    int64_t bottom = region.top + region.height, right = region.left + region.width;
    struct extent size = canvas->size;
    canvas_fill(canvas, (struct region){0, 0, region.top, size.width}, fill);
    canvas_fill(canvas, (struct region){region.top, 0, region.height, region.left}, fill);
    canvas_fill(canvas, (struct region){region.top, right, region.height, size.width - right}, fill);
    canvas_fill(canvas, (struct region){bottom, 0, size.height - bottom, size.width}, fill);
}

/* Pixel x of source row y goes to place y of row x. */
struct transposition {
    uint8_t *dst;
    ptrdiff_t dst_stride; /* negative for a flipped source */
    const uint8_t *src;
    size_t src_stride, pixel_size;
};

static ALWAYS_INLINE void transpose_sized(struct transposition job, struct region part, size_t size)
{
    for (int64_t x = part.left; x < part.left + part.width; x++)
        for (int64_t y = part.top; y < part.top + part.height; y++)
            memcpy(job.dst + x * job.dst_stride + y * size, job.src + y * job.src_stride + x * size, size);
}

static void transpose_plain(struct transposition job, struct region part)
{
    switch (job.pixel_size) { /* a constant size makes each copy a plain load */
    case 1:
        return transpose_sized(job, part, 1);
    case 2:
        return transpose_sized(job, part, 2);
    case 3:
        return transpose_sized(job, part, 3);
    case 4:
        return transpose_sized(job, part, 4);
    case 12:
        return transpose_sized(job, part, 12);
    default:
        return transpose_sized(job, part, job.pixel_size);
    }
}

#ifdef __x86_64__

INLINE __m128i zip_rows(const uint8_t *src, size_t stride)
{
    return _mm_unpacklo_epi8(_mm_loadl_epi64((const void *)src),
                             _mm_loadl_epi64((const void *)(src + stride)));
}

INLINE void store_two_rows(uint8_t *dst, ptrdiff_t stride, __m128i rows)
{
    _mm_storel_epi64((void *)dst, rows);
    _mm_storel_epi64((void *)(dst + stride), _mm_unpackhi_epi64(rows, rows));
}

INLINE void transpose_bytes(uint8_t *dst, ptrdiff_t dst_stride, const uint8_t *src, size_t stride)
{
    __m128i a = zip_rows(src, stride), b = zip_rows(src + 2 * stride, stride);
    __m128i c = zip_rows(src + 4 * stride, stride), d = zip_rows(src + 6 * stride, stride);
    __m128i top_left = _mm_unpacklo_epi16(a, b), top_right = _mm_unpackhi_epi16(a, b);
    __m128i low_left = _mm_unpacklo_epi16(c, d), low_right = _mm_unpackhi_epi16(c, d);
    store_two_rows(dst, dst_stride, _mm_unpacklo_epi32(top_left, low_left));
    store_two_rows(dst + 2 * dst_stride, dst_stride, _mm_unpackhi_epi32(top_left, low_left));
    store_two_rows(dst + 4 * dst_stride, dst_stride, _mm_unpacklo_epi32(top_right, low_right));
    store_two_rows(dst + 6 * dst_stride, dst_stride, _mm_unpackhi_epi32(top_right, low_right));
}

/* Four pixels of a row, and of the fourth row below it, with four bytes for each. */
INLINE __m256i load_words(const uint8_t *src, size_t stride, size_t size)
{
    __m256i pixels = load_halves(src, src + 4 * stride);
    __m128i widen = _mm_setr_epi8(0, 1, 2, NONE, 3, 4, 5, NONE, 6, 7, 8, NONE, 9, 10, 11, NONE);
    return size == 4 ? pixels : _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(widen));
}

INLINE void store_words(uint8_t *dst, __m256i pixels, size_t size)
{
    if (size == 4)
        return store_256(dst, pixels);
    __m128i narrow = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, NONE, NONE, NONE, NONE);
    pixels = _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(narrow));
    pixels = _mm256_permutevar8x32_epi32(pixels, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7));
    store_128(dst, _mm256_castsi256_si128(pixels));
    _mm_storel_epi64((void *)(dst + 16), _mm256_extracti128_si256(pixels, 1));
}

/* Half a tile: eight rows of four pixels. */
INLINE void transpose_words(uint8_t *dst, ptrdiff_t dst_stride, const uint8_t *src, size_t stride,
                            size_t size)
{
    __m256i a = load_words(src, stride, size), b = load_words(src + stride, stride, size);
    __m256i c = load_words(src + 2 * stride, stride, size), d = load_words(src + 3 * stride, stride, size);
    __m256i top_left = _mm256_unpacklo_epi32(a, b), top_right = _mm256_unpackhi_epi32(a, b);
    __m256i low_left = _mm256_unpacklo_epi32(c, d), low_right = _mm256_unpackhi_epi32(c, d);
    store_words(dst, _mm256_unpacklo_epi64(top_left, low_left), size);
    store_words(dst + dst_stride, _mm256_unpackhi_epi64(top_left, low_left), size);
    store_words(dst + 2 * dst_stride, _mm256_unpacklo_epi64(top_right, low_right), size);
    store_words(dst + 3 * dst_stride, _mm256_unpackhi_epi64(top_right, low_right), size);
}

INLINE void transpose_tiles(struct transposition job, struct region part, size_t size)
{
    for (int64_t x = 0; x < part.width; x += size == 1 ? TILE : TILE / 2) {
        for (int64_t y = part.top; y < part.top + part.height; y += TILE) {
            uint8_t *dst = job.dst + x * job.dst_stride + y * size;
            const uint8_t *src = job.src + y * job.src_stride + x * size;
            if (size == 1)
                transpose_bytes(dst, job.dst_stride, src, job.src_stride);
            else
                transpose_words(dst, job.dst_stride, src, job.src_stride, size);
        }
    }
}

/* Does the whole tiles of a band, and returns the size that those cover. */
static AVX2 struct extent transpose_avx2(struct transposition job, struct region band)
{
    band.height -= band.height % TILE;
    band.width -= band.width % TILE;
    if (job.pixel_size == 1)
        transpose_tiles(job, band, 1);
    else if (job.pixel_size == 3)
        transpose_tiles(job, band, 3);
    else if (job.pixel_size == 4)
        transpose_tiles(job, band, 4);
    else
        return (struct extent){0};
    return (struct extent){band.height, band.width};
}

#endif

void canvas_transpose(const struct canvas *canvas, const struct picture *source, enum simd_level level)
{
    assert(canvas->size.height == source->width && canvas->size.width == source->height);
    struct transposition job = {canvas_at(canvas, source->flipped ? source->width - 1 : 0, 0),
                                (source->flipped ? -1 : 1) * (ptrdiff_t)canvas->stride, source->pixels,
                                source->stride, canvas->pixel_size};
    for (int64_t top = 0; top < source->height; top += BAND) {
        struct region band = {top, 0, (int64_t)min_u64(BAND, source->height - top), source->width};
        struct extent done = {0};
#ifdef __x86_64__
        if (level == SIMD_AVX2)
            done = transpose_avx2(job, band);
#endif
        (void)level;
        transpose_plain(job, (struct region){top, done.width, done.height, band.width - done.width});
        transpose_plain(job, (struct region){top + done.height, 0, band.height - done.height, band.width});
    }
}
