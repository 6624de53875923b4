/* Sources of one weight form a group, in which they take turns. The groups are the leaves of a Huffman tree,
 * each of whose forks deals its rows to its two sides, rounding to nearest. A fork errs by half a row at
 * most, and passes on its own error in proportion. Weights grow at least as Fibonacci's numbers towards the
 * root, so a group errs by less than (1 + 1 + 1/2 + 1/3 + 1/5 + ...) / 2 < 1.7 rows.
 *
 * The tree starts anew in each epoch, but the turns within a group go on. */
#include "fs/order/schedule.h"

#include <stdlib.h>

#define WEIGHT_UNITS 0x1p62
#define NO_GROUP UINT32_MAX
#define FEW_TO_SHUFFLE 8 /* so few share every batch anyway */

struct fork {
    uint64_t weight;
    uint32_t left, right; /* of a group: its first member, and how many it has */
    uint64_t epoch_rows;  /* of a group */
};

struct seat {
    uint32_t group, place; /* in that */
};

struct schedule_phase {
    uint64_t first, rows; /* without those that `echo` makes */
    struct fork *forks;   /* the groups by rising weight, then the others, and last the root */
    size_t groups;
    uint32_t *members;
    struct seat *seats; /* of each source */
    size_t sources;
};

struct weighed {
    double weight;
    uint32_t source;
};

static int compare_weighed(const void *left, const void *right)
{
    const struct weighed *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight < b->weight ? -1 : 1;
    return a->source < b->source ? -1 : 1;
}

static int compare_groups(const void *left, const void *right)
{
    const struct fork *a = left, *b = right;
    return a->weight != b->weight ? compare_u64(a, b) : (a->left > b->left) - (a->left < b->left);
}

/* `sorted` holds the sources that have a weight. */
static void form_groups(struct schedule_phase *phase, const struct weighed *sorted, size_t count)
{
    double heaviest = sorted[count - 1].weight, total = 0;
    for (size_t i = 0; i < count; i++)
        total += sorted[i].weight / heaviest;
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && sorted[end].weight == sorted[first].weight; end++)
            phase->members[end] = sorted[end].source;
        double share = sorted[first].weight / heaviest * (double)(end - first) / total;
        phase->forks[phase->groups++] =
            (struct fork){max_u64((uint64_t)(share * WEIGHT_UNITS), 1), first, end - first, 0};
    }
    qsort(phase->forks, phase->groups, sizeof *phase->forks, compare_groups);
    for (size_t group = 0; group < phase->groups; group++) {
        for (uint32_t place = 0; place < phase->forks[group].right; place++)
            phase->seats[phase->members[phase->forks[group].left + place]] = (struct seat){group, place};
    }
}

/* How many of a fork's first `rows` go left. */
static uint64_t rows_to_left(const struct schedule_phase *phase, const struct fork *fork, uint64_t rows,
                             uint64_t *remainder)
{
    unsigned __int128 dealt = (unsigned __int128)rows * phase->forks[fork->left].weight + fork->weight / 2;
    uint64_t left = dealt / fork->weight;
    *remainder = (uint64_t)dealt - left * fork->weight;
    return left;
}

static void grow_tree(struct schedule_phase *phase)
{
    struct fork *forks = phase->forks;
    size_t count = phase->groups;
    for (size_t group = 0, joined = count; count < 2 * phase->groups - 1; count++) {
        uint32_t lightest[2];
        for (int i = 0; i < 2; i++) {
            bool takes_group =
                group < phase->groups && (joined == count || forks[group].weight <= forks[joined].weight);
            lightest[i] = takes_group ? group++ : joined++;
        }
        forks[count] =
            (struct fork){forks[lightest[0]].weight + forks[lightest[1]].weight, lightest[0], lightest[1], 0};
    }
    forks[count - 1].epoch_rows = phase->rows;
    for (const struct fork *fork = &forks[count - 1]; fork >= forks + phase->groups; fork--) {
        forks[fork->left].epoch_rows = rows_to_left(phase, fork, fork->epoch_rows, &(uint64_t){0});
        forks[fork->right].epoch_rows = fork->epoch_rows - forks[fork->left].epoch_rows;
    }
}

static feedfs_status prepare_phase(struct preparation *work, const struct spec_phase *spec,
                                   struct schedule_phase *phase)
{
    struct weighed *sorted = arena_zeroed(work->scratch, spec->count, sizeof *sorted);
    size_t count = 0, groups = 0;
    phase->sources = spec->count;
    phase->members = arena_zeroed(work->memory, spec->count, sizeof *phase->members);
    phase->seats = arena_zeroed(work->memory, spec->count, sizeof *phase->seats);
    if (!sorted || !phase->members || !phase->seats)
        return error_nomem(work->err);
    for (size_t source = 0; source < spec->count; source++) {
        phase->seats[source].group = NO_GROUP;
        if (spec->weights[source] > 0)
            sorted[count++] = (struct weighed){spec->weights[source], source};
    }
    qsort(sorted, count, sizeof *sorted, compare_weighed);
    for (size_t i = 0; i < count; i++)
        groups += i == 0 || sorted[i].weight != sorted[i - 1].weight;
    if (!(phase->forks = arena_zeroed(work->memory, 2 * groups, sizeof *phase->forks)))
        return error_nomem(work->err);
    form_groups(phase, sorted, count);
    grow_tree(phase);
    return FEEDFS_OK;
}

feedfs_status schedule_prepare(struct preparation *work, const struct spec_phase *phases, size_t count)
{
    struct schedule *schedule = arena_zeroed(work->memory, 1, sizeof *schedule);
    struct schedule_phase *made = arena_zeroed(work->memory, count, sizeof *made);
    if (!schedule || !made)
        return error_nomem(work->err);
    uint64_t echo = max_u64(work->dataset->spec->echo, 1);
    *schedule = (struct schedule){made, count, 0, spec_lane_count(work->dataset->spec)};
    for (size_t i = 0; i < count; i++) {
        made[i].first = divide_up(schedule->rows / schedule->lanes, echo);
        schedule->rows += phases[i].rows;
        made[i].rows = divide_up(schedule->rows / schedule->lanes, echo) - made[i].first;
        TRY(prepare_phase(work, &phases[i], &made[i]));
    }
    work->groundwork->schedule = schedule;
    return FEEDFS_OK;
}

/* NULL if the source has no weight in the phase. */
static const struct fork *group_of(const struct schedule_phase *phase, size_t source)
{
    bool has_seat = source < phase->sources && phase->seats[source].group != NO_GROUP;
    return has_seat ? &phase->forks[phase->seats[source].group] : NULL;
}

struct dealer {
    const struct order *order;
    const struct schedule *schedule;
    const struct schedule_phase *phase;
    uint64_t epoch;
    bool shuffles;
    turn_visitor *visit;
    struct lister *lister;
    uint32_t *spare; /* as many as there are rows */
};

/* The rows that the other phases have taken of the source by now. */
static row_number taken_by_other_phases(const struct dealer *dealer, size_t source)
{
    row_number taken = 0;
    for (size_t i = 0; i < dealer->schedule->phase_count; i++) {
        const struct schedule_phase *phase = &dealer->schedule->phases[i];
        const struct fork *group = phase == dealer->phase ? NULL : group_of(phase, source);
        if (!group)
            continue;
        row_number turns = ((row_number)dealer->epoch + (phase < dealer->phase)) * group->epoch_rows;
        taken += turns / group->right + (phase->seats[source].place < turns % group->right);
    }
    return taken;
}

static feedfs_status give(const struct dealer *dealer, const struct fork *group, uint64_t place,
                          row_number round, const uint32_t *slots, size_t count)
{
    size_t source = dealer->phase->members[group->left + place];
    return dealer->visit(dealer->order, source, round + taken_by_other_phases(dealer, source), slots, count,
                         dealer->lister);
}

/* The members take their turns in a fixed order, so each gets a run of its own rows. */
static feedfs_status take_turns(const struct dealer *dealer, const struct fork *group, row_number round,
                                uint64_t place, const uint32_t *slots, size_t count)
{
    uint64_t size = group->right;
    if (size == 1)
        return give(dealer, group, 0, round, slots, count);
    for (size_t first = 0; first < min_u64(size, count); first++) {
        size_t own = 0;
        for (size_t row = first; row < count; row += size)
            dealer->spare[own++] = slots[row];
        TRY(give(dealer, group, place, round, dealer->spare, own));
        round += ++place == size;
        place = place == size ? 0 : place;
    }
    return FEEDFS_OK;
}

static feedfs_status take_shuffled_turns(const struct dealer *dealer, const struct fork *group,
                                         row_number round, uint64_t place, const uint32_t *slots,
                                         size_t count)
{
    uint64_t size = group->right,
             key = random_derive(epoch_key(dealer->order, 0, PURPOSE_TURNS), group->left);
    for (size_t done = 0; done < count; round++, place = 0) {
        struct permutation members;
        permutation_init(&members, size, random_derive(key, (uint64_t)round));
        while (done < count && place < size) {
            uint64_t places[64], some = min_u64(COUNT_OF(places), min_u64(count - done, size - place));
            for (size_t i = 0; i < some; i++)
                places[i] = place++;
            permutation_apply(&members, places, some);
            for (size_t i = 0; i < some; i++)
                TRY(give(dealer, group, places[i], round, &slots[done++], 1));
        }
    }
    return FEEDFS_OK;
}

/* Deals the fork's rows from `first` on, and reorders their slots. */
static feedfs_status deal(const struct dealer *dealer, uint32_t index, uint64_t first, uint32_t *slots,
                          size_t count)
{
    const struct schedule_phase *phase = dealer->phase;
    const struct fork *fork = &phase->forks[index];
    if (count == 0)
        return FEEDFS_OK;
    if (index < phase->groups) {
        row_number turn = (row_number)dealer->epoch * fork->epoch_rows + first, round = turn;
        if (fork->right > 1)
            round /= fork->right;
        bool shuffles = dealer->shuffles && fork->right > FEW_TO_SHUFFLE;
        return (shuffles ? take_shuffled_turns : take_turns)(
            dealer, fork, round, (uint64_t)(turn - round * fork->right), slots, count);
    }
    uint64_t remainder, left_first = rows_to_left(phase, fork, first, &remainder);
    uint64_t left_weight = phase->forks[fork->left].weight, weight = fork->weight;
    size_t lefts = 0, rights = 0;
    for (size_t i = 0; i < count; i++) {
        bool goes_left = (remainder += left_weight) >= weight;
        remainder -= goes_left ? weight : 0;
        slots[lefts] = dealer->spare[rights] = slots[i];
        lefts += goes_left;
        rights += !goes_left;
    }
    memcpy(slots + lefts, dealer->spare, rights * sizeof *slots);
    TRY(deal(dealer, fork->left, left_first, slots, lefts));
    return deal(dealer, fork->right, first - left_first, slots + lefts, rights);
}

feedfs_status schedule_list(const struct order *order, struct places rows, const uint32_t *slots,
                            bool shuffles, turn_visitor *visit, struct lister *lister)
{
    const struct schedule *schedule = order->dataset->groundwork->schedule;
    uint32_t *dealt = arena_alloc(lister->memory, 2 * rows.count * sizeof *dealt);
    if (!dealt)
        return error_nomem(lister->err);
    memcpy(dealt, slots, rows.count * sizeof *dealt);
    struct dealer dealer = {order,    schedule, schedule->phases, rows.epoch,
                            shuffles, visit,    lister,           dealt + rows.count};
    dealer.phase +=
        last_not_above(schedule->phases, sizeof *schedule->phases, schedule->phase_count, rows.first);
    for (uint64_t done = 0, count; done < rows.count; done += count, dealer.phase++) {
        uint64_t first = rows.first + done - dealer.phase->first;
        count = min_u64(rows.count - done, dealer.phase->rows - first);
        TRY(deal(&dealer, 2 * dealer.phase->groups - 2, first, dealt + done, count));
    }
    return FEEDFS_OK;
}

/* How many of its rows a source gives to a lane of an epoch, on average. */
static double rows_of(const struct schedule *schedule, size_t source)
{
    double rows = 0;
    for (size_t i = 0; i < schedule->phase_count; i++) {
        const struct fork *group = group_of(&schedule->phases[i], source);
        rows += group ? (double)group->epoch_rows / group->right : 0;
    }
    return rows;
}

size_t schedule_first_starved(const struct schedule *schedule)
{
    for (size_t source = 0; source < schedule->phases[schedule->phase_count - 1].sources; source++) {
        bool has_weight = false;
        for (size_t i = 0; i < schedule->phase_count; i++)
            has_weight |= group_of(&schedule->phases[i], source) != NULL;
        if (has_weight && rows_of(schedule, source) == 0)
            return source;
    }
    return SIZE_MAX;
}

void schedule_describe(const struct schedule *schedule, size_t source, uint64_t own_rows, struct text *out)
{
    const struct schedule_phase *last = &schedule->phases[schedule->phase_count - 1];
    double rows = rows_of(schedule, source);
    text_add(out, "\"share\": ");
    text_real(out, rows / (double)(last->first + last->rows), false);
    text_add(out, ", \"passes\": ");
    text_real(out, rows * (double)schedule->lanes / (double)own_rows, false);
}
