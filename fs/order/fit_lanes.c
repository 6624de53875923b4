/* A fit in several lanes. A row is filled with the largest record that fits, again and again, where each lane
 * counts by the share of it that is still free. Then as many such rows are made as there are records for.
 *
 * The classes are the leaves of a tree, in Z-order, and each fork knows the least and greatest lengths of
 * those under it that have records left. */
#include <stdlib.h>

#include "fs/order/fitter.h"

#define MOST_VISITS 96 /* of forks, after which a search takes the best that it has found */
#define NOT_FOUND UINT32_MAX

struct stock {
    uint32_t class, left;
    uint32_t uses; /* in the row that is being filled */
};

struct filler {
    struct fitter *fitter;
    size_t lanes, leaves; /* a power of two; fork I has the children 2I and 2I + 1 */
    struct stock *stocks; /* of each leaf */
    struct range {
        uint32_t least, most;
    } * ranges; /* of each fork and leaf in each lane */

    uint32_t *room, *picked; /* of the row, in each lane; and its leaves */
    size_t picked_count;
    uint64_t *weights; /* of a value in each lane */

    uint32_t best; /* of the search */
    uint64_t best_score, visits;
};

static const uint32_t *lengths_of(const struct fitter *fitter, uint32_t class)
{
    return &fitter->lengths[class * fitter->plan->lane_count];
}

static int compare_in_z_order(const void *left, const void *right, void *context)
{
    const struct fitter *fitter = context;
    const uint32_t *a = lengths_of(fitter, ((const struct stock *)left)->class);
    const uint32_t *b = lengths_of(fitter, ((const struct stock *)right)->class);
    uint32_t highest = 0;
    int order = 0;
    for (size_t lane = 0; lane < fitter->plan->lane_count; lane++) {
        uint32_t bits = a[lane] ^ b[lane];
        if (bits > highest && (bits ^ highest) > highest) {
            highest = bits;
            order = a[lane] < b[lane] ? -1 : 1;
        }
    }
    return order;
}

static void join_children(struct filler *filler, size_t fork)
{
    struct range *joined = &filler->ranges[fork * filler->lanes];
    const struct range *a = &filler->ranges[2 * fork * filler->lanes], *b = a + filler->lanes;
    for (size_t lane = 0; lane < filler->lanes; lane++)
        joined[lane] =
            (struct range){min_u64(a[lane].least, b[lane].least), max_u64(a[lane].most, b[lane].most)};
}

static void set_leaf(struct filler *filler, size_t leaf, const uint32_t *lengths)
{
    struct range *ranges = &filler->ranges[(filler->leaves + leaf) * filler->lanes];
    for (size_t lane = 0; lane < filler->lanes; lane++)
        ranges[lane] = lengths ? (struct range){lengths[lane], lengths[lane]} : (struct range){UINT32_MAX, 0};
}

static void use_up(struct filler *filler, size_t leaf, uint32_t records)
{
    if (records == 0 || (filler->stocks[leaf].left -= records) > 0)
        return;
    set_leaf(filler, leaf, NULL);
    for (size_t fork = (filler->leaves + leaf) / 2; fork > 0; fork /= 2)
        join_children(filler, fork);
}

/* One more than any record under the fork can score, or 0 if none fits. */
static inline uint64_t best_possible(const struct filler *filler, size_t fork)
{
    const struct range *ranges = &filler->ranges[fork * filler->lanes];
    uint64_t score = 1;
    for (size_t lane = 0; lane < filler->lanes; lane++) {
        if (ranges[lane].least > filler->room[lane])
            return 0;
        score += filler->weights[lane] * min_u64(ranges[lane].most, filler->room[lane]);
    }
    return score;
}

static void search(struct filler *filler, size_t fork, uint64_t possible)
{
    if (possible <= filler->best_score || (filler->best != NOT_FOUND && filler->visits > MOST_VISITS))
        return;
    if (fork >= filler->leaves) {
        filler->best = fork - filler->leaves;
        filler->best_score = possible;
        return;
    }
    uint64_t sides[] = {best_possible(filler, 2 * fork), best_possible(filler, 2 * fork + 1)};
    bool first = sides[1] > sides[0];
    filler->visits++;
    search(filler, 2 * fork + first, sides[first]);
    search(filler, 2 * fork + !first, sides[!first]);
}

/* False if nothing fits. */
static bool pick_record(struct filler *filler)
{
    const struct plan_lane *lanes = filler->fitter->plan->lanes;
    for (size_t lane = 0; lane < filler->lanes; lane++)
        filler->weights[lane] =
            (((uint64_t)filler->room[lane] << 23) / lanes[lane].length << 23) / lanes[lane].length;
    filler->best = NOT_FOUND;
    filler->best_score = filler->visits = 0;
    search(filler, 1, best_possible(filler, 1));
    if (filler->best == NOT_FOUND)
        return false;
    struct stock *stock = &filler->stocks[filler->best];
    if (stock->uses++ == 0)
        filler->picked[filler->picked_count++] = filler->best;
    for (size_t lane = 0; lane < filler->lanes; lane++)
        filler->room[lane] -= lengths_of(filler->fitter, stock->class)[lane];
    use_up(filler, filler->best, 1);
    return true;
}

/* The first of the rows has taken its records already. */
static feedfs_status add_rows(struct filler *filler)
{
    struct fitter *fitter = filler->fitter;
    uint32_t more = UINT32_MAX;
    for (size_t i = 0; i < filler->picked_count; i++)
        more = min_u64(more, filler->stocks[filler->picked[i]].left / filler->stocks[filler->picked[i]].uses);
    for (size_t i = 0; i < filler->picked_count; i++) {
        struct stock *stock = &filler->stocks[filler->picked[i]];
        uint32_t first_member = fitter->classes->all[stock->class].count - stock->left - stock->uses;
        TRY(fitter_add(fitter, i ? fitter->count - 1 : 0, more + 1, stock->class, stock->uses, first_member));
        use_up(filler, filler->picked[i], more * stock->uses);
        stock->uses = 0;
    }
    return FEEDFS_OK;
}

static void plant_tree(struct filler *filler)
{
    struct fitter *fitter = filler->fitter;
    size_t count = 0;
    for (uint32_t class = 0; class < fitter->classes->count; class ++) {
        bool has_values = false;
        for (size_t lane = 0; lane < filler->lanes; lane++)
            has_values |= lengths_of(fitter, class)[lane] > 0;
        if (has_values)
            filler->stocks[count++] = (struct stock){class, fitter->classes->all[class].count, 0};
    }
    qsort_r(filler->stocks, count, sizeof *filler->stocks, compare_in_z_order, fitter);
    for (size_t leaf = 0; leaf < filler->leaves; leaf++)
        set_leaf(filler, leaf, leaf < count ? lengths_of(fitter, filler->stocks[leaf].class) : NULL);
    for (size_t fork = filler->leaves - 1; fork > 0; fork--)
        join_children(filler, fork);
}

feedfs_status fit_lanes(struct fitter *fitter)
{
    struct arena *scratch = fitter->work->scratch;
    size_t lanes = fitter->plan->lane_count, count = fitter->classes->count;
    struct filler filler = {.fitter = fitter, .lanes = lanes, .leaves = 1};
    while (filler.leaves < count)
        filler.leaves *= 2;
    filler.stocks = arena_zeroed(scratch, count, sizeof *filler.stocks);
    filler.ranges = arena_zeroed(scratch, 2 * filler.leaves, lanes * sizeof *filler.ranges);
    filler.room = arena_zeroed(scratch, lanes, sizeof *filler.room);
    filler.picked = arena_zeroed(scratch, count, sizeof *filler.picked);
    filler.weights = arena_zeroed(scratch, lanes, sizeof *filler.weights);
    if (!filler.stocks || !filler.ranges || !filler.room || !filler.picked || !filler.weights)
        return error_nomem(fitter->work->err);
    plant_tree(&filler);
    do {
        for (size_t lane = 0; lane < lanes; lane++)
            filler.room[lane] = fitter->plan->lanes[lane].length;
        for (filler.picked_count = 0; pick_record(&filler);) {
        }
        TRY(add_rows(&filler));
    } while (filler.picked_count > 0);
    return FEEDFS_OK;
}
