/* A tensor that the GPU decodes, as it lies in a batch that is handed off. This compiles as C and as CUDA
 * C++. The format belongs to DEFER_DECODE: a change needs another value there.
 *
 * The tensor is bytes: a tally, a `parcel_row` for each row, and then the rows' contents in any order. A row
 * is a parcel, or else the uint8 pixels that the host has made. Offsets count from the tensor's start. */
#ifndef FEEDFS_CODEC_PLAN_PARCEL_FORMAT_H
#define FEEDFS_CODEC_PLAN_PARCEL_FORMAT_H

#include "codec/image/path.h"
#include "codec/jpeg/frame.h"

#define PARCEL_ALIGN 64
#define PARCEL_LOOKUP_BITS 10

/* Why the host made a row. */
enum parcel_refusal {
    PARCEL_SENT,
    PARCEL_NO_DECODER,
    PARCEL_FOREIGN,
    PARCEL_TOO_SMALL,
    PARCEL_NEW,
    PARCEL_PADS,
    PARCEL_TOO_LARGE,
    PARCEL_REFUSALS
};

struct parcel_tally {
    uint64_t used;          /* bytes of the tensor */
    uint64_t excess;        /* what the parcels take beyond the room for their pixels */
    uint64_t scratch;       /* bytes of GPU memory that they need meanwhile */
    uint32_t most_segments; /* of any parcel */
    uint32_t rows[PARCEL_REFUSALS];
};

struct parcel_row {
    uint64_t offset; /* 0 until the row is written */
    uint64_t scratch;
    uint32_t is_parcel;
};

/* What the GPU makes of a Huffman table. */
struct parcel_table {
    uint16_t lookup[1 << PARCEL_LOOKUP_BITS]; /* length << 8 | symbol, or 0 for a longer code */
    int32_t limit[JPEG_CODE_BITS + 1];        /* by length: where its codes end, scaled to 16 bits */
    int32_t first[JPEG_CODE_BITS + 1];        /* by length: a code plus this is its symbol's place */
};

/* An output's inputs along one axis. The weights follow the spans, `taps` of them for each. */
struct parcel_span {
    uint16_t first, count;
};

/* Offsets in a parcel's scratch memory, which starts with its tables. */
struct parcel_scratch {
    uint32_t planes[3], strides[3]; /* the window's samples */
    uint32_t pixels;                /* the source rectangle, with a pixel's channels in a uint32 */
    uint32_t spans[2], weights[2];
};

/* It is followed by the entry points of the window's segments, and then by the bytes that those point into.
 */
struct parcel {
    struct jpeg_frame frame;
    struct jpeg_window window; /* starts with a segment */
    struct picture_path path;
    struct parcel_scratch scratch;
    uint32_t segments, bytes;
    bool fast, gives_luma;
};

#endif
