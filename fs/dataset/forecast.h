/* A view's likely plan, made from whichever records a scan brings first, before any shard has an index. A
 * wrong one costs only time: its tables have another key, so nobody looks for them. */
#ifndef FEEDFS_FS_DATASET_FORECAST_H
#define FEEDFS_FS_DATASET_FORECAST_H

#include "fs/dataset/first_records.h"
#include "fs/source/shards/listener.h"

/* Others may read `dataset.wanted` and the atomic fields while one thread makes it learn. */
struct forecast {
    struct dataset dataset; /* without shards */
    struct arena records;
    struct first_search *search; /* in `records`; both go once no feature lacks values */
    unsigned lessons;
    const struct plan *_Atomic plan; /* NULL unless it has tables that a scan can make */
    _Atomic bool lacks_values;       /* of some feature */
};

/* The memory that all of a listener's forecasts share, so they must learn under one lock. */
struct meter forecast_meter(struct workspace *workspace);

/* False when out of memory. Close it in any case. It must stay in place, and borrows `view` and `meter`. */
bool forecast_open(struct forecast *forecast, const struct spec_view *view, struct meter *meter);
void forecast_close(struct forecast *forecast);

/* Replaces the plan; earlier ones stay valid. Call it again only while it `lacks_values`. */
void forecast_learn(struct forecast *forecast, const struct scan_piece *piece);

/* Keeps the plan that it has, and frees the records. */
void forecast_settle(struct forecast *forecast);

#endif
