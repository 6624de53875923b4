/* An engine's options, and setting them by name, as the command's flags and feedfs_options_set both do. */
#ifndef FEEDFS_FS_ENGINE_OPTIONS_H
#define FEEDFS_FS_ENGINE_OPTIONS_H

#include "codec/spec/spec.h"
#include "fs/source/source.h"

/* Zero is each field's default. The engine copies what it keeps. */
struct engine_options {
    const char *source;
    const char *spec_path; /* else `spec_text`, else SOURCE/feedfs.yaml, else what `infer` writes */
    const char *spec_text; /* its vocabularies are relative to the working directory */
    /* infer_spec, or NULL to require a spec. It is passed in because inference itself runs engines. */
    feedfs_status (*infer)(struct source *source, const struct source_options *options, struct text *yaml,
                           feedfs_error *err);
    struct spec_overrides overrides;
    const char *only_view; /* index no other */
    uint64_t threads, memory;
    uint64_t sharers; /* engines on this machine, among which the default threads and memory are divided */
    bool in_commons;  /* shares those defaults with the other such engines of the process or the job */
    struct storage_options storage;
    const char *index; /* this and the next are as in source_options */
    struct portable_draft *draft;
    const char *cache_dir;
    uint64_t cache_size;
    bool has_cache_size, no_cache, reindex;
    struct reporter reporter; /* used only while opening */
};

/* An option as the user gave it. Messages put `dashes` before its name. */
struct setting {
    const char *dashes, *name, *value;
};

/* These change nothing when they fail. The options keep a pointer to the value. */
feedfs_status engine_options_set(struct engine_options *options, struct setting setting, feedfs_error *err);
feedfs_status setting_read_count(struct setting setting, uint64_t least, uint64_t most, uint64_t *count,
                                 feedfs_error *err);
feedfs_status setting_read_size(struct setting setting, uint64_t least, uint64_t *bytes, feedfs_error *err);

/* Visits the options that are not at their defaults, as engine_options_set takes them. Equal values are
 * written alike. */
typedef void option_visitor(void *context, const char *name, const char *value);
void engine_options_visit(const struct engine_options *options, option_visitor *visit, void *context);

#endif
