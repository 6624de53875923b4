/* Text in aligned columns, under a bold heading. */
#include "tools/cli/inspect/forms.h"
#include "tools/cli/terminal/output.h"

#define TABLE_MAX_COLUMNS 8
#define MAX_PADDED_WIDTH 60 /* one long name must not push every row aside */

static size_t width_of(const char *cell, size_t size)
{
    size_t characters = 0;
    for (size_t i = 0; i < size; i++)
        characters += (cell[i] & 0xc0) != 0x80; /* not a continuation byte of UTF-8 */
    return min_u64(characters, MAX_PADDED_WIDTH);
}

void table_lay_out(const struct text *cells, const char *alignment, struct text *out)
{
    if (cells->failed) {
        out->failed = true;
        return;
    }
    size_t widths[TABLE_MAX_COLUMNS] = {0}, column = 0, size;
    for (const char *cell = text_string(cells); *cell; cell += size + 1) {
        size = strcspn(cell, "\t\n");
        widths[column] = max_u64(widths[column], width_of(cell, size));
        column = cell[size] == '\t' ? column + 1 : 0;
    }
    bool in_heading = true;
    text_add(out, cli_style(STYLE_BOLD));
    for (const char *cell = text_string(cells); *cell; cell += size + 1) {
        size = strcspn(cell, "\t\n");
        int gap = (int)(widths[column] - width_of(cell, size));
        bool to_right = alignment[column] == 'r', is_last = cell[size] == '\n';
        text_printf(out, "%*s%.*s", to_right ? gap : 0, "", (int)size, cell);
        if (is_last)
            text_printf(out, "%s\n", in_heading ? cli_style(STYLE_PLAIN) : "");
        else
            text_printf(out, "%*s  ", to_right ? 0 : gap, "");
        in_heading &= !is_last;
        column = is_last ? 0 : column + 1;
    }
}
