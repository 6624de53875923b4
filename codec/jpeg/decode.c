#include "codec/jpeg/decode.h"

#include "codec/jpeg/header.h"
#include "codec/jpeg/passes.h"
#include "codec/jpeg/planes.h"
#include "codec/jpeg/range.h"

/* With fewer, starting a segment costs more than decoding past the sides of a crop saves. */
#define LEAST_SEGMENT_BLOCKS 24

/* Takes the shortest segments whose table fits in `room`. If none does, it takes the longest. */
static size_t choose_spacing(struct jpeg_frame *frame, size_t room)
{
    size_t size = 0;
    for (uint32_t blocks = LEAST_SEGMENT_BLOCKS; blocks <= JPEG_MOST_SEGMENT_BLOCKS;
         blocks += frame->blocks) {
        frame->spacing = min_u64(blocks / frame->blocks, frame->columns);
        size_t entries = (size_t)frame->rows * jpeg_segments_in(frame, frame->columns) + 1;
        if ((size = sizeof(struct jpeg_table) + entries * sizeof(uint64_t)) <= room)
            break;
    }
    return size;
}

feedfs_status jpeg_file_open(struct jpeg_file *file, const struct decode_job *job, struct jpeg_keeper *keeper,
                             feedfs_error *err)
{
    file->standing = JPEG_FOREIGN;
    if (!jpeg_frame_read(&file->frame, &file->scan, job->file) || file->frame.height != job->info.height ||
        file->frame.width != job->info.width)
        return FEEDFS_OK;
    size_t room = saturating_difference(job->file.size / JPEG_TABLE_DIVISOR, 8);
    file->table_size = choose_spacing(&file->frame, room);
    if (!(file->table = arena_alloc(job->temporary, file->table_size)))
        return error_nomem(err);
    if (file->table_size > room)
        file->standing = JPEG_TOO_SMALL;
    else
        file->standing =
            keeper->load(keeper, job->file, file->table, file->table_size) ? JPEG_KNOWN : JPEG_NEW;
    return FEEDFS_OK;
}

static feedfs_status learn(const struct jpeg_file *file, const struct decode_job *job,
                           struct jpeg_keeper *keeper, enum simd_level level, feedfs_error *err)
{
    TRY(jpeg_pass_learn(file, job, level, err));
    if (file->standing == JPEG_NEW)
        keeper->save(keeper, job->file, file->table, file->table_size);
    return FEEDFS_OK;
}

/* False if the file is libjpeg's. So is one that memory is short for, since libjpeg needs less. */
static bool decode_here(const struct decode_job *job, struct jpeg_keeper *keeper, enum simd_level level)
{
    struct jpeg_file file;
    if (jpeg_file_open(&file, job, keeper, NULL) != FEEDFS_OK || file.standing == JPEG_FOREIGN)
        return false;
    bool is_known = file.standing == JPEG_KNOWN;
    if ((!is_known && learn(&file, job, keeper, level, NULL) != FEEDFS_OK) ||
        !(file.table->verdict & JPEG_IN_RANGE(job->fast_dct)) ||
        (is_known && jpeg_pass_segments(&file, job, level, NULL) != FEEDFS_OK))
        return false;
    ++*(is_known ? &keeper->counts->from_entries : &keeper->counts->in_order);
    return true;
}

feedfs_status jpeg_decode(const struct decode_job *job, struct jpeg_keeper *keeper, enum simd_level level,
                          feedfs_error *err)
{
    if (keeper && decode_here(job, keeper, level))
        return FEEDFS_OK;
    if (keeper)
        keeper->counts->by_library++;
    return jpeg_file_decode(job, err);
}

feedfs_status jpeg_learn(const struct decode_job *job, struct jpeg_keeper *keeper, enum simd_level level,
                         feedfs_error *err)
{
    struct jpeg_file file;
    TRY(jpeg_file_open(&file, job, keeper, err));
    if (file.standing != JPEG_NEW)
        return FEEDFS_OK;
    return learn(&file, &(struct decode_job){.file = job->file, .temporary = job->temporary}, keeper, level,
                 err);
}
