#include "fs/infer/likely_spec.h"

#define ENOUGH_RECORDS 1024
#define ENOUGH_BYTES (64 << 20)
#define GROWTH 4 /* of the records seen, from one guess to the next */

struct guess {
    struct spec *spec;
    struct forecast forecast;
    struct guess *earlier;
};

static void guess_free(struct guess *guess)
{
    forecast_close(&guess->forecast);
    spec_free(guess->spec);
    free(guess);
}

/* Infers as if the profile were of a whole source. What needs a look at some values gets the piece's. */
static struct spec *infer_from(const struct likely_spec *likely, const struct scan_piece *piece)
{
    struct group group = {.tfds = likely->tfds, .name = "all"};
    struct inference trial = {.source = likely->inference->source,
                              .options = likely->inference->options,
                              .piece = piece,
                              .groups = &group};
    struct text yaml = {0};
    struct spec *spec = NULL;
    feedfs_error ignored;
    if (data_profile_merge(&group.profile, &likely->profile, &ignored) == FEEDFS_OK &&
        inference_choose(&trial, &ignored) == FEEDFS_OK) {
        inference_print(&trial, &yaml);
        if (yaml.failed ||
            spec_parse(&spec, text_slice(&yaml), "likely spec", ".", &trial.overrides, &ignored) != FEEDFS_OK)
            spec = NULL;
    }
    text_free(&yaml);
    inference_free(&trial);
    return spec;
}

static void guess_again(struct likely_spec *likely, const struct scan_piece *piece)
{
    struct guess *guess = calloc(1, sizeof *guess);
    if (!guess)
        return;
    guess->spec = infer_from(likely, piece);
    if (guess->spec &&
        forecast_open(&guess->forecast, guess->spec->views, source_workspace(likely->inference->source)))
        forecast_learn(&guess->forecast, piece);
    const struct plan *plan = guess->forecast.plan, *earlier = likely->plan;
    if (!plan || (earlier && digest_equal(plan->table_key, earlier->table_key))) {
        guess_free(guess);
        return;
    }
    guess->earlier = likely->guesses;
    likely->guesses = guess;
    likely->plan = plan;
}

void likely_spec_learn(struct likely_spec *likely, const struct scan_piece *piece)
{
    if (likely->is_settled)
        return;
    struct profiler profiler = {.kernels = kernels_best(), .integer_ranges = likely->integer_ranges};
    feedfs_error ignored;
    bool fine = true;
    for (struct slice rest = piece->frames, record; rest.size > 0 && fine;)
        fine = !scan_piece_next(&rest, &record) ||
               data_profile_add(&likely->profile, &profiler, record, &ignored) == FEEDFS_OK;
    profiler_free(&profiler);
    likely->records += piece->count;
    likely->bytes += piece->frames.size;
    bool is_enough = likely->records >= ENOUGH_RECORDS || likely->bytes >= ENOUGH_BYTES;
    if (fine && (is_enough || likely->records >= likely->next_guess) &&
        data_profile_has_values(&likely->profile)) {
        guess_again(likely, piece);
        likely->next_guess = GROWTH * likely->records;
    }
    likely->is_settled = is_enough || !fine;
}

void likely_spec_free(struct likely_spec *likely)
{
    for (struct guess *guess = likely->guesses, *earlier; guess; guess = earlier) {
        earlier = guess->earlier;
        guess_free(guess);
    }
    data_profile_free(&likely->profile);
}
