#include "fs/infer/repeats.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <strings.h>
#include <xxhash.h>

#include "codec/yaml/scalar.h"
#include "fs/infer/split.h"

#define SAMPLE_RECORDS 32768
#define MOST_COPIES 16 /* a record that is in more places is a common one */

enum sign { SAME_RECORD, SAME_ID };

/* A key of the sample. */
struct sighting {
    uint64_t hash, sign;
    const struct shard *shard;
};

uint64_t repeats_threshold(uint64_t records)
{
    return UINT64_MAX / divide_up(records + 1, SAMPLE_RECORDS);
}

void repeats_start(struct repeats *repeats, struct shard_list shards)
{
    uint64_t records = 0;
    for (size_t i = 0; i < shards.count; i++)
        records += shards.shards[i]->records;
    *repeats = (struct repeats){.threshold = repeats_threshold(records), .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* Takes one of the words off the end of `name`, with the separator before it. */
static bool take_last(struct slice *name, const char *const *words)
{
    for (; *words; words++) {
        size_t size = strlen(*words);
        if (size > name->size || strncasecmp((const char *)name->data + name->size - size, *words, size) != 0)
            continue;
        name->size -= size;
        name->size -= name->size > 0 && strchr("/_-. ", name->data[name->size - 1]);
        return true;
    }
    return false;
}

/* "id" and "image/filename" name the record itself, and "user_id" something that it mentions. */
static bool names_record(struct slice name)
{
    static const char *const ids[] = {"uuid", "guid", "uid", "id", "name", "path", "url", "key", NULL};
    static const char *const owners[] = {"image",  "img",   "file",  "source", "example", "sample", "record",
                                         "unique", "video", "audio", "clip",   "doc",     "tfds",   NULL};
    if (!take_last(&name, ids))
        return false;
    while (take_last(&name, owners))
        continue;
    return name.size == 0;
}

static bool is_label(struct slice name)
{
    static const char *const labels[] = {"label", "class", "target", NULL};
    return take_last(&name, labels);
}

feedfs_status repeats_keep(struct repeats *repeats, const struct shard *shard, struct repeat_sign sign,
                           feedfs_error *err)
{
    if (!repeats->threshold || sign.hash > repeats->threshold)
        return FEEDFS_OK;
    struct sighting sighting = {sign.hash, sign.kind, shard};
    pthread_mutex_lock(&repeats->lock);
    uint64_t *count =
        string_map_add(&repeats->sample, (struct slice){(const uint8_t *)&sighting, sizeof sighting}, 8);
    if (count)
        ++*count;
    pthread_mutex_unlock(&repeats->lock);
    return count ? FEEDFS_OK : error_nomem(err);
}

/* The hashes are sums, since two writers seldom give the features in one order. The label goes with the id,
 * since folders of classes often number their files each from the start. */
size_t repeats_signs(const struct profiler *profiler, struct repeat_sign signs[MOST_REPEAT_SIGNS])
{
    uint64_t whole = 0, id = 0, label = 0;
    for (size_t i = 0; i < profiler->entries.count; i++) {
        const struct measured_feature *entry = &profiler->entries.items[i];
        struct slice name = entry->key.name;
        uint64_t hash =
            XXH3_64bits_withSeed(entry->item.data, entry->item.size, XXH3_64bits(name.data, name.size));
        whole += hash;
        if (name.size == 0 ||
            name.data[name.size - 1] <= '9') /* spares the many numbered columns of a table */
            continue;
        if (names_record(name))
            id += hash;
        else if (is_label(name))
            label += hash;
    }
    signs[0] = (struct repeat_sign){whole, SAME_RECORD};
    signs[1] = (struct repeat_sign){id + label, SAME_ID};
    return id ? 2 : 1;
}

feedfs_status repeats_note(struct repeats *repeats, const struct shard *shard,
                           const struct profiler *profiler, feedfs_error *err)
{
    struct repeat_sign signs[MOST_REPEAT_SIGNS];
    for (size_t i = 0, count = repeats->threshold ? repeats_signs(profiler, signs) : 0; i < count; i++)
        TRY(repeats_keep(repeats, shard, signs[i], err));
    return FEEDFS_OK;
}

/* The shards within which nothing is compared: one shard for records; for ids, one writer's shards, or a
 * folder of single records. */
struct unit {
    const struct shard *first, *other; /* `other` is of a unit that shares with it */
    uint64_t sampled, shared;
};

struct item {
    uint64_t hash, count;
    struct unit *unit;
};

struct search {
    enum sign sign;
    struct string_map units, unit_of_shard;
    VECTOR(struct item) items;
    uint64_t sampled, within; /* records; and those that repeat within their unit */
};

/* Days and other partitions may each count their ids from the start. */
static bool is_partition(const char *path)
{
    return strchr(path, '=') || fnmatch("*20[0-9][0-9][-_./][01][0-9]*", path, 0) == 0 ||
           fnmatch("*20[0-9][0-9][01][0-9][0-3][0-9]*", path, 0) == 0;
}

static bool make_units(struct search *search, struct shard_list shards)
{
    struct text key = {0};
    bool fine = true;
    for (size_t i = 0; i < shards.count && fine; i++) {
        const struct shard *shard = shards.shards[i];
        text_clear(&key);
        if (search->sign == SAME_RECORD)
            text_add(&key, shard->name);
        else if (shard->records == 1 && !is_partition(shard->name))
            text_append(&key, shard->name, path_folder(shard->name).size);
        else if (!is_partition(shard->name))
            path_write_writer(&key, shard->name, shards.count);
        struct unit *unit =
            key.failed ? NULL : string_map_add(&search->units, text_slice(&key), sizeof *unit);
        fine = unit && string_map_put(&search->unit_of_shard, slice_of(shard->name), (void *)&unit,
                                      sizeof(struct unit *));
        if (fine && !unit->first)
            unit->first = shard;
    }
    text_free(&key);
    return fine;
}

static int by_hash_and_unit(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return strcmp(a->unit->first->name, b->unit->first->name);
}

/* Leaves one item for each hash and unit, in order. */
static bool gather(struct search *search, const struct repeats *repeats)
{
    for (size_t i = 0; i < repeats->sample.count; i++) {
        const struct string_entry *entry = &repeats->sample.entries[i];
        struct sighting sighting;
        memcpy(&sighting, entry->key.data, sizeof sighting);
        struct unit **unit =
            (struct unit **)string_map_find(&search->unit_of_shard, slice_of(sighting.shard->name));
        if (unit && sighting.sign == search->sign)
            vector_push(&search->items, (struct item){sighting.hash, *(uint64_t *)entry->value, *unit});
    }
    if (search->items.failed || search->items.count == 0)
        return !search->items.failed;
    struct item *items = search->items.items;
    qsort(items, search->items.count, sizeof *items, by_hash_and_unit);
    size_t kept = 0;
    for (size_t i = 0; i < search->items.count; i++) {
        search->sampled += items[i].count;
        if (kept == 0 || by_hash_and_unit(&items[kept - 1], &items[i]) != 0)
            items[kept++] = items[i];
    }
    search->items.count = kept;
    search->within = search->sampled - kept;
    return true;
}

/* The first unit that is mostly a copy of others, or NULL. Nothing follows from values that repeat within the
 * units as well, nor from less than one record in a hundred. */
static const struct unit *find_copy(struct search *search)
{
    const struct item *items = search->items.items;
    for (size_t first = 0, end; first < search->items.count; first = end) {
        for (end = first + 1; end < search->items.count && items[end].hash == items[first].hash;)
            end++;
        for (size_t i = first; i < end; i++) {
            items[i].unit->sampled++;
            if (end - first > 1 && end - first <= MOST_COPIES && items[i].unit->shared++ == 0)
                items[i].unit->other = items[i == first ? first + 1 : first].unit->first;
        }
    }
    const struct unit *copy = NULL;
    uint64_t copied = 0;
    for (size_t i = 0; i < search->units.count; i++) {
        const struct unit *unit = search->units.entries[i].value;
        if (unit->shared < 2 || 2 * unit->shared < unit->sampled)
            continue;
        copied += unit->shared;
        copy = copy ? copy : unit;
    }
    return 10 * search->within <= search->sampled && 100 * copied >= search->sampled ? copy : NULL;
}

static void describe(const struct unit *copy, enum sign sign, const char *view, struct text *lines)
{
    text_printf(lines,
                sign == SAME_RECORD ? "view %s serves records twice: many in "
                                    : "view %s may hold a data set twice: many ids or file names in ",
                view);
    scalar_print_text(lines, slice_of(copy->first->name));
    text_add(lines,
             sign == SAME_RECORD ? " are in other shards too, such as " : " and its like are also in ");
    scalar_print_text(lines, slice_of(copy->other->name));
    text_add(lines, sign == SAME_RECORD ? "" : " and its like");
    text_add(lines, "; keep one copy in `files`, or give each a view of its own\n");
}

feedfs_status repeats_describe(const struct repeats *repeats, const char *view, struct shard_list shards,
                               struct text *lines, feedfs_error *err)
{
    bool fine = true, found = !repeats->threshold || shards.count < 2;
    for (enum sign sign = SAME_RECORD; sign <= SAME_ID && fine && !found; sign++) {
        struct search search = {.sign = sign};
        fine = make_units(&search, shards) && gather(&search, repeats);
        const struct unit *copy = fine ? find_copy(&search) : NULL;
        found = copy;
        if (copy)
            describe(copy, sign, view, lines);
        string_map_free(&search.units);
        string_map_free(&search.unit_of_shard);
        vector_free(&search.items);
    }
    return fine ? FEEDFS_OK : error_nomem(err);
}

void repeats_free(struct repeats *repeats)
{
    string_map_free(&repeats->sample);
}
