/* A small bitmap font for captions. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_FONT_H
#define FEEDFS_TOOLS_CLI_INSPECT_FONT_H

#include <stdbool.h>

#define GLYPH_WIDTH 5
#define GLYPH_HEIGHT 7

/* Lower case is drawn as upper case, and whatever else the font lacks as '?'. */
bool font_has_ink(char character, unsigned x, unsigned y);

#endif
