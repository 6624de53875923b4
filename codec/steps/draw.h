/* The random half of a step: a key and a shape become a few numbers. Draws are part of the batch format. */
#ifndef FEEDFS_CODEC_STEPS_DRAW_H
#define FEEDFS_CODEC_STEPS_DRAW_H

#include "codec/base/random.h"
#include "codec/base/text.h"
#include "codec/image/motion.h"

struct draw {
    union {
        int64_t numbers[MAX_RANK];
        struct region region; /* of an op with OP_CROPS; it takes the first four numbers */
    };
    double reals[MAX_RANK];
};

/* Where a draw comes from: random numbers, or, to try every draw in turn, the digits of a draw's number. */
struct dice {
    struct rng rng;    /* for a numbered draw, its state is the number */
    uint64_t outcomes; /* how many numbers there are; 0 for random dice */
};

/* In [0, bound). */
static inline uint64_t dice_below(struct dice *dice, uint64_t bound)
{
    if (LIKELY(!dice->outcomes))
        return rng_below(&dice->rng, bound);
    dice->outcomes = max_u64(dice->outcomes / bound, 1);
    uint64_t digit = dice->rng.state / dice->outcomes;
    dice->rng.state %= dice->outcomes;
    return digit;
}

struct op;

/* `shape` has the axes that the op works on, such as a picture's height and width. A shape that allows no
 * draw is a bad record. */
typedef feedfs_status draw_function(const struct op *op, const int64_t *shape, struct dice dice,
                                    struct draw *draw, feedfs_error *err);

/* Adds the draw to its entry in origins.json, as members that each start with ", ". */
typedef void describe_function(const struct op *op, const struct draw *draw, struct text *json);

describe_function describe_region;

/* One such member. The value is finite. */
void describe_real(struct text *json, const char *name, double value);

#define COUNTLESS_DRAWS UINT64_MAX

/* What an op on pictures or arrays can do over all its draws. None of them changes the size of its result. */
struct reach {
    uint64_t draws;   /* the product of the bounds it gives dice_below, or COUNTLESS_DRAWS */
    bool pads;        /* some draw adds zeros, or the op's `fill` */
    bool blends;      /* some draw makes new values */
    double overshoot; /* how far those may leave the range of the old ones, as a share of it */
};

#endif
