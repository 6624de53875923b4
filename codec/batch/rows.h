/* Writes a batch file. Threads may write different records of one file at once. */
#ifndef FEEDFS_CODEC_BATCH_ROWS_H
#define FEEDFS_CODEC_BATCH_ROWS_H

#include "codec/batch/layout.h"
#include "codec/plan/record.h"

/* Writes all that belongs to no record: the header, first offsets, `valid`, and the rows that pad the last
 * batch. */
void rows_write_frame(const struct layout *layout, uint64_t epoch, uint64_t batch, uint8_t *file);

/* `plan` is the layout's, or in a mixture that of the record's source. */
feedfs_status rows_write(const struct layout *layout, const struct plan *plan, uint8_t *file, uint64_t row,
                         struct record *record, struct run *run);

/* The same for one of the plan's tensors. */
feedfs_status rows_write_tensor(const struct layout *layout, const struct plan *plan, uint8_t *file,
                                const struct plan_tensor *tensor, uint64_t row, struct record *record,
                                struct run *run);

/* Under `pack`, the part of one record that lies in one lane of a batch. */
struct piece {
    uint32_t row, column; /* where it starts; the layout's `row_of` says which of the batch's rows that is */
    uint32_t length;      /* of the whole record */
    uint32_t skip;        /* values that lie in earlier rows, or are cut off */
    uint32_t take;
    uint32_t segment; /* its id in the row where it starts */
    uint32_t padding; /* places after it that end its row */
};

/* There is a piece for each lane. */
feedfs_status rows_write_pieces(const struct layout *layout, const struct plan *plan, uint8_t *file,
                                const struct piece *pieces, struct record *record, struct run *run);

#endif
