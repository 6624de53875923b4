/* Input: a byte that picks a view, a record, how many bytes to cut off its cached sample, and edits to that.
 */
#include "tests/fuzz/pipeline.h"

static const struct spec *spec;

void fuzz_prepare(void)
{
    spec = pipeline_every_kind();
}

void fuzz(struct slice input)
{
    const struct spec_view *view = &spec->views[take_byte(&input) % spec->view_count];
    struct slice record = take_part(&input);
    pipeline_check_edited_sample(pipeline_plan(view, record, 0), record, input);
}
