/* Steps compile to ops, which run one after another on a value. */
#ifndef FEEDFS_CODEC_STEPS_OP_H
#define FEEDFS_CODEC_STEPS_OP_H

#include "codec/kernels/kernels.h"
#include "codec/steps/draw.h"
#include "codec/steps/value.h"

/* Where a worker's time goes. */
enum stage {
    STAGE_READ,
    STAGE_INFLATE,
    STAGE_PARSE,
    STAGE_DECODE,
    STAGE_TRANSFORM,
    STAGE_CACHE,
    STAGE_DELIVER,
    STAGE_COUNT,
};

/* Splits the time of one row among the stages. */
struct stopwatch {
    uint64_t (*now)(void);
    uint64_t last, spent[STAGE_COUNT];
};

/* Charges the time since the last lap to `stage`. Most rows have no stopwatch. */
static inline void stopwatch_lap(struct stopwatch *watch, enum stage stage)
{
    if (LIKELY(!watch))
        return;
    uint64_t now = watch->now();
    watch->spent[stage] += now - watch->last;
    watch->last = now;
}

/* Takes every item in turn, so that a record can be judged for all that its rows could pick. */
struct sweep {
    uint64_t turn;
    bool has_more; /* set by an op that has items left for the next turn */
};

/* One worker's state while it runs ops. */
struct run {
    const struct kernels *kernels;
    struct arena scratch;               /* reset before each record */
    struct arena temporary;             /* for the work on one picture */
    uint64_t draw_key;                  /* of this seed, epoch and record */
    uint32_t step;                      /* of this row in its record, under `unroll` */
    uint32_t copy;                      /* that is being made, under `copies` */
    const struct placement *placements; /* of the batch's outputs, while a row is written; else NULL */
    struct sweep *sweep;                /* if set, stands in for the step and the draws of ops that select */
    struct dice numbered_draw;          /* if it has outcomes, stands in for the random dice */
    bool shapes_only;                   /* only counts, lengths and picture sizes are wanted, not contents */
    struct picture_path *path;          /* if set beside that, ops with OP_HAS_PATH add themselves to it */
    struct jpeg_keeper *jpeg_keeper;    /* NULL leaves every JPEG to libjpeg */
    struct frame_keeper *frame_keeper;  /* may be NULL */
    void *destination;                  /* if set, where op_output puts the result: the row in its slot */
    size_t destination_size;
    struct stopwatch *watch;
    feedfs_error *err;
    struct arena trials; /* check_every_draw's scratch memory, kept from one record to the next */
};

/* Frees what the run holds and leaves it usable. */
void run_release(struct run *run);

enum op_flag {
    OP_RANDOM = 1,         /* draws, so nothing from here on is cached */
    OP_COSTLY = 2,         /* worth caching the result even where that is larger than the input */
    OP_SAME_SHAPE = 4,     /* changes only the items' contents, so it is left out under `shapes_only` */
    OP_EXPANDS = 8,        /* gives several times as many items as it takes, so the cache keeps its input */
    OP_BY_LANE = 16,       /* has an operand for each place along the last axis */
    OP_CROPS = 32,         /* reads only the region that it draws */
    OP_HAS_PATH = 64,      /* all that it does to a picture shows in `flipped` and the run's `path` */
    OP_RESIZES = 128,      /* a path holds one such op */
    OP_SELECTS = 256,      /* picks items of the first axis, and changes none */
    OP_MARKED = 512,       /* may pick items that are not there, so the tensor gets `.valid` */
    OP_BLANKS = 1024,      /* may give zeros for those */
    OP_BY_STEP = 2048,     /* reads the run's `step` */
    OP_CUTS = 4096,        /* crops numbers along its `axes` */
    OP_AFTER_SWEEP = 8192, /* picks among the items of a `take` that varies; in a sweep, the first ones */
    OP_SCRAMBLES = 16384,  /* may move pixels in a way that no tensor can follow */
    OP_BY_COPY = 32768,    /* under `copies`, it draws anew for each */
    OP_BY_BATCH = 65536,   /* reads the run's `placements` */
    OP_GIVES_SIZE = OP_CROPS | OP_RESIZES | OP_CUTS,
    OP_VARIES = OP_RANDOM | OP_BY_STEP | OP_BY_BATCH, /* between the rows of one record */
};

/* A row goes through if its draw for `part`, from 0 to 1, is at least `low` and below `high`. */
struct gate {
    uint64_t part;
    double low, high;
    const struct gate *outer; /* that it must pass too, or NULL */
};

/* Replaces `value` by the result. A bad record is FEEDFS_ERR_DATA, whose message gives only the cause. */
typedef feedfs_status op_function(const struct op *op, struct value *value, struct run *run);

struct op {
    op_function *run;
    /* If set, stands in for `run` when only the next op will see the result, and may leave out what that op
     * does not read. Its errors are those of `run`. */
    op_function *run_for_next;
    void *args;                   /* written only while the op is compiled */
    const struct step_type *type; /* nameless for an op that no spec lists, such as a cast */
    const struct step *step;      /* that the op was added for, or NULL */
    struct type in, out;
    struct axes axes; /* of numbers, along which it moves them or changes the shape */
    const struct type
        *learned_as;         /* if set, stands for `out` and all else that was learned, in the fingerprint */
    const uint8_t *fill;     /* the pixel that it adds where a picture has none; NULL is zeros */
    const struct gate *gate; /* NULL if every row goes through it */
    unsigned flags;
    enum stage stage;
    uint64_t draw_part; /* tells its draws from others': from the tensor's name and the step's place */
};

static inline bool op_decodes_pictures(const struct op *op)
{
    return op->in.form == FORM_STRINGS && op->out.form == FORM_PICTURES;
}

/* The key of one part of this row's draws. */
static inline uint64_t op_draw_key(const struct op *op, uint64_t part, const struct run *run)
{
    uint64_t key = random_derive(run->draw_key, part);
    return UNLIKELY(run->copy) && op->flags & OP_BY_COPY ? random_derive(key, run->copy) : key;
}

/* False if this row passes the op by. Its `run` is then not called. */
bool op_passes_gates(const struct op *op, const struct run *run);

static inline bool op_happens(const struct op *op, const struct run *run)
{
    return LIKELY(!op->gate) || op_passes_gates(op, run);
}

/* Returns `status`. If that is a failure, it names the op's step in front of the message. */
feedfs_status op_blame(const struct op *op, feedfs_status status, feedfs_error *err);

/* Scratch memory for `count` items, or a failure: out of memory, or past MAX_VALUE_BYTES. */
feedfs_status op_allocate(struct run *run, uint64_t count, size_t item_size, void *pointer_out);

/* The same for an op's result of FORM_NUMBERS, which goes straight to the slot when the op is the last. */
feedfs_status op_output(struct run *run, uint64_t count, size_t item_size, void *pointer_out);

#endif
