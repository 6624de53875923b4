/* A survey's rows while a part is read. How narrow a column can be is known only at the end, so until then
 * each row is noted as the columns in which it differs from the row before. */
#ifndef FEEDFS_FS_ENGINE_SURVEY_DRAFT_H
#define FEEDFS_FS_ENGINE_SURVEY_DRAFT_H

#include "fs/engine/survey.h"
#include "fs/source/workspace.h"

struct survey_draft {
    uint32_t *row; /* for the caller to fill before survey_draft_add */
    uint64_t kept, skipped, bad_marks, total_length;
    feedfs_error first_error;

    struct loan *loan;
    size_t columns;
    struct column_range *ranges;
    uint8_t *changes;
    size_t size, capacity;
    bool too_large; /* for the workspace. Rows are then only measured */
};

/* Close it even if this fails. Its memory is kept in the loan's workspace. */
feedfs_status survey_draft_open(struct survey_draft *draft, size_t columns, struct loan *loan,
                                feedfs_error *err);
void survey_draft_close(struct survey_draft *draft);

/* Counts the row as kept. It may repay the loan. */
feedfs_status survey_draft_add(struct survey_draft *draft, feedfs_error *err);

/* Of the survey that it would give. */
uint64_t survey_draft_bytes(const struct survey_draft *draft);

/* The survey, for the caller to free, of a draft that is not too large. NULL when out of memory. */
struct survey *survey_draft_pack(struct survey_draft *draft);

#endif
