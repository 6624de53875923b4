/* The recipes for language models: pretrain and finetune. */
#include <inttypes.h>

#include "codec/yaml/scalar.h"
#include "fs/infer/recipes/roles.h"

#define PRETRAIN_LENGTH 2048
#define FINETUNE_LENGTH 4096
#define MOST_BYTES_PER_TOKEN 16 /* on average, for a cautious count of a text's tokens */
#define LEAST_SEEN_LENGTHS 2

struct part {
    const char *const *usual_names;
    const struct choice *taken; /* by another part, or NULL */
    bool may_be_unnamed;        /* if it is the only one that fits */
};

static bool holds_ids(const struct draft *draft, const struct choice *choice)
{
    const struct feature_profile *feature = draft_profile(draft, choice);
    return choice->kind == FEATURE_INT64 && feature->lengths[FEATURE_INT64].high > 1;
}

static bool holds_text(const struct draft *draft, const struct choice *choice)
{
    const struct string_contents *strings = &draft_profile(draft, choice)->strings;
    return choice->kind == FEATURE_BYTES && choice->shape.rank == 0 && choice->steps.size == 0 &&
           strings->sizes.high > 0 && 2 * strings->binary < strings->sizes.count;
}

/* Where a record has both, --tokenizer tells whether its text or its ids are meant. */
static enum fitness judge_part(const struct draft *draft, const struct choice *choice, const void *context)
{
    const struct part *part = context;
    if (choice == part->taken)
        return UNFIT;
    if (!holds_ids(draft, choice) && !holds_text(draft, choice)) {
        /* A response may be one token, but a single integer is more often a class. */
        bool may_respond = part->taken && choice->kind == FEATURE_INT64;
        return may_respond && (draft->request->flags[FLAG_RESPONSE] ||
                               is_named_exactly(choice->key.name, part->usual_names))
                   ? POSSIBLE
                   : UNFIT;
    }
    bool is_expected = (choice->kind == FEATURE_BYTES) == (draft->settings.tokenizer != NULL);
    if (is_named_exactly(choice->key.name, part->usual_names))
        return is_expected ? USUAL : LIKELY;
    size_t rivals = 0;
    for (size_t i = 0; part->may_be_unnamed && i < draft->schema->feature_count && rivals < 2; i++)
        rivals +=
            holds_ids(draft, &draft->schema->choices[i]) || holds_text(draft, &draft->schema->choices[i]);
    return rivals == 1 ? LIKELY : POSSIBLE;
}

static feedfs_status pick_part(struct draft *draft, enum recipe_flag flag, struct part part,
                               struct choice **out, feedfs_error *err)
{
    struct role role = {flag, draft_format(draft, "the %s", recipe_flag_name(flag)),
                        "token ids, or one text in each record", judge_part, .context = &part};
    TRY(role_pick(draft, &role, out, err));
    const char *name = draft_name(draft, *out);
    const struct feature_profile *feature = draft_profile(draft, *out);
    const struct size_stats *lengths = &feature->lengths[FEATURE_INT64];
    if ((*out)->kind == FEATURE_BYTES && !draft->settings.tokenizer)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "the feature %s holds text; give --tokenizer FILE, a SentencePiece model", name);
    if (feature->lowest < 0)
        text_printf(&draft->warnings, "%s holds numbers below 0, which are no token ids\n", name);
    if (lengths->count >= LEAST_SEEN_LENGTHS && sizes_are_equal(lengths) && lengths->low > 1)
        text_printf(&draft->warnings,
                    "%s always has %" PRIu64 " ids; if some are padding, those are packed too\n", name,
                    lengths->low);
    return FEEDFS_OK;
}

static feedfs_status refuse_idle_tokenizer(const struct draft *draft, const struct choice *a,
                                           const struct choice *b, feedfs_error *err)
{
    if (draft->settings.tokenizer && a->kind != FEATURE_BYTES && b->kind != FEATURE_BYTES)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "--tokenizer is for text, but the records hold token ids; leave it out, and give "
                         "any --bos and --eos");
    return FEEDFS_OK;
}

static void add_part(struct draft *draft, struct draft_view *view, const char *name,
                     const struct choice *choice)
{
    const struct choice *own = draft_require(draft, view, choice);
    if (own && own->kind == FEATURE_BYTES && own->shape.rank > 0)
        draft_leave_out(draft, view, draft_format(draft, "its %s is a list", draft_name(draft, own)));
    struct text reading = {0};
    if (choice->kind == FEATURE_BYTES) {
        text_add(&reading, choice->fallback ? "default: \"\", steps: [tokenize: " : "steps: [tokenize: ");
        scalar_print_text(&reading, slice_of(draft->settings.tokenizer));
        text_add(&reading, "]");
    } else {
        text_add(&reading, "shape: [-1]");
    }
    draft_add(draft, &view->tensors, "", "%s: {from: %s, %s, output: false}", name, draft_name(draft, choice),
              draft_keep(draft, &reading));
}

/* At least, for a text. */
static uint64_t count_tokens(const struct draft_view *view, const struct choice *choice)
{
    const struct feature_profile *feature = view_choice(view, choice) ? view_profile(view, choice) : NULL;
    return feature ? feature->lengths[FEATURE_INT64].sum + feature->strings.sizes.sum / MOST_BYTES_PER_TOKEN
                   : 0;
}

/* Parts of a `concat`, with their commas; or "". */
static const char *start_with(struct draft *draft, int64_t value)
{
    return draft->settings.bos < 0 ? "" : draft_format(draft, "{value: %" PRId64 "}, ", value);
}

static const char *end_with_eos(struct draft *draft)
{
    return draft->settings.eos < 0 ? "" : draft_format(draft, ", {value: %" PRId64 "}", draft->settings.eos);
}

static void note_ends(struct draft *draft)
{
    const struct {
        const char *name, *flag;
        int64_t id;
    } ends[] = {{"BOS", "bos", draft->settings.bos}, {"EOS", "eos", draft->settings.eos}};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        if (ends[i].id >= 0)
            text_printf(&draft->notes, "%" PRId64 " is %s.", ends[i].id, ends[i].name);
        else
            text_printf(&draft->notes, "No %s is added; --%s ID adds one.", ends[i].name, ends[i].flag);
        text_add(&draft->notes, i ? "\n" : " ");
    }
}

/* Each document gives one place fewer than it has tokens, with its BOS and EOS. */
static uint64_t count_places(const struct draft *draft, const struct draft_view *view,
                             const struct choice *text)
{
    uint64_t records = view->group->profile.records,
             ends = (draft->settings.bos >= 0) + (draft->settings.eos >= 0);
    return saturating_difference(count_tokens(view, text) + ends * records, records);
}

static void add_documents(struct draft *draft, struct draft_view *view, const struct choice *text)
{
    static const char shifted[] = "Shifted within each document, so that no target belongs to the next one.";
    const char *bos = start_with(draft, draft->settings.bos), *eos = end_with_eos(draft),
               *document = "tokens";
    add_part(draft, view, "tokens", text);
    if (*bos && *eos) {
        draft_add(draft, &view->tensors, shifted, "input_ids: {concat: [%stokens]}", bos);
        draft_add(draft, &view->tensors, "", "targets: {concat: [tokens%s]}", eos);
        return;
    }
    if (*bos || *eos) {
        document = "document";
        draft_add(draft, &view->tensors, "", "document: {concat: [%stokens%s], output: false}", bos, eos);
    }
    draft_add(draft, &view->tensors, shifted, "input_ids: {from_tensor: %s, steps: [slice: [0, -1]]}",
              document);
    draft_add(draft, &view->tensors, "", "targets: {from_tensor: %s, steps: [slice: [1, null]]}", document);
}

feedfs_status write_pretrain(struct draft *draft, feedfs_error *err)
{
    struct part part = {WORDS("text", "content", "document", "tokens", "token_ids", "input_ids", "ids"),
                        .may_be_unnamed = true};
    struct choice *text;
    draft->title =
        "Pre-training: documents end to end, in rows of one length. `segment_ids` tells them apart.";
    draft->batch_size = 8;
    TRY(pick_part(draft, FLAG_TEXT, part, &text, err));
    TRY(refuse_idle_tokenizer(draft, text, text, err));
    note_ends(draft);
    uint64_t given = draft->settings.numbers[FLAG_LENGTH], length = given ? given : PRETRAIN_LENGTH;
    for (struct draft_view *view = draft->views; view < draft->views_end; view++) {
        add_documents(draft, view, text);
        while (!given && !view->is_left_out && length > 1 && length > count_places(draft, view, text))
            length /= 2;
    }
    for (struct draft_view *view = draft->views; view < draft->views_end; view++)
        view->rows = count_places(draft, view, text) / length;
    bool is_shortened = !given && length < PRETRAIN_LENGTH;
    draft_add(draft, &draft->keys, "", "pack: %" PRIu64 "%s", length,
              is_shortened ? "  # short, so that the smallest view fills a row; --length gives another" : "");
    return FEEDFS_OK;
}

static void warn_of_long_examples(struct draft *draft, const struct choice *prompt,
                                  const struct choice *response, uint64_t length)
{
    uint64_t longest = draft_profile(draft, prompt)->lengths[FEATURE_INT64].high +
                       draft_profile(draft, response)->lengths[FEATURE_INT64].high +
                       (draft->settings.bos >= 0) + (draft->settings.eos >= 0);
    if (longest > length)
        text_printf(&draft->warnings,
                    "examples may have up to %" PRIu64 " tokens, and those past %" PRIu64
                    " are left out; --length gives another limit\n",
                    longest, length);
}

/* A model that is not shown these would learn to answer without them. */
static void warn_of_contexts(struct draft *draft, const struct choice *prompt, const struct choice *response)
{
    for (size_t i = 0; i < draft->schema->feature_count; i++) {
        const struct choice *choice = &draft->schema->choices[i];
        bool is_context =
            is_named_exactly(choice->key.name, WORDS("context", "passage", "system", "system_prompt",
                                                     "instruction", "input", "question"));
        if (is_context && choice != prompt && choice != response &&
            (holds_ids(draft, choice) || holds_text(draft, choice)))
            text_printf(&draft->warnings,
                        "%s is left out; if it belongs to the prompt, give it a tensor like `prompt`, in "
                        "both `concat` lists\n",
                        draft_name(draft, choice));
    }
}

feedfs_status write_finetune(struct draft *draft, feedfs_error *err)
{
    struct choice *prompt, *response;
    struct part first = {.usual_names =
                             WORDS("prompt", "prompt_ids", "input", "inputs", "instruction", "question")};
    struct part second = {.usual_names = WORDS("response", "response_ids", "completion", "output", "target",
                                               "targets", "answer")};
    draft->title = "Fine-tuning: whole examples in rows of one length. The loss counts only their responses.";
    draft->batch_size = 4;
    TRY(pick_part(draft, FLAG_PROMPT, first, &prompt, err));
    second.taken = prompt;
    TRY(pick_part(draft, FLAG_RESPONSE, second, &response, err));
    TRY(refuse_idle_tokenizer(draft, prompt, response, err));
    note_ends(draft);
    uint64_t length = draft->settings.numbers[FLAG_LENGTH] ?: FINETUNE_LENGTH;
    warn_of_long_examples(draft, prompt, response, length);
    warn_of_contexts(draft, prompt, response);
    draft_add(draft, &draft->keys, "", "pack: {length: %" PRIu64 ", whole: true}", length);
    draft_add(draft, &draft->keys, "",
              "filter: [{tensor: input_ids, max_length: %" PRIu64
              "}]  # a response that was cut would lack its end",
              length);
    const char *eos = end_with_eos(draft);
    for (struct draft_view *view = draft->views; view < draft->views_end; view++) {
        add_part(draft, view, "prompt", prompt);
        add_part(draft, view, "response", response);
        draft_add(draft, &view->tensors, "", "input_ids: {concat: [%sprompt, response%s]}",
                  start_with(draft, draft->settings.bos), eos);
        draft_add(draft, &view->tensors,
                  "In line with input_ids, as Hugging Face's models expect. The loss ignores -100.",
                  "labels:\n  concat: [%s{tensor: prompt, fill: -100}, response%s]\n  pad: {value: -100, "
                  "fill_rows: true}",
                  start_with(draft, -100), eos);
        view->rows =
            min_u64(view->rows, (count_tokens(view, prompt) + count_tokens(view, response)) / length);
    }
    return FEEDFS_OK;
}
