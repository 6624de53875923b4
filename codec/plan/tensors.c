/* Compiles a view's tensors, and generates those that they and the view's keys call for. */
#include "codec/plan/compile.h"
#include "codec/plan/concat.h"
#include "codec/plan/keys.h"
#include "codec/plan/leader.h"
#include "codec/plan/moves.h"
#include "codec/plan/size_features.h"
#include "codec/steps/take.h"

struct compiler {
    struct plan *plan;
    const struct first_features *features;
    unsigned flags;
    struct plan_tensor **bare; /* for each of the view's tensors, once it is asked for */
    struct shared_tables tables;
    struct arena *memory;
    feedfs_error *err;
};

static struct plan_tensor new_tensor(const struct spec_tensor *spec)
{
    return (struct plan_tensor){
        .spec = spec, .name = spec->name, .hidden = spec->hidden, .cached_at = -1, .extent = -1};
}

/* NULL when out of memory. It has the owner's spec until the caller changes that. */
static struct plan_tensor *generate(struct compiler *compiler, const struct plan_tensor *owner,
                                    const char *suffix, struct spec_tensor **spec)
{
    struct plan_tensor *tensor = &compiler->plan->tensors[compiler->plan->tensor_count++];
    struct text name = {0};
    if (!(*spec = arena_copy(compiler->memory, owner->spec, sizeof **spec)))
        return NULL;
    text_printf(&name, "%s%s", owner->name, suffix);
    *tensor = new_tensor(*spec);
    tensor->name = text_keep(&name, compiler->memory);
    tensor->owner = owner;
    tensor->draws_of = tensor;
    tensor->hidden = !*suffix;
    return tensor->name ? tensor : NULL;
}

static feedfs_status compile_tensor(struct compiler *compiler, struct plan_tensor *tensor);

/* A hidden tensor with the value that this one of the view has after its steps. */
static feedfs_status find_bare(struct compiler *compiler, size_t index, struct plan_tensor **out)
{
    struct plan_tensor *tensor = &compiler->plan->tensors[index], **bare = &compiler->bare[index];
    struct spec_tensor *spec;
    if (!*bare && !(*bare = tensor->hidden ? tensor : generate(compiler, tensor, "", &spec)))
        return error_nomem(compiler->err);
    *out = *bare;
    return compile_tensor(compiler, *bare);
}

static feedfs_status find_parts(struct compiler *compiler, const struct spec_tensor *spec,
                                struct concat **out)
{
    struct concat *concat = *out = arena_zeroed(compiler->memory, 1, sizeof *concat);
    if (!concat || !(concat->parts = arena_zeroed(compiler->memory, spec->part_count, sizeof *concat->parts)))
        return error_nomem(compiler->err);
    concat->plan = compiler->plan;
    for (; concat->count < spec->part_count; concat->count++) {
        const struct spec_link *link = &spec->parts[concat->count].tensor;
        if (link->name.data)
            TRY(find_bare(compiler, link->index, &concat->parts[concat->count].tensor));
    }
    return FEEDFS_OK;
}

static feedfs_status blame(const struct compiler *compiler, const struct plan_tensor *tensor, int line,
                           feedfs_status status)
{
    const struct spec_view *view = compiler->plan->view;
    if (status != FEEDFS_OK) {
        error_prefix(compiler->err, "tensor \"%s\" of view \"%s\"", (tensor->owner ?: tensor)->name,
                     view->name);
        spec_blame(view, line, compiler->err);
    }
    return status;
}

static feedfs_status compile_ops(struct compiler *compiler, struct plan_tensor *tensor, struct concat *concat,
                                 int *line)
{
    struct arena *memory = compiler->memory;
    feedfs_error *err = compiler->err;
    bool may_defer = !tensor->hidden && !tensor->owner && !compiler->plan->view->pack.given;
    TRY(concat ? concat_compile(tensor, concat, memory, err)
               : origin_compile(&tensor->origin, tensor->spec, compiler->features, memory, err));
    TRY(size_features_compile(&tensor->origin, tensor->spec, compiler->features, memory, err));
    const struct follow *follow = spec_tensor_follow(tensor->spec);
    if (follow)
        TRY(leader_compile(&tensor->origin, follow, &compiler->plan->tensors[follow->leader_index], memory,
                           err));
    unsigned flags = may_defer ? compiler->flags : compiler->flags & PLAN_EARLIER_SAMPLES;
    TRY(tensor_compile_steps(tensor, compiler->plan->view, compiler->features, flags, &compiler->tables,
                             memory, line, err));
    tensor_choose_stops(tensor);
    TRY(tensor_settle_storage(compiler->plan, tensor, err));
    follower_judge_pad(tensor);
    return FEEDFS_OK;
}

static feedfs_status compile_tensor(struct compiler *compiler, struct plan_tensor *tensor)
{
    struct concat *concat = NULL;
    int line = tensor->spec->line;
    if (tensor->ops)
        return FEEDFS_OK;
    if (tensor->spec->part_count)
        TRY(find_parts(compiler, tensor->spec, &concat));
    const struct follow *follow = spec_tensor_follow(tensor->spec);
    if (follow)
        TRY(compile_tensor(compiler, &compiler->plan->tensors[follow->leader_index]));
    feedfs_status status = compile_ops(compiler, tensor, concat, &line);
    return blame(compiler, tensor, line, status);
}

static feedfs_status add_presence(struct compiler *compiler, const struct plan_tensor *owner)
{
    struct spec_tensor *spec;
    struct plan_tensor *tensor = generate(compiler, owner, ".present", &spec);
    if (!tensor)
        return error_nomem(compiler->err);
    tensor->type = (struct type){.dtype = FEEDFS_BOOL,
                                 .rank = spec->stacked,
                                 .dims = {(int64_t)owner->origin.column_count},
                                 .item_rank = -1};
    tensor->origin = owner->origin;
    tensor->origin.source = ORIGIN_PRESENCE;
    tensor->origin.type = tensor->type;
    tensor->origin.sizes.count = 0;
    tensor->origin.leader = NULL;
    tensor->ops = owner->ops; /* it runs none of them, but `ops` must not be NULL */
    spec->pad.given = false;
    feedfs_status status = tensor_settle_storage(compiler->plan, tensor, compiler->err);
    tensor->spec = owner->spec; /* which its digests have always covered */
    return blame(compiler, owner, spec->line, status);
}

/* The tensor's first op that may pick past an end, or NULL. */
static const struct op *first_take(const struct plan_tensor *tensor)
{
    for (const struct op *op = tensor->ops; op < tensor->ops + tensor->op_count; op++) {
        if (op->flags & OP_MARKED)
            return op;
    }
    return NULL;
}

/* A tensor with a `true` for each item that the owner has before its first `take`. With a suffix, the marks
 * then go through the owner's steps that select, for as long as those work on the same axis. */
static feedfs_status add_marks(struct compiler *compiler, const struct plan_tensor *owner, const char *suffix,
                               struct plan_tensor **out)
{
    const struct op *take = first_take(owner), *end = owner->ops + owner->op_count;
    size_t before = take ? (size_t)(take->step - owner->spec->steps) : owner->spec->step_count;
    struct spec_tensor *spec;
    struct step *steps = arena_zeroed(compiler->memory, owner->spec->step_count + 1, sizeof *steps);
    if (!steps || !(*out = generate(compiler, owner, suffix, &spec)))
        return error_nomem(compiler->err);
    for (spec->step_count = 0; spec->step_count < before; spec->step_count++)
        steps[spec->step_count] = spec->steps[spec->step_count];
    steps[spec->step_count++] = step_marking_items(spec->line);
    int axis = *suffix ? 0 : -1;
    for (const struct op *op = take; axis >= 0 && op < end; axis = op_follow_axis(op++, axis)) {
        if (op == end - 1 && owner->has_copies)
            break;
        if (op_moves_along(op, axis))
            return blame(
                compiler, owner, op->step->line,
                error_set(compiler->err, FEEDFS_ERR_SPEC,
                          "%s would move the items that `take` marks in \"%s.valid\"; put it before `take`",
                          op->type->name, owner->name));
        if (axis == 0 && op->type->name && op->flags & OP_SELECTS)
            steps[spec->step_count++] = *op->step;
    }
    spec->steps = steps;
    spec->dtype = DTYPE_NOT_GIVEN;
    spec->channels_first = spec->is_followed = false;
    spec->copies = *suffix ? spec->copies : 0;
    spec->pad = (struct spec_pad){.truncate = spec->pad.truncate, .multiple.of = {1}};
    return compile_tensor(compiler, *out);
}

/* The owner's steps up to its `follows`, which here says which boxes or points are visible. */
static feedfs_status add_visibility(struct compiler *compiler, const struct plan_tensor *owner)
{
    const struct step *follow = steps_find_follow(owner->spec->steps, owner->spec->step_count);
    size_t count = follow - owner->spec->steps + 1;
    struct step *steps = arena_copy(compiler->memory, owner->spec->steps, count * sizeof *steps);
    struct spec_tensor *spec;
    struct plan_tensor *tensor = steps ? generate(compiler, owner, ".visible", &spec) : NULL;
    if (!tensor)
        return error_nomem(compiler->err);
    steps[count - 1] = step_marking_visible(follow);
    spec->steps = steps;
    spec->step_count = count;
    spec->dtype = DTYPE_NOT_GIVEN;
    spec->channels_first = false;
    spec->pad.value = (struct spec_number){.is_integer = true};
    tensor->has_owners_sizes = true;
    return compile_tensor(compiler, tensor);
}

static feedfs_status add_companions(struct compiler *compiler, const struct plan_tensor *owner)
{
    const struct op *take = first_take(owner);
    struct plan_tensor *valid;
    if (owner->spec->present)
        TRY(add_presence(compiler, owner));
    const struct follow *follow = tensor_follow(owner);
    if (follow && follow->as >= FOLLOW_BOXES)
        TRY(add_visibility(compiler, owner));
    /* A packed row has no place for the mark of a single item. */
    if (!take || (compiler->plan->view->pack.given && take->out.rank < take->in.rank))
        return FEEDFS_OK;
    return add_marks(compiler, owner, ".valid", &valid);
}

static void use_tensor(struct plan *plan, struct plan_tensor *tensor)
{
    const struct concat *concat = tensor->origin.concat;
    if (tensor->is_used)
        return;
    tensor->is_used = true;
    for (size_t i = 0; concat && i < concat->count; i++) {
        if (concat->parts[i].tensor) {
            concat->parts[i].tensor->is_part = true;
            use_tensor(plan, concat->parts[i].tensor);
        }
    }
    for (const struct op *op = tensor->ops; op < tensor->ops + tensor->op_count; op++) {
        plan->is_random |= (op->flags & OP_RANDOM) != 0;
        plan->needs_lengths |= (op->flags & (OP_MARKED | OP_CUTS)) != 0;
        plan->sweeps |= op->flags & OP_SELECTS && op->flags & OP_VARIES;
    }
    plan->has_jpegs |= tensor->has_jpegs;
    plan->has_parcels |= tensor->storage == STORAGE_PARCELS;
    plan->defers |= tensor->deferred;
    plan->frees_sizes |= tensor->frees_sizes;
    plan->decoding = plan->decoding ? plan->decoding : tensor->decoding;
}

static feedfs_status blame_key(const struct compiler *compiler, const char *key, int line,
                               feedfs_status status)
{
    const struct spec_view *view = compiler->plan->view;
    if (status != FEEDFS_OK) {
        error_prefix(compiler->err, "`%s` of view \"%s\"", key, view->name);
        spec_blame(view, line, compiler->err);
    }
    return status;
}

static feedfs_status compile_filters(struct compiler *compiler)
{
    struct plan *plan = compiler->plan;
    const struct spec_view *view = plan->view;
    if (!(plan->filters = arena_zeroed(compiler->memory, view->filter_count, sizeof *plan->filters)))
        return error_nomem(compiler->err);
    for (size_t i = 0; i < view->filter_count; i++) {
        const struct spec_filter *spec = &view->filters[i];
        struct plan_tensor *tensor = &plan->tensors[spec->tensor.index];
        if (spec_filter_is_by_value(spec))
            TRY(find_bare(compiler, spec->tensor.index, &tensor));
        use_tensor(plan, tensor);
        plan->filters[i] = (struct plan_filter){.spec = spec, .tensor = tensor};
        if (spec_filter_is_by_value(spec))
            TRY(blame_key(compiler, "filter", spec->line,
                          filter_compile(&plan->filters[i], compiler->memory, compiler->err)));
    }
    return FEEDFS_OK;
}

static feedfs_status compile_unroll(struct compiler *compiler)
{
    const struct spec_view *view = compiler->plan->view;
    struct plan_tensor *owner = &compiler->plan->tensors[view->unroll.tensor.index], *marks;
    if (!first_take(owner) && owner->type.rank == owner->is_string)
        return spec_fail(
            view, view->unroll.line, compiler->err,
            "`unroll` needs a tensor with an axis of steps, and \"%s\" has none; try `shape: [-1]`",
            owner->name);
    TRY(add_marks(compiler, owner, "", &marks));
    use_tensor(compiler->plan, marks);
    compiler->plan->unrolled = marks;
    return FEEDFS_OK;
}

static feedfs_status compile_keys(struct compiler *compiler)
{
    struct plan *plan = compiler->plan;
    const struct spec_view *view = plan->view;
    TRY(compile_filters(compiler));
    if (!(plan->bucket_by =
              arena_zeroed(compiler->memory, view->bucket.by_count, sizeof(struct plan_tensor *))))
        return error_nomem(compiler->err);
    for (size_t i = 0; i < view->bucket.by_count; i++) {
        plan->bucket_by[i] = &plan->tensors[view->bucket.by[i].index];
        use_tensor(plan, &plan->tensors[view->bucket.by[i].index]);
    }
    if (view->unroll.stride)
        TRY(compile_unroll(compiler));
    if (!view->balance.by.name.data)
        return FEEDFS_OK;
    struct plan_tensor *by;
    TRY(find_bare(compiler, view->balance.by.index, &by));
    use_tensor(plan, by);
    plan->balanced = by;
    return blame_key(compiler, "balance", view->balance.line,
                     balance_compile(plan, compiler->memory, compiler->err));
}

static size_t most_tensors(const struct spec_view *view)
{
    size_t companions = 0, links = view->filter_count + (view->balance.by.name.data != NULL);
    for (const struct spec_tensor *tensor = view->tensors; tensor < view->tensors + view->tensor_count;
         tensor++) {
        unsigned flags = 0;
        for (size_t i = 0; i < tensor->step_count; i++)
            flags |= tensor->steps[i].type->flags;
        companions += tensor->present + ((flags & OP_MARKED) != 0) + (spec_tensor_follow(tensor) != NULL);
        links += tensor->part_count;
    }
    return view->tensor_count + companions + min_u64(links, view->tensor_count) + (view->unroll.stride > 0);
}

feedfs_status plan_compile_tensors(struct plan *plan, const struct first_features *features, unsigned flags,
                                   struct arena *memory, feedfs_error *err)
{
    const struct spec_view *view = plan->view;
    struct compiler compiler = {plan, features, flags, .memory = memory, .err = err};
    plan->tensors = arena_zeroed(memory, most_tensors(view), sizeof *plan->tensors);
    compiler.bare = arena_zeroed(memory, view->tensor_count, sizeof(struct plan_tensor *));
    if (!plan->tensors || !compiler.bare)
        return error_nomem(err);
    for (; plan->tensor_count < view->tensor_count; plan->tensor_count++) {
        struct plan_tensor *tensor = &plan->tensors[plan->tensor_count];
        *tensor = new_tensor(&view->tensors[plan->tensor_count]);
        const char *like = (const char *)tensor->spec->draws_like.data;
        tensor->draws_of = like ? &plan->tensors[spec_find_tensor(view, like) - view->tensors] : tensor;
    }
    for (size_t i = 0; i < view->tensor_count; i++) {
        TRY(compile_tensor(&compiler, &plan->tensors[i]));
        if (!plan->tensors[i].hidden)
            TRY(add_companions(&compiler, &plan->tensors[i]));
    }
    for (size_t i = 0; i < plan->tensor_count; i++) {
        if (!plan->tensors[i].hidden)
            use_tensor(plan, &plan->tensors[i]);
    }
    return compile_keys(&compiler);
}
