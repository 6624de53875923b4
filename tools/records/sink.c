#include "tools/records/sink.h"

#include <assert.h>
#include <isa-l/igzip_lib.h>
#include <stdlib.h>

#include "codec/record/frame.h"

struct sink {
    FILE *file;
    bool gzip;
    struct isal_zstream stream;
    _Alignas(16) uint8_t tables[ISAL_DEF_LVL2_DEFAULT];
    uint8_t deflated[1 << 16];
};

struct sink *sink_new(FILE *file, bool gzip)
{
    struct sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return NULL;
    sink->file = file;
    sink->gzip = gzip;
    isal_deflate_init(&sink->stream);
    sink->stream.gzip_flag = IGZIP_GZIP;
    sink->stream.level = 2;
    sink->stream.level_buf = sink->tables;
    sink->stream.level_buf_size = sizeof sink->tables;
    return sink;
}

static void put(struct sink *sink, const void *bytes, size_t size)
{
    if (!sink->gzip) {
        fwrite(bytes, 1, size, sink->file);
        return;
    }
    struct isal_zstream *stream = &sink->stream;
    stream->next_in = (uint8_t *)bytes;
    stream->avail_in = size;
    while (stream->end_of_stream ? stream->internal_state.state != ZSTATE_END : stream->avail_in > 0) {
        stream->next_out = sink->deflated;
        stream->avail_out = sizeof sink->deflated;
        __attribute__((unused)) int result = isal_deflate(stream);
        assert(result == COMP_OK); /* only wrong settings fail */
        fwrite(sink->deflated, 1, sizeof sink->deflated - stream->avail_out, sink->file);
    }
}

void sink_add(struct sink *sink, struct slice record)
{
    const struct kernels *kernels = kernels_best();
    uint8_t header[FRAME_HEADER_BYTES];
    frame_write_header(kernels, header, record.size);
    uint32_t checksum = frame_checksum(kernels, record.data, record.size);
    put(sink, header, sizeof header);
    put(sink, record.data, record.size);
    put(sink, &checksum, sizeof checksum);
}

void sink_finish(struct sink *sink)
{
    sink->stream.end_of_stream = true;
    put(sink, "", 0);
    free(sink);
}
