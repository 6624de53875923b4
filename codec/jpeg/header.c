/* libjpeg reads the headers, so that it and we never take them in two ways. */
#include "codec/jpeg/header.h"

#include "codec/image/libjpeg.h"

#define LEAST_HALVED_WIDTH 5 /* libjpeg upsamples a narrower picture without blending */
#define LARGEST_DC_SIZE 11
#define LARGEST_AC_SIZE 10
#define SIXTEEN_ZEROS 0xf0

int32_t jpeg_fast_scale(int place)
{
    /* sqrt(2) * cos(k * pi / 16), but 1 for k = 0. */
    static const double scales[8] = {1, 1.387039845, 1.306562965, 1.175875602,
                                     1, 0.785694958, 0.541196100, 0.275899379};
    return (int32_t)(16384 * scales[place / 8] * scales[place % 8] + 0.5);
}

static bool take_multipliers(struct jpeg_frame *frame, int c, const JQUANT_TBL *table)
{
    for (int i = 0; table && i < JPEG_BLOCK; i++) {
        if (table->quantval[i] > UINT8_MAX)
            return false;
        frame->multipliers[false][c][i] = (int16_t)table->quantval[i];
        frame->multipliers[true][c][i] = (int16_t)((table->quantval[i] * jpeg_fast_scale(i) + 2048) >> 12);
    }
    return table;
}

static bool is_baseline_symbol(uint8_t symbol, bool is_dc)
{
    if (is_dc)
        return symbol <= LARGEST_DC_SIZE;
    return symbol % 16 ? symbol % 16 <= LARGEST_AC_SIZE : symbol == 0 || symbol == SIXTEEN_ZEROS;
}

static bool take_codes(struct jpeg_codes *codes, const JHUFF_TBL *table, bool is_dc)
{
    if (!table)
        return false;
    size_t symbols = 0;
    for (uint32_t length = 1, next = 0; length <= JPEG_CODE_BITS; length++, next *= 2) {
        symbols += codes->counts[length - 1] = table->bits[length];
        if ((next += table->bits[length]) >> length) /* no code may be all ones */
            return false;
    }
    for (size_t i = 0; i < symbols; i++) {
        if (i == COUNT_OF(codes->symbols) || !is_baseline_symbol(table->huffval[i], is_dc))
            return false;
        codes->symbols[i] = table->huffval[i];
    }
    return true;
}

static bool take_component(struct jpeg_frame *frame, const struct jpeg_decompress_struct *jpeg, int c)
{
    const jpeg_component_info *info = &jpeg->comp_info[c];
    int dc = info->dc_tbl_no, ac = info->ac_tbl_no;
    if (jpeg->cur_comp_info[c] != info || (c > 0 && info->h_samp_factor * info->v_samp_factor != 1) ||
        dc >= JPEG_DC_TABLES || ac >= JPEG_TABLES - JPEG_DC_TABLES || info->quant_tbl_no >= NUM_QUANT_TBLS)
        return false;
    frame->dc_table[c] = (uint8_t)dc;
    frame->ac_table[c] = (uint8_t)(JPEG_DC_TABLES + ac);
    return take_multipliers(frame, c, jpeg->quant_tbl_ptrs[info->quant_tbl_no]) &&
           take_codes(&frame->codes[dc], jpeg->dc_huff_tbl_ptrs[dc], true) &&
           take_codes(&frame->codes[JPEG_DC_TABLES + ac], jpeg->ac_huff_tbl_ptrs[ac], false);
}

static bool is_one_plain_scan(const struct jpeg_decompress_struct *jpeg)
{
    return !jpeg->err->num_warnings && !jpeg->progressive_mode && !jpeg->arith_code &&
           jpeg->data_precision == 8 && jpeg->comps_in_scan == jpeg->num_components && jpeg->Ss == 0 &&
           jpeg->Se == JPEG_BLOCK - 1 && jpeg->Ah == 0 && jpeg->Al == 0 &&
           (jpeg->jpeg_color_space == JCS_GRAYSCALE || jpeg->jpeg_color_space == JCS_YCbCr);
}

static bool take_frame(struct jpeg_frame *frame, const struct jpeg_decompress_struct *jpeg)
{
    bool is_grey = jpeg->num_components == 1; /* its MCU is one block, whatever its sampling factors */
    *frame = (struct jpeg_frame){.width = jpeg->image_width,
                                 .height = jpeg->image_height,
                                 .components = jpeg->num_components,
                                 .across = is_grey ? 1 : jpeg->comp_info->h_samp_factor,
                                 .down = is_grey ? 1 : jpeg->comp_info->v_samp_factor,
                                 .restart = jpeg->restart_interval};
    if (!is_one_plain_scan(jpeg) || frame->across > 2 || frame->down > frame->across ||
        (frame->across == 2 && frame->width < LEAST_HALVED_WIDTH))
        return false;
    frame->blocks = frame->across * frame->down + frame->components - 1;
    frame->columns = divide_up(frame->width, 8 * frame->across);
    frame->rows = divide_up(frame->height, 8 * frame->down);
    for (int c = 0; c < jpeg->num_components; c++)
        if (!take_component(frame, jpeg, c))
            return false;
    return true;
}

static bool read_header(struct jpeg_decompress_struct *jpeg, struct libjpeg_guard *guard, struct slice file)
{
    if (setjmp(guard->escape))
        return false;
    libjpeg_read_header(jpeg, file);
    return true;
}

bool jpeg_frame_read(struct jpeg_frame *frame, struct slice *scan, struct slice file)
{
    struct libjpeg_guard guard;
    struct jpeg_decompress_struct jpeg = {.err = libjpeg_guard_errors(&guard)};
    bool suits = read_header(&jpeg, &guard, file) && take_frame(frame, &jpeg);
    if (suits)
        *scan = (struct slice){jpeg.src->next_input_byte, jpeg.src->bytes_in_buffer};
    jpeg_destroy_decompress(&jpeg);
    return suits && scan->size < 1 << (JPEG_ENTRY_PLACE_BITS - 3);
}
