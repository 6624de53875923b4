/* One thread's means of decoding records: from the sample cache where it can, and else from the shards. */
#ifndef FEEDFS_FS_ENGINE_DECODER_H
#define FEEDFS_FS_ENGINE_DECODER_H

#include "fs/engine/entry_keeper.h"
#include "fs/engine/frame_cache.h"
#include "fs/engine/held.h"
#include "fs/engine/profile.h"
#include "fs/engine/view.h"

struct decoder_counts {
    uint64_t decoded, hits, misses;
    struct jpeg_counts jpegs;
    uint64_t stage_ns[STAGE_COUNT];
};

struct decoder {
    struct source *source;
    struct reader *reader;
    struct sample_worker *samples; /* NULL without a sample cache */
    bool keeps_copies;             /* caches even samples that only copy their record: the user gave room */
    bool is_warming;               /* so a sample that cannot be saved is a failure */
    struct entry_keeper last;      /* the record that was read last */
    struct frame_cache frames;
    struct run run;
    struct loan loan; /* others may wait for it, so the owner repays it before the thread sleeps or ends */
    struct decoder_counts counts; /* for the owner to collect and clear */
    struct profile profile;
    struct held_records held;
    struct arena pair; /* what `blend` keeps of one row while the other is made */
};

struct decoder_options {
    struct source *source;
    struct samples *samples; /* may be NULL */
    bool keeps_copies;
    bool decodes_jpegs; /* otherwise libjpeg does all of them */
};

/* Close it even if this fails. */
feedfs_status decoder_open(struct decoder *decoder, const struct decoder_options *options, feedfs_error *err);
void decoder_close(struct decoder *decoder);

struct fetch {
    const struct plan *plan;
    struct kept_record entry;
    bool cached;        /* it goes through the sample cache */
    uint64_t following; /* as for reader_read */
    size_t in_use;      /* if it soon gives another row: how many of the plan's records are read by turns */
};

/* A record's values before its random steps, until the next call. Errors go to `run.err`. */
feedfs_status decoder_fetch(struct decoder *decoder, const struct fetch *fetch, struct record *record);

/* Saves the record's sample and frames. */
feedfs_status decoder_warm(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                           uint64_t following);

/* Saves the entry points of the record's JPEGs. A bad record is passed over. */
feedfs_status decoder_learn(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                            uint64_t following);

struct chunk {
    const struct view *view;
    const struct contents *contents;
    uint8_t *file;
    size_t first, end; /* in the contents' list; under `blend`, 2I and 2I + 1 stand for pair I */
    uint64_t row_ns;   /* the expected time for each */
};

/* Writes the chunk's rows into its file. Stops at the first failure, which names its record. */
feedfs_status decoder_fill(struct decoder *decoder, const struct chunk *chunk, feedfs_error *err);

#endif
