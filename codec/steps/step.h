/* A step is one table, in a file that keeps the step's arguments to itself. docs/contributing.md says how to
 * add one. */
#ifndef FEEDFS_CODEC_STEPS_STEP_H
#define FEEDFS_CODEC_STEPS_STEP_H

#include "codec/base/digest.h"
#include "codec/steps/cast.h"
#include "codec/yaml/values.h"

/* One step of a spec. */
struct step {
    const struct step_type *type;
    const void *args;
    int line;
    bool by_copy, has_chance; /* it draws anew for each of `copies`; its chance is below 1 */
    double chance;
    struct branch {
        size_t depth;     /* how many `one_of` it stands in */
        double low, high; /* the draws of the innermost that choose it */
    } branch;
    uint64_t
        draw_part; /* tells its draws from others', by its tensor's name and its place; 0 if it has none */
    struct digest keys; /* of the keys that have no `digest_slot` and differ from their default, or {0} */
};

struct step_list {
    const struct step *steps;
    size_t count;
};

/* What a step is given. Numbers are converted to pictures for it, or pictures to numbers. */
enum takes {
    TAKES_NUMBERS,
    TAKES_INTEGERS,
    TAKES_PICTURES,
    TAKES_STRINGS,
    TAKES_STRINGS_OR_INTEGERS,
    TAKES_LISTS,        /* anything that has a first axis */
    TAKES_COMBINATIONS, /* integers; as a first step, each combination of its features' values */
    TAKES_ANYTHING,
};

/* What an op does to a range of values. `on_error: skip` follows ranges to judge a record for every draw.
 * A step on pictures has EFFECT_MOVES or EFFECT_REPLACES. */
enum effect {
    EFFECT_NONE,     /* it takes only strings, so no draw comes before it */
    EFFECT_MOVES,    /* keeps values as they are, unless its `reach` blends them */
    EFFECT_ORDERED,  /* keeps or reverses their order, so a range's ends give the result's */
    EFFECT_SCATTERS, /* maps each value by itself, in no order */
    EFFECT_REPLACES, /* gives values of its own, which its `bound` must cover */
};

struct program;
struct named_shape;
struct edit;

struct step_type {
    const char *name;

    /* A lone key that has the step's name is written without it, as in `scale: 2`. Otherwise an argument that
     * is no map is the first key's. NULL if the step has no keys. */
    const struct field *keys;
    const void *defaults; /* the struct that the keys describe */
    size_t args_size;
    const char *example;      /* of the arguments; with one, the step may not be written without any */
    const char *keys_example; /* where a bare value would mislead: it is refused, and this is shown */

    /* Optional: reads the arguments in place of the rule above. */
    feedfs_status (*read)(struct parser *parser, const struct node *node, void *args);

    /* Optional: the table of the same name that takes over if the step is written with a key that this one
     * lacks, such as `axes`. */
    const struct step_type *variant;

    /* Optional: counts the steps that stand within this one, and writes them to `out` unless that is NULL. */
    size_t (*branches)(const void *args, struct step *out);

    /* Optional: returns what is wrong with the arguments and how to mend it, or NULL. */
    const char *(*check)(const void *args);

    /* Optional: completes the arguments once the view is known, and returns what is wrong or NULL. `model` is
     * the arguments of the step whose draws it repeats, or NULL. */
    const char *(*settle)(void *args, bool unrolls, const void *model);
    /* Optional: adds to the step's digest what the keys do not show, such as a file's contents. */
    void (*digest)(const void *args, struct digest *digest);

    /* Optional: adds what changes no result, but decides which records are bad. */
    void (*digest_strictness)(const struct op *op, struct digest *digest);

    /* Optional: adds the version of a library whose versions may give other results. It keeps cached ones
     * apart. */
    void (*library)(struct digest *digest);

    bool doubts_empty; /* an empty result that release 0.1.0 cached may be wrong, so it is made again */

    /* Optional: the shape among the arguments, whose features the tensor must read. */
    const struct named_shape *(*shape)(const void *args);

    /* Optional: which axes of numbers are the picture's height and width; none if its last ones are. */
    const struct axes *(*picture_axes)(const void *args);

    /* Optional: the table that compiles the step at this point of the program, with the same arguments. */
    const struct step_type *(*choose_table)(const struct program *program, const struct step *step);

    /* Optional: whether pictures must be held to their usual size before the step. */
    bool (*needs_known_size)(const struct program *program, const struct step *step);

    enum takes takes;
    const feedfs_dtype *gives; /* GIVES(dtype), if its result is always numbers of one dtype */
    enum effect effect;
    unsigned flags;                           /* enum op_flag */
    unsigned (*more_flags)(const void *args); /* optional: those that depend on the arguments */
    enum stage stage;                         /* for stats; STAGE_TRANSFORM if left out */

    /* Optional: sets the shape and dtype in `op->out`, which starts as `op->in` with `gives`. It may add
     * flags, and change or replace `op->args`, which starts as a copy of the step's. A spec error gives the
     * cause and the fix, but no place. */
    feedfs_status (*compile)(struct program *program, struct op *op, feedfs_error *err);

    /* For a step that is random, or that crops. */
    draw_function *draw;
    describe_function *describe; /* if it is random */

    /* Optional: the default of `chance`, where that is not 1. A table that has the key reads it itself. */
    double usual_chance;

    /* One of these does the work. The first gets its draw from op_draw. The second changes one picture's
     * window, or points it at new pixels; the old ones are never written to. */
    op_function *apply;
    feedfs_status (*apply_to_picture)(const struct op *op, const struct draw *draw, struct picture *picture,
                                      struct run *run);

    /* For an EDITING_STEP of edits.h: lists the draw's edits, at most MOST_STEP_EDITS, and returns how many.
     */
    size_t (*edits)(const struct op *op, const struct draw *draw, struct edit *edits);

    /* For a step that moves a picture's pixels: what the draw does to one of that size, for the tensors that
     * follow it. Without this, a step with OP_SCRAMBLES cannot be followed, and others need not be. */
    struct motions (*motions)(const struct op *op, const struct draw *draw, struct extent size);

    /* Optional: does the work when the next op crops, and may leave out the pixels that the crop drops. */
    op_function *apply_before_crop;

    /* For a step that takes pictures: what its draws can do to one of that size. A size of zeros means any.
     */
    struct reach (*reach)(const struct op *op, struct extent size);

    /* The same for a step that draws on numbers. `shape` is the row's, or NULL for any. */
    struct reach (*reach_on_axes)(const struct op *op, const int64_t *shape);

    /* For EFFECT_SCATTERS and EFFECT_REPLACES: turns the ends of a range of inputs (three
     * values or more) into values between which all results lie. `lane` is the place on the last axis.
     * FEEDFS_ERR_DATA if some input would fail. */
    feedfs_status (*bound)(const struct op *op, size_t lane, struct wide_values *ends, struct run *run);
};

/* For a table: the type of the arguments, and then their defaults as its initializer. */
#define STEP_ARGS(type, ...) .args_size = sizeof(type), .defaults = (&(const type){__VA_ARGS__})

#define GIVES(dtype) .gives = (&(const feedfs_dtype){dtype})

/* For a step of release 0.1.0 whose arguments are one struct spec_numbers. Newer steps have no slots. */
#define STEP_LIST_KEY(name)                                                                                  \
    .keys = (const struct field[]){{name, &value_numbers, .digest_slot = SLOT_LIST}, {0}},                   \
    STEP_ARGS(struct spec_numbers, 0)

/* Where the keys of release 0.1.0 stand in a step's digest, which has a fixed layout for them. A newer key
 * has no slot, and is added by its name and printed value. */
enum digest_slot {
    SLOT_CHANNELS = 1,
    SLOT_DCT,
    SLOT_PALETTE,
    SLOT_SIZE,
    SLOT_SHORTER = SLOT_SIZE + 2,
    SLOT_PADDING,
    SLOT_METHOD,
    SLOT_ANTIALIAS,
    SLOT_AREA,
    SLOT_RATIO = SLOT_AREA + 2,
    SLOT_CLASSES = SLOT_RATIO + 2,
    SLOT_OOV_BUCKETS,
    SLOT_LIST,
    SLOT_SECOND_LIST,
    SLOT_ELSEWHERE, /* the key shows in the op's type, or `digest` adds it */
};

/* Every step, up to a NULL. */
extern const struct step_type *const step_types[];

feedfs_status step_read(struct parser *parser, const struct node *node, struct step *step);
/* Reads a list of steps. Those within a `one_of` follow it, and count towards MAX_STEPS. */
feedfs_status steps_read(struct parser *parser, const struct node *node, struct step_list *list);
/* The same as step_read for a step whose `type` and `line` are set. `node` holds the arguments, or is NULL.
 */
feedfs_status step_read_arguments(struct parser *parser, const struct node *node, struct step *step);
feedfs_status step_settle(struct parser *parser, struct step *step, bool unrolls, const struct step *model);
/* Sets each `draw_part`. `name` is that of the tensor whose draws the steps take. */
void steps_number_draws(struct step *steps, size_t count, const char *name);

/* Whether some rows pass it by, for its `chance` or for a `one_of`. */
static inline bool step_is_gated(const struct step *step)
{
    return step->has_chance || step->branch.depth > 0;
}

static inline unsigned step_flags(const struct step *step)
{
    return step->type->flags | (step->type->more_flags ? step->type->more_flags(step->args) : 0) |
           (step_is_gated(step) ? OP_RANDOM : 0) | (step->by_copy ? OP_BY_COPY : 0);
}

/* Random steps are counted apart by kind, so that a tensor can share the draws of one kind and have no
 * others. */
enum draw_kind { DRAW_MOVES, DRAW_SELECTS, DRAW_VALUES, DRAW_NONE };

/* `step` lies in its tensor's list. */
enum draw_kind step_draw_kind(const struct step *step);

void step_print(const struct step *step, struct text *out);
void step_add_digest(struct digest *digest, const struct step *step);

/* For two steps of one name: the first key that shapes their draws and differs, or NULL. */
const char *step_differing_draw_key(const struct step *a, const struct step *b, bool *out_of_memory);

/* Makes the op's draw for an input of that shape. Every call for one record starts from the same key, so the
 * frames of a clip share a draw. */
static inline feedfs_status op_draw(const struct op *op, const int64_t *shape, struct draw *draw,
                                    const struct run *run, feedfs_error *err)
{
    struct dice random = {.rng = {op_draw_key(op, op->draw_part, run)}};
    return op->type->draw(op, shape, run->numbered_draw.outcomes ? run->numbered_draw : random, draw, err);
}

#endif
