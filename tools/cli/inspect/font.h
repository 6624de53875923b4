/* A small bitmap font for captions. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_FONT_H
#define FEEDFS_TOOLS_CLI_INSPECT_FONT_H

#include <stdbool.h>

#define GLYPH_WIDTH 5
#define GLYPH_HEIGHT 7
#define STRIP_GLYPHS 16

/* The characters from ' ' to '_', in order. */
/* clang-format off */
static const char *const strips[][GLYPH_HEIGHT] = {
    {"        #    # #          #   ##  #  #      #      #   #                                      #",
     "        #    # #   # #   #### ##  # # #     #     #     #   # # #   #                         #",
     "        #         ##### # #      #  # #          #       #   ###    #                        # ",
     "        #          # #   ###    #    #           #       #  ##### #####        ###          #  ",
     "        #         #####   # #  #    # # #        #       #   ###    #     #                #   ",
     "                   # #  ####  #  ## #  #          #     #   # # #   #     #               #    ",
     "        #                 #   #  ##  ## #          #   #                 #            #   #    "},
    {" ###    #    ###  ####  #   # #####  ###  #####  ###   ###                                 ### ",
     "#   #  ##   #   #     # #   # #     #         # #   # #   #   #     #      #         #    #   #",
     "#  ## # #       #     # #   # #     #        #  #   # #   #               #   #####   #       #",
     "# # #   #     ##   ###  ##### ####  ####     #   ###   ####              #             #    ## ",
     "##  #   #    #        #     #     # #   #   #   #   #     #         #     #   #####   #     #  ",
     "#   #   #   #         #     #     # #   #   #   #   #     #   #     #      #         #         ",
     " ###  ##### ##### ####      # ####   ###    #    ###   ###         #                        #  "},
    {" ###   ###  ####   #### ####  ##### #####  #### #   #  ###      # #   # #     #   # #   #  ### ",
     "#   # #   # #   # #     #   # #     #     #     #   #   #       # #  #  #     ## ## ##  # #   #",
     "# ### #   # #   # #     #   # #     #     #     #   #   #       # # #   #     # # # # # # #   #",
     "# # # ##### ####  #     #   # ####  ####  #  ## #####   #       # ##    #     #   # #  ## #   #",
     "# ### #   # #   # #     #   # #     #     #   # #   #   #       # # #   #     #   # #   # #   #",
     "#     #   # #   # #     #   # #     #     #   # #   #   #   #   # #  #  #     #   # #   # #   #",
     " #### #   # ####   #### ####  ##### #      #### #   #  ###   ###  #   # ##### #   # #   #  ### "},
    {"####   ###  ####   #### ##### #   # #   # #   # #   # #   # #####  ###  #      ###    #        ",
     "#   # #   # #   # #       #   #   # #   # #   # #   # #   #     #  #    #        #   # #       ",
     "#   # #   # #   # #       #   #   # #   # #   #  # #   # #     #   #     #       #  #   #      ",
     "####  #   # ####   ###    #   #   #  # #  #   #   #     #     #    #      #      #             ",
     "#     # # # #  #      #   #   #   #  # #  # # #  # #    #    #     #       #     #             ",
     "#     #  #  #   #     #   #   #   #   #   ## ## #   #   #   #      #        #    #             ",
     "#      ## # #   # ####    #    ###    #   #   # #   #   #   #####  ###      #  ###        #####"},
};
/* clang-format on */

/* Lower case is drawn as upper case, and whatever else the font lacks as '?'. */
static inline bool font_has_ink(char character, unsigned x, unsigned y)
{
    unsigned code = (unsigned char)character;
    if (code >= 'a' && code <= 'z')
        code -= 'a' - 'A';
    unsigned glyph = (code >= ' ' && code <= '_' ? code : '?') - ' ';
    return strips[glyph / STRIP_GLYPHS][y][glyph % STRIP_GLYPHS * (GLYPH_WIDTH + 1) + x] != ' ';
}

#endif
