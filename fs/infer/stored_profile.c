/* It is a table that holds a head, the features, the sizings and the signs. The structures are stored as they
 * stand in memory, without their pointers. */
#include "fs/infer/stored_profile.h"

#include "cache/folder.h"

/* Raise it whenever the same records would give another profile, or one of the structures changes. */
#define STORED_PROFILE_VERSION 1

#define FEATURE_NUMBERS_BYTES offsetof(struct feature_profile, strings)

struct head {
    uint64_t records, largest_record, damaged, intact, foreign;
    uint64_t threshold;
    uint64_t features[2], sizings, signs;
};

static struct digest key_of(const struct shard *shard, bool integer_ranges)
{
    struct digest key = {0};
    digest_add_string(&key, "profile of a shard " FEEDFS_VERSION);
    DIGEST_ADD_NUMBERS(&key, STORED_PROFILE_VERSION, sizeof(struct feature_profile), sizeof(struct sizing),
                       integer_ranges);
    shard_add_to_key(&key, shard);
    digest_add_string(&key, shard->name);
    return key;
}

static void put_slice(struct text *out, struct slice bytes)
{
    text_append(out, &(uint64_t){bytes.size}, sizeof(uint64_t));
    text_append(out, bytes.data, bytes.size);
}

static void put_feature(struct text *out, const struct feature_profile *feature)
{
    struct string_contents strings = feature->strings;
    text_append(out, feature, FEATURE_NUMBERS_BYTES);
    for (size_t i = 0; i < MOST_UNREAD_KINDS; i++)
        strings.unread.kinds[i].content = (struct content){0};
    put_slice(out, (struct slice){(const uint8_t *)&strings, strings.sizes.count ? sizeof strings : 0});
    for (size_t i = 0; i < MOST_UNREAD_KINDS && strings.unread.kinds[i].count; i++)
        put_slice(out, slice_of(feature->strings.unread.kinds[i].content.name));
}

void stored_profile_save(const struct stored_profile *stored, struct store *store, const struct shard *shard,
                         bool integer_ranges)
{
    const struct data_profile *profile = &stored->profile;
    struct head head = {.records = profile->records,
                        .largest_record = profile->largest_record,
                        .damaged = profile->damaged,
                        .intact = profile->intact,
                        .foreign = profile->foreign,
                        .threshold = stored->threshold,
                        .features = {profile->features[0].count, profile->features[1].count},
                        .sizings = profile->sizings.count,
                        .signs = stored->signs.count};
    struct text out = {0};
    text_append(&out, &head, sizeof head);
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (size_t i = 0; i < head.features[in_lists]; i++) {
            put_slice(&out, profile->features[in_lists].entries[i].key);
            put_feature(&out, profile->features[in_lists].entries[i].value);
        }
    }
    for (size_t i = 0; i < head.sizings; i++) {
        put_slice(&out, profile->sizings.entries[i].key);
        text_append(&out, (const uint8_t *)profile->sizings.entries[i].value + SIZING_TALLY_AT,
                    SIZING_TALLY_BYTES);
    }
    for (size_t i = 0; i < head.signs; i++)
        text_append(&out, &stored->signs.items[i], sizeof *stored->signs.items);
    if (!out.failed)
        store_save_table(store, key_of(shard, integer_ranges), out.data, out.size);
    text_free(&out);
}

static bool get(struct slice *rest, void *to, size_t size)
{
    struct slice taken;
    if (!slice_take(rest, size, &taken))
        return false;
    memcpy(to, taken.data, size);
    return true;
}

static bool get_slice(struct slice *rest, struct slice *bytes)
{
    uint64_t size;
    return get(rest, &size, sizeof size) && slice_take(rest, size, bytes);
}

static bool get_feature(struct slice *rest, struct string_map *features)
{
    struct slice name, strings;
    struct feature_profile *feature =
        get_slice(rest, &name) ? string_map_add(features, name, sizeof *feature) : NULL;
    if (!feature || !get(rest, feature, FEATURE_NUMBERS_BYTES) || !get_slice(rest, &strings) ||
        (strings.size > 0 && !get(&strings, &feature->strings, sizeof feature->strings)))
        return false;
    struct unread_files *unread = &feature->strings.unread;
    unread->cause[LONGEST_CAUSE - 1] = '\0';
    for (size_t i = 0; i < MOST_UNREAD_KINDS && unread->kinds[i].count; i++) {
        if (!get_slice(rest, &name) || !(unread->kinds[i].content = content_named(name)).name)
            return false;
    }
    return true;
}

static bool get_sizing(struct slice *rest, struct string_map *sizings)
{
    struct slice key;
    struct sizing *sizing = get_slice(rest, &key) ? sizings_restore(sizings, key) : NULL;
    return sizing && get(rest, (uint8_t *)sizing + SIZING_TALLY_AT, SIZING_TALLY_BYTES);
}

static bool get_all(struct slice rest, struct stored_profile *stored)
{
    struct head head;
    if (!get(&rest, &head, sizeof head))
        return false;
    stored->threshold = head.threshold;
    stored->profile = (struct data_profile){.records = head.records,
                                            .largest_record = head.largest_record,
                                            .damaged = head.damaged,
                                            .intact = head.intact,
                                            .foreign = head.foreign};
    bool fine = true;
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (uint64_t i = 0; i < head.features[in_lists] && fine; i++)
            fine = get_feature(&rest, &stored->profile.features[in_lists]);
    }
    for (uint64_t i = 0; i < head.sizings && fine; i++)
        fine = get_sizing(&rest, &stored->profile.sizings);
    for (uint64_t i = 0; i < head.signs && fine; i++) {
        struct repeat_sign sign;
        fine = get(&rest, &sign, sizeof sign) && vector_push(&stored->signs, sign);
    }
    return fine && rest.size == 0;
}

bool stored_profile_load(struct stored_profile *stored, struct store *store, const struct shard *shard,
                         bool integer_ranges)
{
    size_t size = 0;
    /* Never a portable index's, since the numbers in it are not checked. */
    void *bytes = store_read_table(store, STORE_TABLE, key_of(shard, integer_ranges), &size);
    bool found = bytes && get_all((struct slice){bytes, size}, stored);
    free(bytes);
    return found;
}

void stored_profile_free(struct stored_profile *stored)
{
    data_profile_free(&stored->profile);
    vector_free(&stored->signs);
}
