#include "tools/cli/inspect/draws.h"

/* jansson's own writer would give 0.1 as 0.10000000000000001, and leave a terminal's controls in strings. */
static void add_json(json_t *value, struct text *out)
{
    const char *key, *comma = "";
    json_t *member;
    if (json_is_object(value)) {
        text_add(out, "{");
        json_object_foreach(value, key, member)
        {
            text_add(out, comma);
            text_json_string(out, slice_of(key));
            text_add(out, ": ");
            add_json(member, out);
            comma = ", ";
        }
        text_add(out, "}");
    } else if (json_is_array(value)) {
        text_add(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            text_add(out, i ? ", " : "");
            add_json(json_array_get(value, i), out);
        }
        text_add(out, "]");
    } else if (json_is_string(value)) {
        text_json_string(out, slice_of(json_string_value(value)));
    } else if (json_is_integer(value)) {
        text_printf(out, "%lld", (long long)json_integer_value(value));
    } else if (json_is_real(value)) {
        text_real(out, json_real_value(value), false);
    } else {
        text_add(out, json_is_null(value) ? "null" : json_is_true(value) ? "true" : "false");
    }
}

void draws_add_json(json_t *origin, struct text *out)
{
    static const char *const keys[] = {"draws", "blend"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(origin, keys[i]);
        if (value) {
            text_printf(out, ", \"%s\": ", keys[i]);
            add_json(value, out);
        }
    }
}

static void add_members(json_t *draw, const char *title, struct text *out);

static void add_value(json_t *value, struct text *out)
{
    if (json_is_object(value)) {
        const char *name = json_string_value(json_object_get(value, "name"));
        text_printable(out, slice_of(name ?: ""));
        text_add(out, "(");
        add_members(value, "name", out);
        text_add(out, ")");
    } else if (json_is_array(value)) {
        text_add(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            text_add(out, i ? ", " : "");
            add_value(json_array_get(value, i), out);
        }
        text_add(out, "]");
    } else if (json_is_string(value)) {
        text_printable(out, slice_of(json_string_value(value)));
    } else if (json_is_real(value)) {
        text_printf(out, "%.4g", json_real_value(value));
    } else {
        add_json(value, out);
    }
}

/* As "top 3, left 4", without the member `title`. What drew nothing but whether it happens is "applied" or
 * "skipped". */
static void add_members(json_t *draw, const char *title, struct text *out)
{
    const char *key, *comma = "";
    json_t *value;
    json_object_foreach(draw, key, value)
    {
        if (strcmp(key, title) == 0 || strcmp(key, "copy") == 0 || strcmp(key, "applied") == 0)
            continue;
        text_add(out, comma);
        text_printable(out, slice_of(key));
        text_add(out, " ");
        add_value(value, out);
        comma = ", ";
    }
    if (json_is_false(json_object_get(draw, "applied")))
        text_printf(out, "%sskipped", comma);
    else if (!*comma)
        text_add(out, "applied");
}

static void open_line(const json_t *origin, const char *tensor, struct text *cells)
{
    text_printf(cells, "%lld\t", (long long)json_integer_value(json_object_get(origin, "row")));
    text_printable(cells, slice_of(tensor));
}

static void add_line(const json_t *origin, const char *tensor, const char *step, json_t *draw,
                     struct text *cells)
{
    const json_t *copy = json_object_get(draw, "copy");
    open_line(origin, tensor, cells);
    if (copy)
        text_printf(cells, "[%lld]", (long long)json_integer_value(copy));
    text_add(cells, "\t");
    text_printable(cells, slice_of(step ?: ""));
    text_add(cells, "\t");
    add_members(draw, "step", cells);
    text_add(cells, "\n");
}

void draws_add_cells(json_t *origin, struct text *cells)
{
    json_t *draws = json_object_get(origin, "draws"), *blend = json_object_get(origin, "blend"), *list;
    const char *tensor;
    if (json_is_null(draws)) {
        open_line(origin, "-", cells);
        text_add(cells, "\t-\tunknown, since the record is bad\n");
    }
    json_object_foreach(draws, tensor, list)
    {
        for (size_t i = 0; i < json_array_size(list); i++) {
            json_t *draw = json_array_get(list, i);
            add_line(origin, tensor, json_string_value(json_object_get(draw, "step")), draw, cells);
        }
    }
    if (blend)
        add_line(origin, "-", "blend", blend, cells);
}
