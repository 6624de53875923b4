#include "fs/source/finding/braces.h"

#include <inttypes.h>
#include <stdio.h>

#include "codec/base/bounds.h"
#include "fs/source/finding/patterns.h"

#define MOST_RANGE_DIGITS 18

struct range {
    uint64_t first, last, step;
    int width;
};

/* What is known of the "{" or "," at one place in the pattern. */
struct mark {
    size_t next;   /* the "," or "}" that ends the choice after it */
    uint64_t ways; /* to write that choice */
    /* Of a "{": */
    size_t close;       /* its "}", or 0 if it is only a character */
    uint64_t all_ways;  /* of all its choices */
    struct range range; /* if `step` is not 0 */
    size_t outer, last; /* while it is open: the "{" around it, and its latest "{" or "," */
};

struct braces {
    const char *pattern;
    size_t size;
    struct mark *marks; /* one for each byte */
    uint64_t ways;
};

/* A leading zero pads a range's numbers to the width of its wider end. */
struct padding {
    bool wanted;
    int width;
};

static bool take_number(const char **text, uint64_t *number, struct padding *padding)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > MOST_RANGE_DIGITS)
        return false;
    *number = strtoull(*text, NULL, 10);
    padding->wanted |= **text == '0' && digits > 1;
    padding->width = (int)max_u64(padding->width, digits);
    *text += digits;
    return true;
}

static bool take_dots(const char **text)
{
    bool found = strncmp(*text, "..", 2) == 0;
    *text += found ? 2 : 0;
    return found;
}

/* FIRST..LAST or FIRST..LAST..STEP, up to a "}". */
static bool read_range(const char *text, struct range *out)
{
    struct range range = {.step = 1};
    struct padding padding = {0};
    if (!take_number(&text, &range.first, &padding) || !take_dots(&text) ||
        !take_number(&text, &range.last, &padding) ||
        (take_dots(&text) && !take_number(&text, &range.step, &(struct padding){0})) || *text != '}' ||
        range.step == 0)
        return false;
    range.width = padding.wanted ? padding.width : 0;
    *out = range;
    return true;
}

static uint64_t count_ways(const struct braces *braces, size_t from, size_t to)
{
    uint64_t ways = 1;
    for (size_t at = from; at < to; at++) {
        if (braces->marks[at].close) {
            ways = saturating_product(ways, braces->marks[at].all_ways);
            at = braces->marks[at].close;
        }
    }
    return min_u64(ways, MAX_ALTERNATIVES + 1);
}

/* Braces around neither a comma nor a range stay as they are. */
static void close_group(struct braces *braces, size_t open, size_t close)
{
    struct mark *marks = braces->marks, *group = &marks[open];
    if (group->next != close) {
        for (size_t at = open; at != close; at = marks[at].next)
            group->all_ways += marks[at].ways = count_ways(braces, at + 1, marks[at].next);
    } else if (read_range(braces->pattern + open + 1, &group->range)) {
        struct range range = group->range;
        group->all_ways =
            (max_u64(range.first, range.last) - min_u64(range.first, range.last)) / range.step + 1;
    }
    group->close = group->all_ways ? close : 0;
}

/* Returns whether there is a group. */
static bool find_groups(struct braces *braces)
{
    struct mark *marks = braces->marks;
    bool found = false;
    for (size_t at = 0, open = SIZE_MAX; at < braces->size; at++) {
        char letter = braces->pattern[at];
        if (letter == '\\') {
            at++;
        } else if (letter == '{') {
            marks[at].outer = open;
            open = marks[at].last = at;
        } else if (open != SIZE_MAX && (letter == ',' || letter == '}')) {
            marks[marks[open].last].next = at;
            marks[open].last = at;
            if (letter == '}') {
                close_group(braces, open, at);
                found |= marks[open].close != 0;
                open = marks[open].outer;
            }
        }
    }
    braces->ways = count_ways(braces, 0, braces->size);
    return found;
}

/* Writes way number `way` of that part of the pattern, which is never longer than the part. Returns its end.
 */
static char *write_way(const struct braces *braces, size_t from, size_t to, uint64_t way, char *out)
{
    const struct mark *marks = braces->marks;
    for (size_t at = from; at < to; at++) {
        const struct mark *group = &marks[at];
        if (!group->close) {
            *out++ = braces->pattern[at];
            continue;
        }
        uint64_t own = way % group->all_ways;
        way /= group->all_ways;
        struct range range = group->range;
        if (range.step) {
            uint64_t number =
                range.first <= range.last ? range.first + own * range.step : range.first - own * range.step;
            out += snprintf(out, group->close - at, "%0*" PRIu64, range.width, number);
        } else {
            for (; own >= marks[at].ways; at = marks[at].next)
                own -= marks[at].ways;
            out = write_way(braces, at + 1, marks[at].next, own, out);
        }
        at = group->close;
    }
    return out;
}

static feedfs_status visit_all(const struct braces *braces, alternative_visitor *visit, void *context,
                               feedfs_error *err)
{
    char alternative[PATH_MAX];
    for (uint64_t way = 0; way < braces->ways; way++) {
        *write_way(braces, 0, braces->size, way, alternative) = '\0';
        TRY(visit(context, alternative, err));
    }
    return FEEDFS_OK;
}

struct estimate {
    const struct listing *listing;
    const char *pattern;
    uint64_t comparisons;
};

static feedfs_status add_cost(void *context, const char *alternative, feedfs_error *err)
{
    struct estimate *estimate = context;
    char tidied[PATH_MAX];
    if (!*alternative) /* it would pick the whole source */
        return error_set(err, FEEDFS_ERR_SPEC,
                         "files: \"%s\" has an empty alternative; remove the spare comma", estimate->pattern);
    TRY(pattern_tidy(estimate->listing, alternative, tidied, err));
    /* A sharded name is compared with all that start as it does before its "@". */
    char *at_sign = strrchr(tidied, '@');
    if (at_sign && !strchr(at_sign, '/'))
        *at_sign = '\0';
    estimate->comparisons += glob_cost(estimate->listing, tidied);
    if (estimate->comparisons <= MAX_NAME_COMPARISONS)
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_SPEC,
                     "files: the alternatives of \"%s\" would be compared with more than %" PRIu64
                     " names in all; use no wildcard before the braces, or a wildcard in their place",
                     estimate->pattern, MAX_NAME_COMPARISONS);
}

static feedfs_status expand(const struct listing *listing, struct braces *braces, alternative_visitor *visit,
                            void *context, feedfs_error *err)
{
    if (!find_groups(braces) || (listing && pattern_finds_files(listing, braces->pattern)))
        return visit(context, braces->pattern, err);
    if (braces->ways > MAX_ALTERNATIVES)
        return error_set(err, FEEDFS_ERR_SPEC, "files: \"%s\" has more than %" PRIu64 " alternatives%s",
                         braces->pattern, MAX_ALTERNATIVES, listing ? "; use a wildcard, such as *" : "");
    if (listing)
        TRY(visit_all(braces, add_cost, &(struct estimate){listing, braces->pattern, 0}, err));
    return visit_all(braces, visit, context, err);
}

feedfs_status braces_expand(const struct listing *listing, const char *pattern, alternative_visitor *visit,
                            void *context, feedfs_error *err)
{
    struct braces braces = {.pattern = pattern, .size = strlen(pattern)};
    if (!strchr(pattern, '{') || braces.size >= PATH_MAX)
        return visit(context, pattern, err);
    if (!(braces.marks = calloc(braces.size, sizeof *braces.marks)))
        return error_nomem(err);
    feedfs_status status = expand(listing, &braces, visit, context, err);
    free(braces.marks);
    return status;
}
