/* Whose turn each row is, among the sources of a mixture or the classes of `balance`. Any row is found on its
 * own, and from the start of a phase on, each source has its share to within two rows. */
#ifndef FEEDFS_FS_ORDER_SCHEDULE_H
#define FEEDFS_FS_ORDER_SCHEDULE_H

#include "fs/order/types.h"

struct schedule {
    const struct schedule_phase *phases;
    size_t phase_count;
    uint64_t rows;  /* of an epoch, with those that `echo` makes */
    uint64_t lanes; /* which each go through the schedule, for an equal part of every phase */
};

/* Sets the groundwork's `schedule`. Each phase has rows, and a weight above 0. */
feedfs_status schedule_prepare(struct preparation *work, const struct spec_phase *phases, size_t count);

/* A source's rows are numbered on and on, through all epochs. */
typedef unsigned __int128 row_number;

/* Is given some of the rows: the source's own from `first` on, which go into these slots. */
typedef feedfs_status turn_visitor(const struct order *order, size_t source, row_number first,
                                   const uint32_t *slots, size_t count, struct lister *lister);

/* `rows` are counted within a lane. With `shuffles`, sources of one weight come in another order each round.
 * There must then be one phase. */
feedfs_status schedule_list(const struct order *order, struct places rows, const uint32_t *slots,
                            bool shuffles, turn_visitor *visit, struct lister *lister);

/* The first source that has a weight but never a row, or SIZE_MAX. */
size_t schedule_first_starved(const struct schedule *schedule);

/* Appends the members "share" and "passes" of a source that has so many rows of its own. */
void schedule_describe(const struct schedule *schedule, size_t source, uint64_t own_rows, struct text *out);

#endif
