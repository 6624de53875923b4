/* Writes a batch file. Threads may write different records of one file at once. */
#ifndef FEEDFS_CODEC_BATCH_ROWS_H
#define FEEDFS_CODEC_BATCH_ROWS_H

#include "codec/batch/layout.h"
#include "codec/plan/record.h"

/* Writes all that belongs to no record: the header, first offsets, `valid`, and the rows that pad the last
 * batch. */
void rows_write_frame(const struct layout *layout, uint64_t epoch, uint64_t batch, uint8_t *file);

feedfs_status rows_write(const struct layout *layout, uint8_t *file, uint64_t row, struct record *record,
                         struct run *run);

/* Under `pack`, the part of one record that lies in a batch. */
struct piece {
    uint64_t at;     /* counted along all the batch's rows */
    uint32_t length; /* of the whole record */
    uint32_t skip;   /* values that lie in earlier batches */
    uint32_t take;
    uint32_t segment; /* its id in the row where it starts */
};

feedfs_status rows_write_piece(const struct layout *layout, uint8_t *file, const struct piece *piece,
                               struct record *record, struct run *run);

#endif
