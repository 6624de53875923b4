#include "fs/dataset/surveyor.h"

#include "fs/dataset/forecast.h"
#include "fs/dataset/sightings.h"
#include "fs/dataset/survey.h"
#include "fs/source/listening.h"

struct client {
    const struct spec_view *view;
    struct picks picks; /* none until the first scan */
    struct forecast forecast;
    _Atomic bool has_learned;
};

struct surveyor {
    struct scan_listener listener;
    struct source *source;
    struct store *store;
    VECTOR(struct client) clients;
    bool is_prepared;
    pthread_mutex_t lock; /* for learning */
    struct meter meter;   /* of the forecasts */
};

/* What one view has heard of one shard. */
struct hearing {
    struct client *client;
    struct sightings *sightings; /* one for each wanted key */
    _Atomic uint64_t searched;   /* records */
};

struct shard_hearings {
    struct surveyor *surveyor;
    struct survey survey;
    size_t count;
    struct hearing hearings[];
};

void surveyor_add(struct surveyor *surveyor, const struct spec_view *view)
{
    for (size_t i = 0; surveyor && i < surveyor->clients.count; i++) {
        if (surveyor->clients.items[i].view == view)
            return;
    }
    if (!surveyor || !vector_push(&surveyor->clients, (struct client){.view = view}))
        return;
    for (size_t i = 0; i < view->mix.count; i++)
        surveyor_add(surveyor, view->mix.sources[i]);
}

static bool prepare(struct scan_listener *listener, struct scan_list shards)
{
    (void)shards;
    struct surveyor *surveyor = (struct surveyor *)listener;
    for (size_t i = 0; i < surveyor->clients.count && !surveyor->is_prepared; i++) {
        struct client *client = &surveyor->clients.items[i];
        const struct spec_view *view = client->view;
        if (view->mix.count == 0 && forecast_open(&client->forecast, view, &surveyor->meter))
            picks_find(&client->picks, surveyor->source, view->files, view->file_count);
    }
    surveyor->is_prepared = true;
    return true;
}

static bool is_interested(const struct client *client)
{
    return !client->has_learned || client->forecast.lacks_values || client->forecast.plan;
}

static void *begin(struct scan_listener *listener, const char *name)
{
    struct surveyor *surveyor = (struct surveyor *)listener;
    struct shard_hearings *shard =
        calloc(1, sizeof *shard + surveyor->clients.count * sizeof *shard->hearings);
    if (!shard)
        return NULL;
    shard->surveyor = surveyor;
    survey_open(&shard->survey, surveyor->source, surveyor->store);
    for (size_t i = 0; i < surveyor->clients.count; i++) {
        struct client *client = &surveyor->clients.items[i];
        if (!picks_have(&client->picks, surveyor->source, name) || !is_interested(client))
            continue;
        size_t keys = client->forecast.dataset.wanted.count;
        struct sightings *sightings = malloc((keys + 1) * sizeof *sightings);
        if (!sightings)
            continue;
        sightings_clear(sightings, keys);
        shard->hearings[shard->count++] = (struct hearing){.client = client, .sightings = sightings};
    }
    if (shard->count > 0)
        return shard;
    free(shard);
    return NULL;
}

static void search_piece(struct hearing *hearing, const struct scan_piece *piece, struct workspace *workspace)
{
    const struct wanted_features *wanted = &hearing->client->forecast.dataset.wanted;
    struct loan loan;
    loan_open(&loan, workspace, NULL, NULL);
    struct arena scratch = {.meter = &loan.meter};
    struct feature *found = calloc(wanted->count + 1, sizeof *found);
    struct slice frames = piece->frames, record;
    bool fine = found;
    for (uint64_t i = 0; i < piece->count && fine; i++) {
        arena_reset(&scratch);
        feedfs_status status = scan_piece_next(&frames, &record)
                                   ? wanted_find(wanted, record, found, &scratch, NULL)
                                   : FEEDFS_ERR_DATA;
        for (size_t key = 0; key < wanted->count && status == FEEDFS_OK; key++)
            sightings_note(&hearing->sightings[key], found[key], piece->first + i);
        fine = status == FEEDFS_OK || status == FEEDFS_ERR_DATA;
    }
    hearing->searched += fine ? piece->count : 0;
    free(found);
    arena_free(&scratch);
    loan_repay(&loan);
}

/* Whether the piece has values of a feature of which the forecast knows none. Called with the lock held. */
static bool brings_news(const struct hearing *hearing, const struct scan_piece *piece)
{
    const struct forecast *forecast = &hearing->client->forecast;
    for (size_t key = 0; key < forecast->dataset.wanted.count && forecast->lacks_values; key++) {
        if (hearing->sightings[key].first[EVIDENCE_VALUES] - piece->first < piece->count &&
            !first_search_has_values(forecast->search, key))
            return true;
    }
    return false;
}

static void learn(struct surveyor *surveyor, struct hearing *hearing, const struct scan_piece *piece)
{
    struct client *client = hearing->client;
    if (!client->has_learned) {
        pthread_mutex_lock(&surveyor->lock);
        if (!client->has_learned)
            forecast_learn(&client->forecast, piece);
        client->has_learned = true;
        pthread_mutex_unlock(&surveyor->lock);
    }
    if (!client->forecast.lacks_values)
        return;
    search_piece(hearing, piece, source_workspace(surveyor->source));
    pthread_mutex_lock(&surveyor->lock);
    if (brings_news(hearing, piece))
        forecast_learn(&client->forecast, piece);
    pthread_mutex_unlock(&surveyor->lock);
}

/* Fills `plans` with one for each table key, and returns their number. */
static size_t list_plans(const struct shard_hearings *shard, const struct plan **plans)
{
    size_t count = 0;
    for (size_t i = 0; i < shard->count; i++) {
        const struct plan *plan = shard->hearings[i].client->forecast.plan;
        for (size_t other = 0; plan && other < count; other++)
            plan = digest_equal(plans[other]->table_key, plan->table_key) ? NULL : plan;
        if (plan)
            plans[count++] = plan;
    }
    return count;
}

static bool take(void *state, const struct scan_piece *piece)
{
    struct shard_hearings *shard = state;
    bool wants_more = false;
    for (size_t i = 0; i < shard->count; i++) {
        learn(shard->surveyor, &shard->hearings[i], piece);
        wants_more |= is_interested(shard->hearings[i].client);
    }
    const struct plan *plans[MAX_VIEWS];
    for (size_t i = 0, count = list_plans(shard, plans); i < count; i++)
        survey_take(&shard->survey, plans[i], piece);
    return wants_more;
}

static void end(void *state, struct shard *indexed)
{
    struct shard_hearings *shard = state;
    const struct plan *plans[MAX_VIEWS];
    for (size_t i = 0, count = indexed ? list_plans(shard, plans) : 0; i < count; i++)
        survey_save(&shard->survey, plans[i], indexed);
    survey_close(&shard->survey);
    for (struct hearing *hearing = shard->hearings; hearing < shard->hearings + shard->count; hearing++) {
        if (indexed && hearing->searched > 0 && hearing->searched == indexed->records)
            sightings_save(shard->surveyor->store, &hearing->client->forecast.dataset.wanted, indexed,
                           hearing->sightings);
        free(hearing->sightings);
    }
    free(shard);
}

struct surveyor *surveyor_new(const struct dataset_resources *resources)
{
    struct surveyor *surveyor = malloc(sizeof *surveyor);
    if (!surveyor)
        return NULL;
    *surveyor = (struct surveyor){.listener = {prepare, begin, take, end},
                                  .source = resources->source,
                                  .store = resources->store,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .meter = forecast_meter(source_workspace(resources->source))};
    source_listen(surveyor->source, &surveyor->listener);
    return surveyor;
}

void surveyor_free(struct surveyor *surveyor)
{
    if (!surveyor)
        return;
    source_listen(surveyor->source, NULL);
    for (size_t i = 0; i < surveyor->clients.count; i++) {
        forecast_close(&surveyor->clients.items[i].forecast);
        picks_free(&surveyor->clients.items[i].picks);
    }
    vector_free(&surveyor->clients);
    free(surveyor);
}
