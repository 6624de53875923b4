/* Selects an inference's shards, and listens to the scans of those without an index: for their profiles, and
 * for the record tables that the spec is likely to need. */
#include "fs/dataset/survey.h"
#include "fs/infer/likely_spec.h"
#include "fs/infer/scan_profile.h"
#include "fs/source/finding/names.h"
#include "fs/source/listening.h"

#define MOST_FAMILIES 8 /* further ones count as the last */

struct hearer {
    struct scan_listener listener;
    struct inference *inference;
    uint64_t repeat_bytes; /* as in a scan_profile */
    bool integer_ranges;

    pthread_mutex_t lock; /* for what follows */
    struct {
        struct digest id; /* shards whose names differ only in numbers are likely to share a view */
        struct likely_spec likely;
    } families[MOST_FAMILIES];
    size_t family_count;
    struct likely_spec *latest;
    struct meter meter; /* of their forecasts */
};

struct hearing {
    struct hearer *hearer;
    struct scan_profile profile;
    struct likely_spec *likely; /* NULL if no views will be opened */
    struct survey survey;
};

static bool prepare(struct scan_listener *listener, struct scan_list shards)
{
    struct hearer *hearer = (struct hearer *)listener;
    struct inference *inference = hearer->inference;
    feedfs_error ignored;
    for (size_t i = 0; i < shards.count; i++) {
        if (inference_read_folder(inference, path_folder(shards.names[i]), &ignored) != FEEDFS_OK) {
            inference_forget_folders(inference);
            return false;
        }
    }
    hearer->meter = forecast_meter(source_workspace(inference->source));
    hearer->integer_ranges = inference_needs_ranges(inference);
    hearer->repeat_bytes =
        inference_names_seem_tidy(inference, shards.names, shards.count) ? 0 : shards.bytes;
    return true;
}

static struct likely_spec *likely_spec_of(struct hearer *hearer, const char *name)
{
    struct digest id = name_family(name);
    pthread_mutex_lock(&hearer->lock);
    size_t at = 0;
    while (at < hearer->family_count && at + 1 < MOST_FAMILIES && !digest_equal(hearer->families[at].id, id))
        at++;
    if (at == hearer->family_count) {
        hearer->family_count++;
        hearer->families[at].id = id;
        hearer->families[at].likely = (struct likely_spec){.inference = hearer->inference,
                                                           .tfds = inference_tfds_of(hearer->inference, name),
                                                           .integer_ranges = hearer->integer_ranges,
                                                           .meter = &hearer->meter,
                                                           .list = &hearer->latest,
                                                           .next = hearer->latest};
        hearer->latest = &hearer->families[at].likely;
    }
    pthread_mutex_unlock(&hearer->lock);
    return &hearer->families[at].likely;
}

static void *begin(struct scan_listener *listener, const char *name)
{
    struct hearer *hearer = (struct hearer *)listener;
    const struct inference *inference = hearer->inference;
    struct hearing *hearing = malloc(sizeof *hearing);
    if (!hearing)
        return NULL;
    *hearing = (struct hearing){.hearer = hearer,
                                .profile = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                            .integer_ranges = hearer->integer_ranges,
                                            .repeat_bytes = hearer->repeat_bytes},
                                .likely = inference->will_open_views ? likely_spec_of(hearer, name) : NULL};
    survey_open(&hearing->survey, inference->source, inference->options->store);
    return hearing;
}

static bool take(void *state, const struct scan_piece *piece)
{
    struct hearing *hearing = state;
    struct likely_spec *likely = hearing->likely;
    if (likely && !likely->is_settled) {
        pthread_mutex_lock(&hearing->hearer->lock);
        likely_spec_learn(likely, piece);
        pthread_mutex_unlock(&hearing->hearer->lock);
    }
    const struct plan *plan = likely ? likely->plan : NULL;
    if (plan)
        survey_take(&hearing->survey, plan, piece);
    return scan_profile_take(&hearing->profile, piece) || plan;
}

static void end(void *state, struct shard *shard)
{
    struct hearing *hearing = state;
    const struct plan *plan = hearing->likely ? hearing->likely->plan : NULL;
    const struct data_profile *profile = shard ? scan_profile_whole(&hearing->profile, shard) : NULL;
    if (profile && hearing->likely) {
        pthread_mutex_lock(&hearing->hearer->lock);
        likely_spec_add_shard(hearing->likely, profile);
        pthread_mutex_unlock(&hearing->hearer->lock);
    }
    scan_profile_end(&hearing->profile, hearing->hearer->inference->options->store, shard);
    if (shard && plan)
        survey_save(&hearing->survey, plan, shard);
    survey_close(&hearing->survey);
    free(hearing);
}

feedfs_status inference_select_shards(struct inference *inference, feedfs_error *err)
{
    struct hearer hearer = {
        .listener = {prepare, begin, take, end}, .inference = inference, .lock = PTHREAD_MUTEX_INITIALIZER};
    source_listen(inference->source, &hearer.listener);
    feedfs_status status = source_select_all(inference->source, &inference->shards, err);
    source_listen(inference->source, NULL);
    for (size_t i = 0; i < hearer.family_count; i++)
        likely_spec_free(&hearer.families[i].likely);
    return status;
}
