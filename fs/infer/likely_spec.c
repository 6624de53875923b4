#include "fs/infer/likely_spec.h"

#define FIRST_RECORDS 1024
#define FIRST_BYTES (64 << 20)
#define FIRST_ENTRIES (200 << 10) /* features of records, which is what profiling them costs */
#define GROWTH 3                  /* of the records seen, from one guess to the next */

struct guess {
    struct spec *spec;
    struct digest meaning;
    struct forecast forecast; /* of the first view */
    struct guess *earlier;
};

static void guess_free(struct guess *guess)
{
    forecast_close(&guess->forecast);
    spec_free(guess->spec);
    free(guess);
}

/* Appends a group with a copy of the profile. False when out of memory. */
static bool add_group(struct inference *trial, const struct likely_spec *likely)
{
    struct group **link = &trial->groups;
    while (*link)
        link = &(*link)->next;
    if (!(*link = arena_zeroed(&trial->memory, 1, sizeof **link)))
        return false;
    **link = (struct group){.tfds = likely->tfds, .name = take_name(&trial->names, "view")};
    feedfs_error ignored;
    return (*link)->name && data_profile_merge(&(*link)->profile, &likely->profile, &ignored) == FEEDFS_OK;
}

/* Infers as if the profiles were of a whole source. What needs a look at some values gets the piece's. */
static struct spec *infer_from(const struct likely_spec *likely, const struct scan_piece *piece)
{
    struct inference trial = {
        .source = likely->inference->source, .options = likely->inference->options, .piece = piece};
    bool fine = add_group(&trial, likely);
    for (const struct likely_spec *other = *likely->list; other && fine; other = other->next) {
        if (other != likely && !other->has_failed && other->tfds == likely->tfds &&
            data_profile_has_values(&other->profile) &&
            data_profiles_resemble(&other->profile, &likely->profile))
            fine = add_group(&trial, other);
    }
    struct text yaml = {0};
    struct spec *spec = NULL;
    feedfs_error ignored;
    if (fine && inference_choose(&trial, &ignored) == FEEDFS_OK) {
        inference_print(&trial, &yaml);
        if (yaml.failed ||
            spec_parse(&spec, text_slice(&yaml), "likely spec", ".", &trial.overrides, &ignored) != FEEDFS_OK)
            spec = NULL;
    }
    text_free(&yaml);
    inference_free(&trial);
    return spec;
}

static struct digest meaning_of(const struct spec *spec)
{
    struct text printed = {0};
    struct digest meaning = {0};
    spec_print(spec, &printed);
    digest_add_string(&meaning, text_string(&printed));
    text_free(&printed);
    return meaning;
}

/* Whether there is a new guess. */
static bool guess_again(struct likely_spec *likely, const struct scan_piece *piece)
{
    struct guess *guess = calloc(1, sizeof *guess);
    if (!guess)
        return false;
    if ((guess->spec = infer_from(likely, piece)))
        guess->meaning = meaning_of(guess->spec);
    if (!guess->spec || (likely->guesses && digest_equal(guess->meaning, likely->guesses->meaning)) ||
        !forecast_open(&guess->forecast, guess->spec->views, likely->meter)) {
        guess_free(guess);
        return false;
    }
    if (likely->guesses)
        forecast_settle(&likely->guesses->forecast);
    guess->earlier = likely->guesses;
    likely->guesses = guess;
    return true;
}

static bool lacks_first_records(const struct likely_spec *likely)
{
    return likely->first_records < FIRST_RECORDS && likely->first_bytes < FIRST_BYTES &&
           likely->first_entries < FIRST_ENTRIES;
}

static void add_first_records(struct likely_spec *likely, const struct scan_piece *piece)
{
    struct profiler profiler = {.kernels = kernels_best(), .integer_ranges = likely->integer_ranges};
    feedfs_error ignored;
    for (struct slice rest = piece->frames, record; rest.size > 0 && !likely->has_failed;) {
        if (scan_piece_next(&rest, &record))
            likely->has_failed = data_profile_add(&likely->profile, &profiler, record, &ignored) != FEEDFS_OK;
        likely->first_entries += profiler.entries.count;
    }
    profiler_free(&profiler);
    likely->first_records += piece->count;
    likely->first_bytes += piece->frames.size;
    if (!lacks_first_records(likely))
        likely->next_guess = 0;
}

static bool guess_is_due(const struct likely_spec *likely)
{
    return !likely->has_failed && likely->profile.records > likely->next_guess;
}

static bool plan_may_change(const struct likely_spec *likely)
{
    return likely->guesses && likely->guesses->forecast.lacks_values;
}

void likely_spec_learn(struct likely_spec *likely, const struct scan_piece *piece)
{
    if (lacks_first_records(likely))
        add_first_records(likely, piece);
    bool is_new = false;
    if (guess_is_due(likely)) {
        likely->next_guess = GROWTH * likely->profile.records;
        is_new = data_profile_has_values(&likely->profile) && guess_again(likely, piece);
    }
    if (is_new || plan_may_change(likely)) {
        forecast_learn(&likely->guesses->forecast, piece);
        likely->plan = likely->guesses->forecast.plan;
    }
    likely->is_settled = !lacks_first_records(likely) && !plan_may_change(likely);
}

void likely_spec_add_shard(struct likely_spec *likely, const struct data_profile *profile)
{
    feedfs_error ignored;
    if (!likely->has_failed)
        likely->has_failed = data_profile_merge(&likely->profile, profile, &ignored) != FEEDFS_OK;
    if (guess_is_due(likely))
        likely->is_settled = false;
}

void likely_spec_free(struct likely_spec *likely)
{
    for (struct guess *guess = likely->guesses, *earlier; guess; guess = earlier) {
        earlier = guess->earlier;
        guess_free(guess);
    }
    data_profile_free(&likely->profile);
}
