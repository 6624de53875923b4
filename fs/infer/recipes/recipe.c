/* The list of recipes, their flags, and the check of what they write. */
#include "fs/infer/recipes/recipe.h"

#include <limits.h>
#include <stdio.h>

#include "codec/base/quantity.h"
#include "codec/base/typo.h"
#include "codec/steps/named_file.h"
#include "codec/steps/sentencepiece.h"
#include "codec/steps/tokenizer.h"
#include "fs/dataset/dataset.h"
#include "fs/infer/recipes/draft.h"
#include "fs/source/side_files.h"

#define LARGEST_SIZE 8192
#define BIT(flag) (1u << (flag))
#define PICTURE_FLAGS (BIT(FLAG_IMAGE) | BIT(FLAG_SHAPE) | BIT(FLAG_SIZE) | BIT(FLAG_NORMALIZE))
#define CLASS_FLAGS (PICTURE_FLAGS | BIT(FLAG_LABEL) | BIT(FLAG_CLASSES))
#define TOKEN_FLAGS (BIT(FLAG_TOKENIZER) | BIT(FLAG_BOS) | BIT(FLAG_EOS) | BIT(FLAG_LENGTH))

static const struct recipe {
    const char *name;
    recipe_writer *write;
    uint32_t flags;
} recipes[] = {
    {"imagenet", write_imagenet, CLASS_FLAGS},
    {"deit", write_deit, CLASS_FLAGS},
    {"dino", write_dino, CLASS_FLAGS},
    {"detection", write_detection,
     PICTURE_FLAGS | BIT(FLAG_LABEL) | BIT(FLAG_BOXES) | BIT(FLAG_BOX_FORMAT) | BIT(FLAG_MASK)},
    {"segmentation", write_segmentation, PICTURE_FLAGS | BIT(FLAG_MASK)},
    {"pretrain", write_pretrain, TOKEN_FLAGS | BIT(FLAG_TEXT)},
    {"finetune", write_finetune, TOKEN_FLAGS | BIT(FLAG_PROMPT) | BIT(FLAG_RESPONSE)},
};

static const struct {
    const char *name;
    uint64_t least, most; /* if it takes a number */
} flags[RECIPE_FLAGS] = {
    [FLAG_IMAGE] = {.name = "image"},         [FLAG_SHAPE] = {.name = "shape"},
    [FLAG_SIZE] = {"size", 1, LARGEST_SIZE},  [FLAG_NORMALIZE] = {.name = "normalize"},
    [FLAG_LABEL] = {.name = "label"},         [FLAG_CLASSES] = {"classes", 1, 1 << 24},
    [FLAG_BOXES] = {.name = "boxes"},         [FLAG_BOX_FORMAT] = {.name = "box-format"},
    [FLAG_MASK] = {.name = "mask"},           [FLAG_TEXT] = {.name = "text"},
    [FLAG_PROMPT] = {.name = "prompt"},       [FLAG_RESPONSE] = {.name = "response"},
    [FLAG_TOKENIZER] = {.name = "tokenizer"}, [FLAG_BOS] = {"bos", 0, INT32_MAX},
    [FLAG_EOS] = {"eos", 0, INT32_MAX},       [FLAG_LENGTH] = {"length", 1, 1 << 24},
};

const char *recipe_flag_name(enum recipe_flag flag)
{
    return flags[flag].name;
}

static feedfs_status refuse_name(const char *name, feedfs_error *err)
{
    struct text list = {0};
    const char *near = NULL;
    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        text_printf(&list, "%s%s", i == 0 ? "" : i + 1 < COUNT_OF(recipes) ? ", " : " and ", recipes[i].name);
        if (!near && typo_distance(slice_of(name), slice_of(recipes[i].name)) != TYPO_FAR)
            near = recipes[i].name;
    }
    error_format(err, FEEDFS_ERR_USAGE, 0, "unknown recipe \"%.200s\"; %s%s%sthe recipes are %s", name,
                 near ? "did you mean " : "", near ? near : "", near ? "? All " : "", text_string(&list));
    text_free(&list);
    return FEEDFS_ERR_USAGE;
}

static feedfs_status refuse_flag(const struct recipe *recipe, enum recipe_flag unused, feedfs_error *err)
{
    if (!recipe)
        return error_set(err, FEEDFS_ERR_USAGE, "--%s needs --recipe; see `feedfs infer --help`",
                         flags[unused].name);
    struct text list = {0};
    for (enum recipe_flag flag = 0; flag < RECIPE_FLAGS; flag++) {
        if (recipe->flags & BIT(flag))
            text_printf(&list, "%s--%s", list.size ? ", " : "", flags[flag].name);
    }
    error_format(err, FEEDFS_ERR_USAGE, 0, "the recipe %s does not use --%s; it takes %s", recipe->name,
                 flags[unused].name, text_string(&list));
    text_free(&list);
    return FEEDFS_ERR_USAGE;
}

static feedfs_status find_recipe(const struct recipe_request *request, const struct recipe **out,
                                 feedfs_error *err)
{
    *out = NULL;
    for (size_t i = 0; request->name && i < COUNT_OF(recipes); i++)
        *out = strcmp(request->name, recipes[i].name) == 0 ? &recipes[i] : *out;
    if (request->name && !*out)
        return refuse_name(request->name, err);
    uint32_t used = *out ? (*out)->flags : BIT(FLAG_NORMALIZE);
    for (enum recipe_flag flag = 0; flag < RECIPE_FLAGS; flag++) {
        if (request->flags[flag] && !(used & BIT(flag)))
            return refuse_flag(*out, flag, err);
    }
    return FEEDFS_OK;
}

static feedfs_status read_shape(const char *typed, struct spec_shape *shape, feedfs_error *err)
{
    bool is_shape = true;
    for (const char *at = typed, *end = typed; is_shape && *end; at = end + 1) {
        uint64_t size = 0;
        end = at + strcspn(at, "x,");
        is_shape = shape->rank < 3 &&
                   quantity_parse_count((struct slice){(const uint8_t *)at, end - at}, &size) && size > 0 &&
                   size <= UINT16_MAX;
        shape->dims[shape->rank++] = (int64_t)size;
    }
    if (!is_shape || shape->rank < 2)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "--shape needs sizes such as 28x28, 32x32x3 or 3x32x32, not \"%s\"", typed);
    return FEEDFS_OK;
}

static feedfs_status read_tokenizer(const char *typed, const struct fetcher *fetcher,
                                    struct recipe_settings *settings, struct arena *memory, feedfs_error *err)
{
    char path[PATH_MAX];
    struct named_file file = {path, path, fetcher};
    if (path_has_scheme(typed)) {
        TRY(address_check(typed, err));
        if (!fetcher) /* the flags are only being checked */
            return FEEDFS_OK;
        snprintf(path, sizeof path, "%.*s", BARE(typed));
        file.whole = typed;
    } else if (!realpath(typed, path)) {
        error_format(err, FEEDFS_ERR_USAGE, errno, "--tokenizer: cannot open %s", typed);
        return FEEDFS_ERR_USAGE;
    }
    struct tokenizer tokenizer;
    TRY(tokenizer_load(&tokenizer, &file, err));
    int bos = -1, eos = -1;
    feedfs_status status = sentencepiece_ends(tokenizer.processor, &bos, &eos);
    sentencepiece_close(tokenizer.processor);
    settings->bos = bos;
    settings->eos = eos;
    settings->tokenizer = arena_copy(memory, file.whole, strlen(file.whole));
    return status == FEEDFS_OK && settings->tokenizer ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status read_settings(const struct recipe_request *request, const struct fetcher *fetcher,
                                   struct recipe_settings *settings, struct arena *memory, feedfs_error *err)
{
    const char *const *given = request->flags;
    *settings = (struct recipe_settings){.bos = -1, .eos = -1};
    for (enum recipe_flag flag = 0; flag < RECIPE_FLAGS; flag++) {
        if (given[flag] && flags[flag].most)
            TRY(setting_read_count((struct setting){"--", flags[flag].name, given[flag]}, flags[flag].least,
                                   flags[flag].most, &settings->numbers[flag], err));
    }
    const char *format = given[FLAG_BOX_FORMAT];
    if (format && !is_named_exactly(slice_of(format), WORDS("xyxy", "yxyx", "xywh")))
        return error_set(err, FEEDFS_ERR_USAGE, "--box-format needs xyxy, yxyx or xywh, not \"%s\"", format);
    if (given[FLAG_SHAPE])
        TRY(read_shape(given[FLAG_SHAPE], &settings->shape, err));
    if (given[FLAG_TOKENIZER])
        TRY(read_tokenizer(given[FLAG_TOKENIZER], fetcher, settings, memory, err));
    settings->bos = given[FLAG_BOS] ? (int64_t)settings->numbers[FLAG_BOS] : settings->bos;
    settings->eos = given[FLAG_EOS] ? (int64_t)settings->numbers[FLAG_EOS] : settings->eos;
    return FEEDFS_OK;
}

feedfs_status recipe_request_check(const struct recipe_request *request, feedfs_error *err)
{
    const struct recipe *recipe;
    struct recipe_settings settings;
    struct arena memory = {0};
    TRY(find_recipe(request, &recipe, err));
    feedfs_status status = read_settings(request, NULL, &settings, &memory, err);
    arena_free(&memory);
    return status;
}

/* Compiles each view against its first records, as a mount would. */
static feedfs_status check_spec(const struct inference *inference, struct slice yaml, feedfs_error *err)
{
    struct spec *spec;
    TRY(spec_parse(&spec, yaml, "the recipe's spec", ".", &inference->overrides, err));
    struct reporter quiet = *inference->options->reporter;
    quiet.notice = NULL;
    struct dataset_resources resources = {inference->source, inference->options->store,
                                          inference->options->threads, &quiet};
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; i < spec->view_count && status == FEEDFS_OK; i++) {
        struct dataset dataset = {0};
        status = dataset_open(&dataset, &spec->views[i], &resources, err);
        dataset_close(&dataset);
    }
    spec_free(spec);
    return status;
}

static feedfs_status write_spec(struct draft *draft, struct text *yaml, feedfs_error *err)
{
    struct inference *inference = draft->inference;
    const struct recipe *recipe;
    TRY(find_recipe(draft->request, &recipe, err));
    TRY(read_settings(draft->request, inference->overrides.fetcher, &draft->settings, &inference->memory,
                      err));
    TRY(inference_list_inputs(inference, err));
    TRY(inference_study(inference, err));
    TRY(draft_begin(draft, err));
    feedfs_status status = recipe->write(draft, err);
    if (status == FEEDFS_OK)
        draft_print(draft, yaml);
    if (draft->failed || yaml->failed)
        return error_nomem(err);
    TRY(status);
    status = check_spec(inference, text_slice(yaml), err);
    if (status == FEEDFS_ERR_SPEC)
        error_prefix(err, "the recipe %s does not fit these records", recipe->name);
    return status;
}

feedfs_status infer_recipe(struct source *source, const struct source_options *options,
                           const struct engine_options *command, const struct recipe_request *request,
                           struct text *yaml, feedfs_error *err)
{
    struct inference inference = {
        .source = source, .options = options, .overrides = command->overrides, .needs_ranges = true};
    struct fetcher fetcher = source_fetcher(source);
    inference.overrides.fetcher = &fetcher;
    struct draft draft = {.inference = &inference, .options = command, .request = request};
    feedfs_status status = write_spec(&draft, yaml, err);
    if (status == FEEDFS_OK)
        inference_report(text_slice(yaml), options->reporter);
    draft_free(&draft);
    inference_free(&inference);
    return status;
}
