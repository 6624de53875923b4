/* The tensor key `follows`. It becomes a last step that no spec lists, which repeats the motions of another
 * tensor, its leader. The size of the leader's picture comes with the value, as the last of its `sizes`. */
#ifndef FEEDFS_CODEC_STEPS_FOLLOW_H
#define FEEDFS_CODEC_STEPS_FOLLOW_H

#include "codec/image/outline.h"
#include "codec/steps/program.h"

struct leader {
    const char *name;
    const struct op *ops, *end; /* from the first on pictures */
    const struct op *own;       /* the follower has been through those before this one itself */
    struct extent size;         /* of its pictures in the end; zeros if that varies */
    bool pads_by_batch;

    /* Adds what `pad` does to its pictures. NULL if it does nothing. */
    void (*add_padding)(const struct leader *leader, struct route *route, const struct run *run);
};

enum follow_kind { FOLLOW_PICTURE, FOLLOW_LABELS, FOLLOW_BOXES, FOLLOW_POINTS };
enum place_format { FORMAT_XYXY, FORMAT_YXYX, FORMAT_XYWH, FORMAT_XY, FORMAT_YX, FORMAT_NOT_GIVEN };

struct follow {
    struct slice tensor;
    enum follow_kind as;
    enum place_format format;
    enum { UNITS_FRACTION, UNITS_PIXELS, UNITS_NOT_GIVEN } units;
    struct swaps {
        const uint32_t *places; /* in pairs */
        size_t count;
    } swaps;
    struct spec_numbers fill;
    double scale; /* of its resolution over the leader's; 0 until it is learned */

    /* Set when the spec is linked. */
    size_t leader_index, shared_steps;
    bool is_random;
    struct digest moves; /* of all that decides the leader's motions for a size */

    /* Set by `compile`. */
    const struct leader *leader;
    size_t size_place;
};

feedfs_status follow_read(struct parser *parser, const struct node *node, struct step *step);

/* The step's arguments if it is such a step, or NULL. */
const struct follow *step_follow(const struct step *step);

/* The last of the steps that is one, or NULL. */
const struct step *steps_find_follow(const struct step *steps, size_t count);

/* As in a spec, and as a member of the JSON in a batch's header. */
void follow_print(const struct follow *follow, struct text *out);
void follow_describe(const struct follow *follow, struct text *json);

/* For boxes or points: the step that says in their place which are visible. */
struct step step_marking_visible(const struct step *follow);

/* The rest is for the tables. */

extern const struct field follow_keys[];
extern const struct step_type follow_pictures, follow_places, follow_visibility;

unsigned follow_flags(const void *args);
void follow_digest(const void *args, struct digest *digest);
void follow_compile(struct program *program, struct op *op);

/* What happens to the leader's picture in this row. A bad record if it has none. */
feedfs_status follow_route(const struct follow *follow, const struct value *value, struct route *route,
                           struct run *run);

#define FOLLOW_TABLE                                                                                         \
    .name = "follows", .keys = follow_keys, .args_size = sizeof(struct follow), .digest = follow_digest,     \
    .more_flags = follow_flags

#endif
