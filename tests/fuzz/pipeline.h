/* Takes one record to a batch file by every way that the engine has, and requires them to agree. */
#ifndef FEEDFS_TESTS_FUZZ_PIPELINE_H
#define FEEDFS_TESTS_FUZZ_PIPELINE_H

#include "codec/plan/plan.h"
#include "tests/fuzz/harness.h"

/* The text must be right. It may look strings up in words.txt. */
const struct spec *pipeline_spec(const char *text);

/* A view for each kind of tensor, over the features of the record in seeds.py. */
const struct spec *pipeline_every_kind(void);

/* NULL if the view does not fit the record. */
const struct plan *pipeline_plan(const struct spec_view *view, struct slice first_record, unsigned flags);

/* A record that the thorough inspection takes gives a batch, and no other does. The batch is the same with
 * any kernels and through the sample cache, has every byte written, and can be read back. A NULL plan passes.
 */
void pipeline_check(const struct plan *plan, struct slice record);

/* The Example {x: string}. */
struct slice pipeline_record_of(struct slice string);

/* pipeline_check for that, in the view that `choice` picks. */
void pipeline_check_string(const struct spec *spec, uint8_t choice, struct slice string);

/* Writes a batch from the record's cached sample, after apply_edits has been at that. */
void pipeline_check_edited_sample(const struct plan *plan, struct slice record, struct slice edits);

#endif
