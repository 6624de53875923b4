/* Another libjpeg than libjpeg-turbo, or a later release, may round or upsample in its own way. Batches and
 * cached samples must then have its pixels throughout. */
#include "codec/base/random.h"
#include "codec/image/libjpeg.h"
#include "codec/jpeg/decode.h"

enum { HEIGHT = 21, WIDTH = 37, BYTES = HEIGHT * WIDTH * 3, QUALITY = 90, FILE_ROOM = 8192 };

struct trial {
    struct jpeg_keeper keeper;
    struct jpeg_counts counts;
    uint8_t file[FILE_ROOM], theirs[BYTES], ours[BYTES];
    unsigned long file_size;
};

static bool load(struct jpeg_keeper *keeper, struct slice file, struct jpeg_table *table, size_t size)
{
    (void)keeper, (void)file, (void)table, (void)size;
    return false;
}

static void save(struct jpeg_keeper *keeper, struct slice file, struct jpeg_table *table, size_t size)
{
    (void)keeper, (void)file, (void)table, (void)size;
}

/* Noise, which shows any difference in rounding. It fits in the trial's room with much to spare. */
static bool write_picture(struct jpeg_compress_struct *jpeg, struct trial *trial, int across, int down)
{
    if (setjmp(((struct libjpeg_guard *)jpeg->err)->escape))
        return false;
    jpeg_create_compress(jpeg);
    uint8_t *room = trial->file;
    trial->file_size = FILE_ROOM;
    jpeg_mem_dest(jpeg, &room, &trial->file_size);
    jpeg->image_height = HEIGHT;
    jpeg->image_width = WIDTH;
    jpeg->input_components = 3;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, QUALITY, TRUE);
    jpeg->comp_info->h_samp_factor = across;
    jpeg->comp_info->v_samp_factor = down;
    jpeg_start_compress(jpeg, TRUE);
    for (struct rng noise = {1}; jpeg->next_scanline < HEIGHT;) {
        uint8_t row[WIDTH * 3];
        for (size_t i = 0; i < sizeof row; i++)
            row[i] = (uint8_t)rng_next(&noise);
        jpeg_write_scanlines(jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(jpeg);
    return true;
}

/* Entry points change no arithmetic, so none are kept. */
static feedfs_status compare(struct trial *trial, struct arena *memory, enum simd_level level, bool *agrees,
                             feedfs_error *err)
{
    for (int fast = 0; fast < 2; fast++) {
        struct decode_job job = {.file = {trial->file, trial->file_size},
                                 .info = {.height = HEIGHT, .width = WIDTH},
                                 .channels = 3,
                                 .fast_dct = fast,
                                 .needed = {0, 0, HEIGHT, WIDTH},
                                 .pixels = trial->theirs,
                                 .temporary = memory};
        TRY(jpeg_file_decode(&job, err));
        job.pixels = memset(trial->ours, 0, BYTES);
        arena_reset(memory);
        TRY(jpeg_decode(&job, &trial->keeper, level, err));
        *agrees &= memcmp(trial->ours, trial->theirs, BYTES) == 0;
    }
    return FEEDFS_OK;
}

feedfs_status jpeg_check_library(bool *agrees, enum simd_level level, feedfs_error *err)
{
    static const int samplings[][2] = {{1, 1}, {2, 1}, {2, 2}};
    struct trial trial = {.keeper = {load, save, &trial.counts}};
    struct arena memory = {0};
    feedfs_status status = FEEDFS_OK;
    *agrees = true;
    for (size_t i = 0; i < COUNT_OF(samplings) && status == FEEDFS_OK; i++) {
        struct libjpeg_guard guard;
        struct jpeg_compress_struct jpeg = {.err = libjpeg_guard_errors(&guard)};
        bool written = write_picture(&jpeg, &trial, samplings[i][0], samplings[i][1]);
        jpeg_destroy_compress(&jpeg);
        status = written ? compare(&trial, &memory, level, agrees, err) : error_nomem(err);
    }
    arena_free(&memory);
    *agrees &= trial.counts.by_library == 0; /* or libjpeg was compared with itself */
    return status;
}
