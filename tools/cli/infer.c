/* feedfs infer: a spec from the records. */
#include "fs/infer/infer.h"
#include "fs/infer/recipes/recipe.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    struct recipe_request recipe = {.name = cli_value(call, "recipe")};
    for (enum recipe_flag flag = 0; flag < RECIPE_FLAGS; flag++)
        recipe.flags[flag] = cli_value(call, recipe_flag_name(flag));
    TRY(recipe_request_check(&recipe, err));

    struct cli_source source;
    struct text yaml = {0};
    feedfs_status status = cli_source_open(&source, call, err);
    if (status == FEEDFS_OK && recipe.name)
        status = infer_recipe(source.source, &source.options, &call->engine, &recipe, &yaml, err);
    else if (status == FEEDFS_OK)
        status = infer_edited_spec(source.source, &source.options, &call->engine,
                                   cli_given(call, "normalize"), &yaml, err);
    cli_source_close(&source);
    if (status == FEEDFS_OK)
        status = cli_print(&yaml, err);
    text_free(&yaml);
    return status;
}

static const struct cli_option options[] = {
    {"normalize", NULL, "add the training view's means and stds", 0},
    {"recipe", "imagenet|deit|dino|detection|segmentation|pretrain|finetune", "the one to print", 0},
    {"image", "FEATURE", "a recipe's picture", 0},
    {"shape", "SIZES", "the shape of its raw pixels: 28x28, 32x32x3 or 3x32x32", 0},
    {"size", "N", "the side of the square that a model gets", 0},
    {"label", "FEATURE", "the class of the picture, or of each box", 0},
    {"classes", "N", "how many classes there are", 0},
    {"boxes", "FEATURE", "the boxes: one feature, or four as A,B,C,D", 0},
    {"box-format", "xyxy|yxyx|xywh", "what their four numbers are", 0},
    {"mask", "FEATURE", "the mask of the picture, or of each box", 0},
    {"text", "FEATURE", "the document to pre-train on, as text or token ids", 0},
    {"prompt", "FEATURE", "the prompt to fine-tune on, as text or token ids", 0},
    {"response", "FEATURE", "its response", 0},
    {"tokenizer", "FILE", "the SentencePiece model for text", 0},
    {"bos", "ID", "the token to start with (default: the tokenizer's, or none)", 0},
    {"eos", "ID", "the token to end with (likewise)", 0},
    {"length", "N", "tokens in a row", 0},
    {0},
};

const struct command command_infer = {
    .name = "infer",
    .usage = "SOURCE",
    .summary = "print a spec that fits the records",
    .details = "Every record is read. Each split becomes a view and each feature a tensor, and\n"
               "comments show what you may want to change. A mount without a spec uses this one.\n"
               "\n"
               "With --recipe, the spec is that of a well-known way of training. Where it cannot\n"
               "tell which feature is meant, it says which of the options after --recipe to give.",
    .example = "feedfs infer data/ > spec.yaml\n"
               "feedfs infer data/ --recipe deit --label fine_label > spec.yaml",
    .options = options,
    .reads_source = true,
    .run = run,
};
