/* Calling libjpeg so that it neither prints nor exits. */
#ifndef FEEDFS_CODEC_IMAGE_LIBJPEG_H
#define FEEDFS_CODEC_IMAGE_LIBJPEG_H

#include <setjmp.h>
#include <stdio.h>

#include <jerror.h>
#include <jpeglib.h>

#include "codec/base/base.h"

/* An error jumps to `escape`, and a warning is only counted. */
struct libjpeg_guard {
    struct jpeg_error_mgr errors;
    jmp_buf escape;
};

static inline void libjpeg_on_error(j_common_ptr jpeg)
{
    longjmp(((struct libjpeg_guard *)jpeg->err)->escape, 1);
}

static inline void libjpeg_on_message(j_common_ptr jpeg, int level)
{
    jpeg->err->num_warnings += level < 0;
}

static inline struct jpeg_error_mgr *libjpeg_guard_errors(struct libjpeg_guard *guard)
{
    jpeg_std_error(&guard->errors);
    guard->errors.error_exit = libjpeg_on_error;
    guard->errors.emit_message = libjpeg_on_message;
    return &guard->errors;
}

/* Makes a new decompressor. One that is used again lends its last tables to a file that lacks them, which
 * would make the pixels depend on the order of reads. */
static inline void libjpeg_read_header(struct jpeg_decompress_struct *jpeg, struct slice file)
{
    jpeg_create_decompress(jpeg);
    jpeg->mem->max_memory_to_use = 0; /* past a limit from $JPEGMEM, a sound file would be called bad */
    jpeg_mem_src(jpeg, file.data, file.size);
    jpeg_read_header(jpeg, TRUE);
}

#endif
