#include "fs/infer/names.h"

#include <ctype.h>
#include <strings.h>

bool is_named_exactly(struct slice name, const char *const *names)
{
    while (*names && !slice_equal(name, slice_of(*names)))
        names++;
    return *names;
}

static bool continues_word(uint8_t last, uint8_t next)
{
    bool starts_capital = islower(last) && isupper(next);
    return (isalnum(next) || next >= 0x80) && !isdigit(last) == !isdigit(next) && !starts_capital;
}

/* Takes a word from the front: "imageRaw_2" has "image", "Raw" and "2". False when none is left. */
static bool next_word(struct slice *rest, struct slice *word)
{
    while (rest->size > 0 && !isalnum(rest->data[0]) && rest->data[0] < 0x80)
        slice_take(rest, 1, word);
    size_t size = 1;
    while (size < rest->size && continues_word(rest->data[size - 1], rest->data[size]))
        size++;
    return slice_take(rest, size, word);
}

static bool same_word(struct slice a, struct slice b)
{
    return a.size == b.size && strncasecmp((const char *)a.data, (const char *)b.data, a.size) == 0;
}

static bool is_one_of(struct slice word, const char *const *words)
{
    while (*words && !same_word(word, slice_of(*words)))
        words++;
    return *words;
}

static bool has_word(struct slice name, const char *const *words)
{
    for (struct slice word; next_word(&name, &word);) {
        if (is_one_of(word, words))
            return true;
    }
    return false;
}

/* Also inside a longer word. */
static bool has_part(struct slice name, const char *const *parts)
{
    for (; *parts; parts++) {
        struct slice part = slice_of(*parts);
        for (size_t at = 0; at + part.size <= name.size; at++) {
            if (same_word((struct slice){name.data + at, part.size}, part))
                return true;
        }
    }
    return false;
}

bool is_named_as_mask(struct slice name)
{
    if (is_named_as_input(name) && has_part(name, WORDS("masked", "unlabel")))
        return false;
    return has_part(name, WORDS("mask", "segment", "label", "annotation", "class", "instance", "trimap",
                                "semantic", "panoptic")) ||
           has_word(name, WORDS("seg", "segs", "segm", "segmap", "semseg", "anno", "annot", "lbl", "msk"));
}

bool is_named_as_target(struct slice name)
{
    return has_part(name, WORDS("target", "truth")) || has_word(name, WORDS("gt"));
}

bool is_named_as_input(struct slice name)
{
    if (same_word(name, slice_of("image/encoded")) || same_word(name, slice_of("image/raw")))
        return true;
    const uint8_t *slash = memrchr(name.data, '/', name.size);
    struct slice last = slash ? (struct slice){slash, name.data + name.size - slash} : name;
    return has_word(last, WORDS("image", "images", "img", "photo", "picture", "pixels", "frame", "frames"));
}

bool is_named_as_drawing(struct slice name)
{
    return has_word(name,
                    WORDS("png", "gif", "bmp", "tif", "tiff", "input", "scan", "page", "drawing", "sketch"));
}

bool is_named_as_table(struct slice name)
{
    return has_part(name, WORDS("embed", "box", "keypoint", "landmark", "attention", "token", "logit")) ||
           has_word(name, WORDS("features", "feats", "feat", "emb", "points", "joints"));
}

bool is_named_as_object(struct slice name)
{
    return has_part(name, WORDS("box", "object"));
}

bool is_named_as_class(struct slice name)
{
    return has_word(name, WORDS("label", "labels", "class", "classes", "cls", "category", "target")) ||
           same_word(name, slice_of("y"));
}

bool is_named_as_sample_rate(struct slice name)
{
    return (has_part(name, WORDS("sampl", "audio")) && has_part(name, WORDS("rate"))) ||
           has_word(name, WORDS("sr"));
}

bool is_named_as_picture(struct slice name)
{
    return is_named_as_input(name) || is_named_as_mask(name) || is_named_as_target(name);
}

/* Words that make a size of a letter or a digit, as in "x_dim" and "shape_0". */
static bool means_size(struct slice word)
{
    return is_one_of(word,
                     WORDS("shape", "size", "sizes", "dim", "dims", "dimensions", "resolution", "axis"));
}

static bool is_filler(struct slice word)
{
    return means_size(word) || is_one_of(word, WORDS("n", "nb", "num", "number", "of", "count"));
}

static enum size_role role_of(struct slice word, bool is_of_size)
{
    const struct {
        enum size_role role;
        const char *const *words, *const *of_size;
    } roles[] = {
        {NAMED_HEIGHT,
         WORDS("height", "heights", "h", "ht", "rows", "nrow", "nrows", "ny", "ydim", "imageheight",
               "imgheight"),
         WORDS("y", "0")},
        {NAMED_WIDTH,
         WORDS("width", "widths", "w", "wd", "cols", "ncol", "ncols", "columns", "nx", "xdim", "imagewidth",
               "imgwidth"),
         WORDS("x", "1")},
        {NAMED_DEPTH, WORDS("depth", "imagedepth"), WORDS("2")},
        {NAMED_SLICES, WORDS("d", "slices", "nslices", "frames", "nframes", "nz", "zdim"), WORDS("z")},
        {NAMED_CHANNELS,
         WORDS("channels", "channel", "nchannels", "c", "ch", "chans", "nchan", "nc", "bands", "nbands"),
         WORDS("3")},
    };
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (is_one_of(word, roles[i].words) || (is_of_size && is_one_of(word, roles[i].of_size)))
            return roles[i].role;
    }
    return NAMED_NONE;
}

/* The word that gives the role. It is the last that could, but a digit yields to a word: "height_dim_1". */
static struct slice find_role(struct slice name, enum size_role *role)
{
    struct slice found = {0}, word, last = {0};
    *role = NAMED_NONE;
    bool is_of_size = false;
    for (struct slice rest = name; next_word(&rest, &word);)
        is_of_size |= means_size(word);
    for (; next_word(&name, &word); last = word) {
        bool is_axis = isdigit(word.data[0]) ? *role == NAMED_NONE && means_size(last) : is_of_size;
        enum size_role given = role_of(word, is_axis);
        if (given != NAMED_NONE) {
            *role = given;
            found = word;
        }
    }
    if (*role == NAMED_NONE && is_of_size)
        *role = NAMED_SIDE;
    return found;
}

struct size_name size_name_of(struct slice name)
{
    struct size_name result = {0};
    struct slice role_word = find_role(name, &result.role);
    for (struct slice word; next_word(&name, &word);) {
        result.may_list |= means_size(word);
        for (size_t i = 0; !slice_equal(word, role_word) && !is_filler(word) && i < word.size; i++)
            result.owner = result.owner * 257 + (uint64_t)tolower(word.data[i]);
    }
    return result;
}

enum size_tie size_name_tie(struct slice size, bool is_list, struct slice feature)
{
    enum size_role role;
    enum size_tie tie = TIE_TO_ANY;
    struct slice role_word = find_role(size, &role);
    for (struct slice word; next_word(&size, &word);) {
        if ((slice_equal(word, role_word) && !is_list) || is_filler(word))
            continue;
        bool is_shared = false;
        for (struct slice rest = feature, other; next_word(&rest, &other);)
            is_shared |= same_word(word, other);
        if (is_shared)
            tie = TIE_TO_THIS;
        else if (!is_one_of(word, WORDS("image", "img", "im", "picture", "input")))
            return TIE_TO_OTHER;
    }
    return tie;
}
