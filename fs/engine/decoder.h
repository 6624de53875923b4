/* One thread's way from entries to rows: through the sample cache, or from the shards. */
#ifndef FEEDFS_FS_ENGINE_DECODER_H
#define FEEDFS_FS_ENGINE_DECODER_H

#include "cache/system/workspace.h"
#include "fs/engine/view.h"

struct decoder_counts {
    uint64_t decoded, hits, misses;
    uint64_t stage_ns[STAGE_COUNT];
};

struct decoder {
    struct source *source;
    struct reader *reader;
    struct sample_worker *samples; /* NULL without a sample cache */
    bool keeps_copies;             /* treats large raw samples like any others */
    bool is_warming;               /* so a sample that cannot be saved is a failure */
    size_t record_bytes;           /* of the last one parsed */
    struct run run;
    struct loan loan;
    struct decoder_counts counts; /* for the owner to collect and clear */
    struct stopwatch watch;       /* of the rows that were timed, fading */
    uint64_t rows_until_timed;
};

/* Close it even if this fails. `samples` may be NULL. */
feedfs_status decoder_open(struct decoder *decoder, struct source *source, struct samples *samples,
                           bool keeps_copies, feedfs_error *err);
void decoder_close(struct decoder *decoder);

/* Repays the memory that large records made it borrow. Other threads may be waiting for that, so it is called
 * whenever the thread may stop decoding for good. */
void decoder_rest(struct decoder *decoder);

struct chunk {
    struct batch_name name;
    const struct contents *contents;
    uint8_t *file;
    size_t first, end; /* entries */
    uint64_t row_ns;   /* expected */
};

/* Stops at the first failure, which names its record. */
feedfs_status decoder_fill(struct decoder *decoder, const struct chunk *chunk, uint64_t *elapsed_ns,
                           feedfs_error *err);

/* Decodes a record for the cache alone. `following` is as for reader_read. */
feedfs_status decoder_warm(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                           uint64_t following, feedfs_error *err);

#endif
