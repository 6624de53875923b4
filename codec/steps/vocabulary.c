#include "codec/steps/vocabulary.h"

#include "codec/base/bounds.h"
#include "codec/base/string_index.h"
#include "codec/base/text_file.h"
#include "codec/steps/named_file.h"

/* Not a string_map, whose entries would take twice the memory. */
struct vocabulary {
    const uint8_t *bytes;   /* the entries, with nothing between them */
    const uint32_t *starts; /* one more than there are entries */
    uint32_t count;
    struct string_index index;
    struct digest digest;
};

struct slice vocabulary_entry(const struct vocabulary *vocabulary, uint32_t index)
{
    const uint32_t *start = &vocabulary->starts[index];
    return (struct slice){vocabulary->bytes + start[0], start[1] - start[0]};
}

static struct slice entry_at(const void *vocabulary, uint32_t place)
{
    return vocabulary_entry(vocabulary, place);
}

/* Blank lines at the end are dropped, since editors add them. Elsewhere one is the empty string. */
static bool split_lines(struct vocabulary *vocabulary, struct slice text, struct arena *arena)
{
    uint8_t line_end = memchr(text.data, '\n', text.size) ? '\n' : '\r';
    while (text.size > 0 && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    uint32_t count = text.size > 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == line_end;

    uint8_t *bytes = arena_alloc(arena, text.size);
    uint32_t *starts = arena_zeroed(arena, (size_t)count + 1, sizeof *starts);
    if (!bytes || !starts)
        return false;
    for (size_t line = 0, at = 0; line < count; line++) {
        const uint8_t *end = memchr(text.data + at, line_end, text.size - at);
        size_t whole = end ? (size_t)(end - text.data) - at : text.size - at, size = whole;
        while (size > 0 && text.data[at + size - 1] == '\r')
            size--;
        memcpy(bytes + starts[line], text.data + at, size);
        starts[line + 1] = starts[line] + size;
        at += whole + 1;
    }
    *vocabulary = (struct vocabulary){.bytes = bytes, .starts = starts, .count = count};
    return true;
}

static feedfs_status build(const struct vocabulary **out, struct slice text, const char *path,
                           struct arena *arena, feedfs_error *err)
{
    struct vocabulary *vocabulary = arena_alloc(arena, sizeof *vocabulary);
    if (!vocabulary || !split_lines(vocabulary, text, arena))
        return error_nomem(err);
    if (vocabulary->count == 0)
        return error_set(err, FEEDFS_ERR_SPEC, "%s has no entries; `feedfs vocab` writes a vocabulary", path);
    size_t buckets = 2;
    while (buckets <= 2 * (size_t)vocabulary->count)
        buckets *= 2;
    vocabulary->index =
        (struct string_index){arena_zeroed(arena, buckets, sizeof(struct string_bucket)), buckets - 1};
    if (!vocabulary->index.buckets)
        return error_nomem(err);

    for (uint32_t line = 1; line <= vocabulary->count; line++) {
        struct slice entry = vocabulary_entry(vocabulary, line - 1);
        uint32_t earlier = string_index_probe(&vocabulary->index, entry, line, entry_at, vocabulary);
        if (earlier)
            return error_set(err, FEEDFS_ERR_SPEC, "%s:%u: '%.*s' is on line %u too; remove one of them",
                             path, line, (int)min_u64(entry.size, 100), entry.data, earlier);
    }
    digest_add(&vocabulary->digest, vocabulary->bytes, vocabulary->starts[vocabulary->count]);
    digest_add(&vocabulary->digest, vocabulary->starts + 1, vocabulary->count * sizeof *vocabulary->starts);
    *out = vocabulary;
    return FEEDFS_OK;
}

feedfs_status vocabulary_load(const struct vocabulary **out, const struct named_file *file,
                              struct arena *arena, feedfs_error *err)
{
    const char *path = file->path;
    struct text raw = {0}, text = {0};
    feedfs_status status = fetcher_read(file->fetcher, file->whole, MAX_VOCABULARY_BYTES, &raw, err);
    const char *fault = status == FEEDFS_OK ? text_file_decode(&text, text_slice(&raw)) : NULL;
    if (fault)
        status = error_set(err, FEEDFS_ERR_SPEC, "%s is %s; save it as UTF-8", path, fault);
    text_free(&raw);
    if (status == FEEDFS_OK)
        status = text.failed ? error_nomem(err) : build(out, text_slice(&text), path, arena, err);
    text_free(&text);
    return status;
}

uint64_t vocabulary_size(const struct vocabulary *vocabulary)
{
    return vocabulary->count;
}

int64_t vocabulary_find(const struct vocabulary *vocabulary, struct slice entry)
{
    return (int64_t)string_index_probe(&vocabulary->index, entry, 0, entry_at, vocabulary) - 1;
}

struct digest vocabulary_digest(const struct vocabulary *vocabulary)
{
    return vocabulary->digest;
}
