/* `mix`: a view made of other views. */
#include <inttypes.h>
#include <math.h>

#include "codec/spec/parts.h"

#define WEIGHTS_EXAMPLE "a map from views to weights, such as {web: 0.7, code: 0.3}"

feedfs_status spec_read_weights(struct parser *parser, const char *key, const struct node *map,
                                const char *expected, double **weights)
{
    if (map->kind != NODE_MAP || map->count == 0)
        return field_refuse(parser, key, map, expected);
    TRY(parser_allocate(parser, map->count, sizeof **weights, (void *)weights));
    bool all_zero = true;
    for (size_t i = 0; i < map->count; i++) {
        const struct node *value = map->items[i].value;
        struct spec_number number;
        if (!scalar_read_number(value->text, &number) || !isfinite(number.real) || number.real < 0)
            return parser_fail(parser, value->line,
                               "the weight of '%.200s' must be a finite number of 0 or more, not '%.80s'",
                               node_string(map->items[i].key), node_string(value));
        (*weights)[i] = fabs(number.real);
        all_zero &= number.real == 0;
    }
    return all_zero ? parser_fail(parser, map->line, "every weight is 0, so there would be no row")
                    : FEEDFS_OK;
}

void spec_print_inline_key(struct text *out, size_t index, struct slice key)
{
    text_add(out, index ? ", " : "{");
    text_add(out, key.size > MAX_VIEW_NAME ? "? " : ""); /* YAML's limit on a plain key is 1024 as printed */
    scalar_print_text(out, key);
    text_add(out, ": ");
}

void spec_print_weights(struct text *out, const struct slice *names, const double *weights, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        spec_print_inline_key(out, i, names[i]);
        scalar_print_real(out, weights[i], false);
    }
    text_add(out, count ? "}" : "");
}

struct phase_reader {
    struct parser *parser;
    struct spec_mix *mix;
    struct slice *names;
    struct string_map places; /* of the names so far, from 1 */
};

static feedfs_status read_phase_weights(struct phase_reader *reader, const char *key, const struct node *map,
                                        struct spec_phase *phase)
{
    struct parser *parser = reader->parser;
    struct spec_mix *mix = reader->mix;
    double *written, *weights;
    TRY(spec_read_weights(parser, key, map, WEIGHTS_EXAMPLE, &written));
    TRY(parser_allocate(parser, mix->count + map->count, sizeof *weights, (void *)&weights));
    for (size_t i = 0; i < map->count; i++) {
        size_t *place = string_map_add(&reader->places, map->items[i].key->text, sizeof *place);
        if (!place)
            return error_nomem(parser->err);
        if (!*place && mix->count == MAX_MIX_SOURCES)
            return parser_fail(parser, map->line, "a mixture has at most %d sources", MAX_MIX_SOURCES);
        if (!*place) {
            reader->names[mix->count] = map->items[i].key->text;
            *place = ++mix->count;
        }
        weights[*place - 1] = written[i];
    }
    phase->weights = weights;
    phase->count = mix->count;
    return FEEDFS_OK;
}

static feedfs_status read_phases(struct phase_reader *reader, const struct node *node,
                                 struct spec_phase *phases)
{
    static const struct field phase_fields[] = {
        {.name = "weights", .required = true},
        {"rows", &value_count, FIELD_AT(struct spec_phase, rows), .required = true, .low = 1,
         .high = MAX_EPOCH_ROWS},
        {0},
    };
    if (node->kind != NODE_LIST)
        return read_phase_weights(reader, "mix", node, phases);
    uint64_t rows = 0;
    for (size_t i = 0; i < node->count; i++) {
        TRY(fields_read(reader->parser, phase_fields, "a phase", node_at(node, i), &phases[i], NULL));
        TRY(read_phase_weights(reader, "weights", node_find(node_at(node, i), "weights"), &phases[i]));
        rows += phases[i].rows;
    }
    if (rows > MAX_EPOCH_ROWS)
        return parser_fail(reader->parser, node->line, "the phases have more than %" PRIu64 " rows together",
                           MAX_EPOCH_ROWS);
    return FEEDFS_OK;
}

static feedfs_status read_mix(struct parser *parser, const struct field *field, const struct node *node,
                              void *owner)
{
    struct phase_reader reader = {.parser = parser, .mix = field_place(field, owner)};
    struct spec_phase *phases;
    size_t count = node_length(node);
    *reader.mix = (struct spec_mix){.line = node->line};
    if (value_is_off(node))
        return FEEDFS_OK;
    if (count == 0 || count > MAX_PHASES)
        return field_refuse(parser, field->name, node, WEIGHTS_EXAMPLE ", or a list of 1 to 256 phases");
    TRY(parser_allocate(parser, count, sizeof *phases, (void *)&phases));
    TRY(parser_allocate(parser, min_u64(node->weight, MAX_MIX_SOURCES), sizeof *reader.names,
                        (void *)&reader.names));
    reader.mix->names = reader.names;
    reader.mix->phases = phases;
    reader.mix->phase_count = count;
    feedfs_status status = read_phases(&reader, node, phases);
    string_map_free(&reader.places);
    return status;
}

static void print_mix(const struct field *field, const void *owner, struct text *out)
{
    const struct spec_mix *mix = field_place(field, owner);
    for (size_t i = 0; i < mix->phase_count; i++) {
        const struct spec_phase *phase = &mix->phases[i];
        if (phase->rows)
            text_printf(out, "\n      - {rows: %" PRIu64 ", weights: ", phase->rows);
        spec_print_weights(out, mix->names, phase->weights, phase->count);
        text_add(out, phase->rows ? "}" : "");
    }
}

const struct field_type spec_mix_type = {read_mix, print_mix};

struct mix_linker {
    struct parser *parser;
    struct spec_view *views;
    size_t count;
    struct string_map by_name;
    struct reach_of_view {
        uint64_t sources, height; /* with those of mixtures within it; `height` is 0 until it is linked */
        const struct spec_view *windowed; /* itself or a source at any depth, if one has a `window` */
    } * reach;
    const struct spec_view *path[MAX_MIX_DEPTH + 1];
    size_t depth;
};

static feedfs_status find_source(struct mix_linker *linker, const struct spec_mix *mix, struct slice name,
                                 size_t *index)
{
    const size_t *found = string_map_find(&linker->by_name, name);
    if (found) {
        *index = *found;
        return FEEDFS_OK;
    }
    const char **names;
    TRY(parser_allocate(linker->parser, linker->count + 1, sizeof *names, (void *)&names));
    for (size_t i = 0; i < linker->count; i++)
        names[i] = linker->views[i].name;
    return field_unknown(linker->parser, "view", (&(struct node){.line = mix->line, .text = name}), names);
}

static feedfs_status check_source(const struct mix_linker *linker, const struct spec_view *view, size_t index)
{
    const struct spec_view *source = &linker->views[index];
    struct parser *parser = linker->parser;
    for (size_t first = 0; first < linker->depth; first++) {
        if (linker->path[first] != source)
            continue;
        struct text names = {0};
        for (size_t i = first; i < linker->depth; i++)
            text_printf(&names, "%s -> ", linker->path[i]->name);
        feedfs_status status = parser_fail(parser, view->mix.line, "the views form a cycle: %s%s",
                                           text_string(&names), source->name);
        text_free(&names);
        return status;
    }
    if (linker->depth + max_u64(linker->reach[index].height, 1) > MAX_MIX_DEPTH + 1)
        return parser_fail(parser, view->mix.line, "mixtures lie more than %d deep in each other",
                           MAX_MIX_DEPTH);
    if (source->bucket.by_count && !view->bucket.by_count)
        return parser_fail(parser, view->mix.line,
                           "its source '%s' has 'bucket', but a mixture makes batches of its own; move "
                           "'bucket' here",
                           source->name);
    return FEEDFS_OK;
}

/* Each lane of a mixture takes one lane of every source that has windows. */
static feedfs_status join_lanes(const struct mix_linker *linker, size_t index, size_t source)
{
    struct spec_view *view = &linker->views[index];
    const struct spec_view *first = linker->reach[index].windowed, *next = linker->reach[source].windowed;
    if (!next)
        return FEEDFS_OK;
    linker->parser->view = view->name;
    if (first && first->shuffle_lanes != next->shuffle_lanes)
        return parser_fail(linker->parser, view->mix.line,
                           "'%s' has `lanes: %" PRIu64 "` and '%s' `lanes: %" PRIu64
                           "`, but a batch draws on one lane of each source with a 'window'; give them the "
                           "same 'lanes'",
                           first->name, spec_lane_count(first), next->name, spec_lane_count(next));
    linker->reach[index].windowed = next;
    view->shuffle_lanes = next->shuffle_lanes;
    return FEEDFS_OK;
}

static feedfs_status check_equal_lanes(struct parser *parser, const struct spec_view *view)
{
    uint64_t lanes = spec_lane_count(view);
    for (size_t i = 0; i < view->mix.phase_count; i++) {
        uint64_t rows = view->mix.phases[i].rows ? view->mix.phases[i].rows : view->rows;
        if (rows % lanes != 0)
            return parser_fail(parser, view->mix.line,
                               "its sources have %" PRIu64 " lanes, which must get equally many rows; make "
                               "'rows' a multiple of that, such as %" PRIu64 " for %" PRIu64,
                               lanes, round_up(rows, lanes), rows);
    }
    return FEEDFS_OK;
}

static feedfs_status link_view(struct mix_linker *linker, size_t index)
{
    struct spec_view *view = &linker->views[index];
    struct reach_of_view *reach = &linker->reach[index];
    const struct spec_view **sources;
    if (reach->height)
        return FEEDFS_OK;
    reach->height = 1;
    reach->windowed = view->shuffle_window ? view : NULL;
    linker->path[linker->depth++] = view;
    TRY(parser_allocate(linker->parser, view->mix.count, sizeof(const struct spec_view *), (void *)&sources));
    view->mix.sources = sources;
    for (size_t i = 0, source; i < view->mix.count; i++) {
        linker->parser->view = view->name;
        TRY(find_source(linker, &view->mix, view->mix.names[i], &source));
        TRY(check_source(linker, view, source));
        TRY(link_view(linker, source));
        TRY(join_lanes(linker, index, source));
        sources[i] = &linker->views[source];
        reach->sources += 1 + linker->reach[source].sources;
        reach->height = max_u64(reach->height, linker->reach[source].height + 1);
    }
    linker->depth--;
    linker->parser->view = view->name;
    if (reach->sources > MAX_MIX_SOURCES)
        return parser_fail(linker->parser, view->mix.line,
                           "with those of the mixtures in it, it has more than %d sources", MAX_MIX_SOURCES);
    return check_equal_lanes(linker->parser, view);
}

static feedfs_status link_all(struct mix_linker *linker)
{
    struct parser *parser = linker->parser;
    TRY(parser_allocate(parser, linker->count, sizeof *linker->reach, (void *)&linker->reach));
    for (size_t i = 0; i < linker->count; i++) {
        if (!string_map_put(&linker->by_name, slice_of(linker->views[i].name), &i, sizeof i))
            return error_nomem(parser->err);
    }
    for (size_t i = 0; i < linker->count; i++)
        TRY(link_view(linker, i));
    return FEEDFS_OK;
}

feedfs_status spec_link_mixtures(struct parser *parser, struct spec_view *views, size_t count)
{
    struct mix_linker linker = {.parser = parser, .views = views, .count = count};
    feedfs_status status = link_all(&linker);
    string_map_free(&linker.by_name);
    return status;
}
