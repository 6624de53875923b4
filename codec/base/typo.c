#include "codec/base/typo.h"

#include <ctype.h>

#define LONGEST_NAME 255
#define LETTERS_PER_EDIT 3
#define MOST_EDITS 2
#define SHORTEST_PART 3
#define EDIT_COST 2
#define PART_COST 4 /* more than one edit, less than two */

/* Swapping two neighbours counts as one edit. */
static size_t count_edits(struct slice a, struct slice b)
{
    uint16_t rows[3][LONGEST_NAME + 1] = {0};
    for (size_t j = 0; j <= b.size; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.size; i++) {
        uint16_t *row = rows[i % 3];
        const uint16_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b.size; j++) {
            size_t replaced = above[j - 1] + (a.data[i - 1] != b.data[j - 1]);
            row[j] = min_u64(replaced, min_u64(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                row[j] = min_u64(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a.size % 3][b.size];
}

/* Whether `part` is the start of `whole`, or whole words of it. */
static bool is_part(struct slice part, struct slice whole)
{
    for (size_t at = 0; part.size >= SHORTEST_PART && at + part.size <= whole.size; at++) {
        size_t end = at + part.size;
        bool is_words = at > 0 && whole.data[at - 1] == '_' && (end == whole.size || whole.data[end] == '_');
        if ((at == 0 || is_words) && memcmp(whole.data + at, part.data, part.size) == 0)
            return true;
    }
    return false;
}

/* Lower case, with '_' for every character that separates words. */
static struct slice fold_into(uint8_t *folded, struct slice name)
{
    for (size_t i = 0; i < name.size; i++)
        folded[i] = name.data[i] && strchr("-/. ", name.data[i]) ? '_' : tolower(name.data[i]);
    return (struct slice){folded, name.size};
}

size_t typo_distance(struct slice typed, struct slice name)
{
    if (slice_equal(typed, name))
        return 0;
    if (typed.size > LONGEST_NAME || name.size > LONGEST_NAME)
        return TYPO_FAR;
    uint8_t folded[2][LONGEST_NAME];
    struct slice a = fold_into(folded[0], typed), b = fold_into(folded[1], name);
    size_t edits = count_edits(a, b);
    size_t distance = is_part(a, b) || is_part(b, a) ? PART_COST : TYPO_FAR;
    size_t allowed = min_u64(MOST_EDITS, max_u64(a.size, b.size) / LETTERS_PER_EDIT);
    if (a.size == 0 || b.size == 0 || edits > max_u64(allowed, a.size != b.size))
        return distance;
    /* People seldom get the first letter wrong: "umount" is not "mount", nor "flip" "clip". */
    return min_u64(distance, 1 + EDIT_COST * (edits + (a.data[0] != b.data[0])));
}
