/* Reading and printing a view's tensors and a view. */
#ifndef FEEDFS_CODEC_SPEC_PARTS_H
#define FEEDFS_CODEC_SPEC_PARTS_H

#include "codec/spec/spec.h"

/* Adds the tensors of `map` to those of the view that is `owner`, in place of any with their names. */
feedfs_status spec_read_tensors(struct parser *parser, const struct field *field, const struct node *map,
                                void *owner);
feedfs_status spec_check_draws(struct parser *parser, const struct spec_view *view);
void spec_print_tensors(const struct spec_view *view, struct text *out);

/* `root` is the whole document, whose keys are the defaults of its views. */
feedfs_status spec_read_views(struct parser *parser, const struct node *root,
                              const struct spec_overrides *overrides, struct spec *spec);
void spec_print_view(const struct spec_view *view, struct text *out);

/* NULL if a view may be so named, else the rule that the name breaks. */
const char *spec_view_name_fault(struct slice name);

#endif
