/* Finds the records from which a plan learns its features' kinds. */
#ifndef FEEDFS_FS_DATASET_FIRST_RECORDS_H
#define FEEDFS_FS_DATASET_FIRST_RECORDS_H

#include "fs/dataset/dataset.h"

/* Usually reads the first few records. Only a feature with no values in those costs a search, whose result is
 * kept in the store. Damaged records are passed over. The records live in `memory`. It also fills the
 * dataset's `absent` and `largest_seen`, and fails if the records are messages of another type. */
feedfs_status first_records_gather(struct dataset *dataset, const struct dataset_resources *resources,
                                   struct arena *memory, struct first_records *out, feedfs_error *err);

/* How many of a view's first whole records it is sure to take, if none is larger than that. */
uint64_t first_records_at_least(uint64_t record_bytes);

/* The same choice among records that the caller brings. It needs only the dataset's `wanted`, and lives in
 * `memory`. NULL when out of memory. */
struct first_search *first_search_new(struct dataset *dataset, struct arena *memory);
feedfs_status first_search_offer(struct first_search *search, struct slice bytes, struct run *run);
struct first_records first_search_records(const struct first_search *search);
bool first_search_has_values(const struct first_search *search, size_t key);

#endif
