#include "tools/cli/inspect/scene.h"

#include "tools/cli/inspect/picture.h"

struct chooser {
    struct scene *scene;
    const struct shown_column *columns; /* one for each tensor of the batch */
    size_t count;
    struct scene_marks *spare_marks; /* a tensor is drawn on at most one other, so `count` are enough */
    bool bare;
};

static enum trait_role role_of(const struct shown_column *column)
{
    return column->traits->follows.role;
}

static bool can_draw(const struct shown_column *column)
{
    return shown_layout(column) != TRAIT_NO_LAYOUT;
}

static bool follows(const struct shown_column *column, const struct shown_column *leader)
{
    return role_of(column) != TRAIT_LEADS && column != leader &&
           strcmp(column->traits->follows.leader, leader->tensor->name) == 0;
}

/* The picture that the column follows, if the batch has it. */
static const struct shown_column *find_leader(const struct chooser *chooser,
                                              const struct shown_column *column)
{
    for (size_t i = 0; i < chooser->count; i++) {
        if (follows(column, &chooser->columns[i]) && can_draw(&chooser->columns[i]))
            return &chooser->columns[i];
    }
    return NULL;
}

/* The length of a row's first list that lies `axis` levels below its first copy. */
static uint64_t length_on(const struct shown_column *column, uint64_t row, unsigned axis)
{
    struct shown_item item;
    bool found = column_find_copy(column, row, 0, &item);
    while (found && axis-- > 0)
        found = column_descend(column, &item, 0);
    if (!found)
        return 0;
    struct shown_span children = column_children(column, item.depth, item.index);
    return children.end - children.begin;
}

/* How many axes lie between a row's copy and its items at `depth`. */
static unsigned axes_above(const struct shown_column *column, unsigned depth)
{
    return column->traits->copies && depth > 0 ? depth - 1 : depth;
}

/* The header does not say whether a list has an entry for each frame or for each object. It is taken for the
 * former if it is as long as the list of frames in every row. */
static unsigned count_frame_axes(const struct shown_column *marks, const struct shown_column *pictures)
{
    unsigned depth = role_of(marks) == TRAIT_AS_LABELS ? shown_picture_depth(marks) : marks->depth - 1;
    unsigned most = min_u64(axes_above(marks, depth), axes_above(pictures, shown_picture_depth(pictures)));
    for (unsigned axis = 0; axis < most; axis++) {
        for (uint64_t row = 0; row < pictures->rows; row++) {
            if (length_on(marks, row, axis) != length_on(pictures, row, axis))
                return axis;
        }
    }
    return most;
}

static struct scene_subject *add_subject(struct chooser *chooser, const struct shown_column *pictures)
{
    struct scene *scene = chooser->scene;
    struct scene_subject *subject = &scene->subjects[scene->subject_count++];
    *subject = (struct scene_subject){.pictures = pictures, .marks = chooser->spare_marks};
    scene->pictures_in_a_row += subject_copies(subject);
    return subject;
}

/* To the last subject. */
static void add_marks(struct chooser *chooser, const struct shown_column *marks)
{
    struct scene_subject *subject = &chooser->scene->subjects[chooser->scene->subject_count - 1];
    if (role_of(marks) == TRAIT_AS_LABELS ? !can_draw(marks) : marks->depth == 0)
        return;
    *chooser->spare_marks++ =
        (struct scene_marks){marks, subject->is_blank ? 0 : count_frame_axes(marks, subject->pictures)};
    subject->mark_count++;
}

static void add_marks_that_follow(struct chooser *chooser, const struct shown_column *leader)
{
    for (enum trait_role role = TRAIT_AS_LABELS; role <= TRAIT_AS_POINTS; role++) {
        for (const struct shown_column *column = chooser->columns; column < chooser->columns + chooser->count;
             column++) {
            if (role_of(column) == role && follows(column, leader))
                add_marks(chooser, column);
        }
    }
}

static void add_with_followers(struct chooser *chooser, const struct shown_column *leader)
{
    struct scene_subject *subject = add_subject(chooser, leader);
    if (chooser->bare)
        return;
    subject->is_blank = role_of(leader) == TRAIT_AS_LABELS;
    if (subject->is_blank)
        add_marks(chooser, leader);
    add_marks_that_follow(chooser, leader);
    for (const struct shown_column *column = chooser->columns; column < chooser->columns + chooser->count;
         column++) {
        if (role_of(column) == TRAIT_AS_PICTURE && follows(column, leader) && can_draw(column) &&
            column->traits->copies == leader->traits->copies)
            add_subject(chooser, column)->follows_former = true;
    }
}

static feedfs_status add_named(struct chooser *chooser, const struct shown_column *named, feedfs_error *err)
{
    if (named->traits->follows.format == TRAIT_NO_FORMAT) {
        if (can_draw(named))
            add_with_followers(chooser, named);
        return FEEDFS_OK;
    }
    const struct shown_column *leader = find_leader(chooser, named);
    if (!leader)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "no pictures to draw \"%s\" on: the batch has none named \"%s\"",
                         named->tensor->name, named->traits->follows.leader);
    add_subject(chooser, leader);
    if (!chooser->bare)
        add_marks(chooser, named);
    return FEEDFS_OK;
}

static bool is_followed(const struct chooser *chooser, const struct shown_column *leader)
{
    for (size_t i = 0; i < chooser->count; i++) {
        if (follows(&chooser->columns[i], leader))
            return true;
    }
    return false;
}

/* Whether it is known to hold pictures, and is drawn neither on another tensor nor beside one. */
static bool stands_alone(const struct chooser *chooser, const struct shown_column *column)
{
    return can_draw(column) && !find_leader(chooser, column) &&
           (column->traits->kind == TRAIT_PICTURE || role_of(column) != TRAIT_LEADS ||
            is_followed(chooser, column));
}

static bool add_all_pictures(struct chooser *chooser)
{
    for (size_t i = 0; i < chooser->count; i++) {
        if (stands_alone(chooser, &chooser->columns[i]))
            add_with_followers(chooser, &chooser->columns[i]);
    }
    return chooser->scene->subject_count > 0;
}

/* The first decoded picture, or else the first tensor with a height and a width. */
static void add_first_picture(struct chooser *chooser)
{
    const struct shown_column *best = NULL;
    for (const struct shown_column *column = chooser->columns + chooser->count;
         column-- > chooser->columns;) {
        if (can_draw(column) &&
            (!best || best->traits->kind != TRAIT_PICTURE || column->traits->kind == TRAIT_PICTURE))
            best = column;
    }
    if (best)
        add_with_followers(chooser, best);
}

feedfs_status scene_choose(struct scene *scene, struct shown_batch *batch, const struct file_tensor *named,
                           bool bare, feedfs_error *err)
{
    size_t count = batch->file.tensor_count;
    struct shown_column *columns = arena_zeroed(&batch->memory, count, sizeof *columns);
    *scene = (struct scene){.subjects = arena_zeroed(&batch->memory, count, sizeof *scene->subjects)};
    struct chooser chooser = {scene, columns, count,
                              arena_zeroed(&batch->memory, count, sizeof(struct scene_marks)), bare};
    if (!columns || !scene->subjects || !chooser.spare_marks)
        return error_nomem(err);
    bool belong_together = false;
    for (size_t i = 0; i < count; i++) {
        TRY(column_open(&columns[i], batch, &batch->file.tensors[i], err));
        belong_together |= batch->traits[i].copies > 0 || role_of(&columns[i]) != TRAIT_LEADS;
    }
    if (named)
        TRY(add_named(&chooser, &columns[named - batch->file.tensors], err));
    else if (!belong_together || !add_all_pictures(&chooser))
        add_first_picture(&chooser);
    if (scene->subject_count == 0)
        return error_set(
            err, FEEDFS_ERR_USAGE,
            "no pictures to draw: they need a height and a width, which `decode_image` or a `shape` in "
            "the spec gives them");
    return FEEDFS_OK;
}
