#include "fs/infer/scan_profile.h"

#define ESTIMATE_MARGIN                                                                                      \
    4 /* by which the number of all records may be overestimated, and the sample still do */
#define MOST_STRETCHES 1024

struct stretch {
    uint64_t first, end;
    struct data_profile profile;
    struct stretch *next;
};

static void stretch_free(struct stretch *stretch)
{
    if (stretch)
        data_profile_free(&stretch->profile);
    free(stretch);
}

/* Unlinks the stretch that ends at the record, or with `starts` that begins there. NULL if there is none. */
static struct stretch *take_neighbour(struct scan_profile *scan, uint64_t record, bool starts)
{
    struct stretch **link = &scan->stretches;
    while (*link && (starts ? (*link)->first : (*link)->end) != record)
        link = &(*link)->next;
    struct stretch *found = *link;
    if (found)
        *link = found->next;
    return found;
}

/* Either may be NULL. The result is the only one left. */
static struct stretch *join(struct scan_profile *scan, struct stretch *earlier, struct stretch *later)
{
    if (!earlier || !later)
        return earlier ? earlier : later;
    feedfs_error ignored;
    if (data_profile_merge(&earlier->profile, &later->profile, &ignored) != FEEDFS_OK)
        scan->has_failed = true;
    earlier->end = later->end;
    stretch_free(later);
    return earlier;
}

/* The true one follows from the number of all records, which the shard's so far give an idea of. */
static uint64_t likely_threshold(const struct scan_profile *scan, const struct scan_piece *piece)
{
    uint64_t records = piece->first + piece->count,
             mean_frame = (piece->offset + piece->frames.size) / records;
    return scan->repeat_bytes
               ? repeats_threshold(max_u64(records, scan->repeat_bytes / mean_frame / ESTIMATE_MARGIN))
               : 0;
}

static void keep_signs(struct scan_profile *scan, const struct profiler *profiler, uint64_t threshold)
{
    struct repeat_sign signs[MOST_REPEAT_SIGNS];
    for (size_t i = 0, count = repeats_signs(profiler, signs); i < count; i++) {
        if (signs[i].hash > threshold)
            continue;
        pthread_mutex_lock(&scan->lock);
        if (!vector_push(&scan->result.signs, signs[i]))
            scan->has_failed = true;
        pthread_mutex_unlock(&scan->lock);
    }
}

static bool add_piece(struct scan_profile *scan, struct data_profile *profile, const struct scan_piece *piece,
                      uint64_t threshold)
{
    struct content_sieve sieve;
    content_sieve_init(&sieve);
    struct profiler profiler = {
        .kernels = kernels_best(), .integer_ranges = scan->integer_ranges, .sieve = &sieve};
    feedfs_error ignored;
    bool fine = true;
    for (struct slice rest = piece->frames, record; rest.size > 0 && fine;) {
        if (!scan_piece_next(&rest, &record)) {
            profile->damaged++;
            continue;
        }
        fine = data_profile_add(profile, &profiler, record, &ignored) == FEEDFS_OK;
        if (fine && threshold)
            keep_signs(scan, &profiler, threshold);
    }
    profiler_free(&profiler);
    return fine;
}

bool scan_profile_take(struct scan_profile *scan, const struct scan_piece *piece)
{
    if (scan->has_failed)
        return false;
    uint64_t threshold = likely_threshold(scan, piece);
    pthread_mutex_lock(&scan->lock);
    scan->result.threshold = piece->first == 0 ? threshold : min_u64(scan->result.threshold, threshold);
    struct stretch *stretch = take_neighbour(scan, piece->first, false);
    pthread_mutex_unlock(&scan->lock);
    if (!stretch && (stretch = calloc(1, sizeof *stretch)))
        stretch->first = piece->first;
    if (!stretch || !add_piece(scan, &stretch->profile, piece, threshold)) {
        stretch_free(stretch);
        scan->has_failed = true;
        return false;
    }
    stretch->end = piece->first + piece->count;
    pthread_mutex_lock(&scan->lock);
    stretch = join(scan, take_neighbour(scan, stretch->first, false), stretch);
    stretch = join(scan, stretch, take_neighbour(scan, stretch->end, true));
    stretch->next = scan->stretches;
    scan->stretches = stretch;
    /* More than the threads can account for means that pieces are being missed. */
    size_t count = 0;
    for (; stretch; stretch = stretch->next)
        count++;
    if (count > MOST_STRETCHES)
        scan->has_failed = true;
    pthread_mutex_unlock(&scan->lock);
    return !scan->has_failed;
}

const struct data_profile *scan_profile_whole(const struct scan_profile *scan, const struct shard *shard)
{
    const struct stretch *whole = scan->stretches;
    return whole && !scan->has_failed && whole->first == 0 && whole->end == shard->records ? &whole->profile
                                                                                           : NULL;
}

void scan_profile_end(struct scan_profile *scan, struct store *store, const struct shard *shard)
{
    struct stretch *whole = scan->stretches;
    if (shard && scan_profile_whole(scan, shard) && data_profile_ignores_cuts(&whole->profile)) {
        scan->result.profile = whole->profile;
        whole->profile = (struct data_profile){0};
        stored_profile_save(&scan->result, store, shard, scan->integer_ranges);
    }
    for (struct stretch *stretch = scan->stretches, *next; stretch; stretch = next) {
        next = stretch->next;
        stretch_free(stretch);
    }
    stored_profile_free(&scan->result);
}
