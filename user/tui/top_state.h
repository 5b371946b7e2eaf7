/* What the files of the live view share. The parts that have an owner are declared with it. */
#pragma once

#include "tui/lines.h"
#include "tui/probing.h"
#include "tui/search.h"
#include "tui/top.h"
#include "tui/views/views.h"

enum mode {
    MODE_BROWSE,
    MODE_FILTER,
    MODE_SEARCH,
    MODE_SORT,
    MODE_HELP,
    MODE_ASK,
};

enum pane {
    PANE_AUTO, /* open if the window is tall */
    PANE_CLOSED,
    PANE_OPEN,
    PANE_ZOOMED,
};

enum fold {
    FOLD_AUTO,
    FOLD_CLOSED,
    FOLD_OPEN,
};

struct top {
    /* From the caller. */
    const struct top_actions *actions; /* NULL for a recording */
    struct top_tracing tracing;
    const char *ending; /* why the figures have stopped, or NULL */
    double progress;    /* of reading a recording */
    VEC(char *) output; /* the command's last lines */
    int width, height;

    /* What the keys have chosen. */
    enum tab tab;
    enum mode mode;
    enum pane pane;
    bool tab_is_set, since_start, paused, ascending;
    const char *sort;   /* a field's name; NULL is total */
    size_t first_field; /* scrolled to the right by so many */
    char filter[INPUT_MAX];
    struct list_cursor cursors[TAB_COUNT], menu;
    struct map folds;                  /* an enum fold, by a line's id and the tab */
    const struct entry *subject_scope; /* whose slowest calls are shown; NULL for all */
    uint64_t zoomed;                   /* the flame graph's root, or 0 */
    char hint[256];                    /* the answer to the last key */

    /* What top_refresh() makes of those and the model. */
    enum window window;
    struct fields fields;
    int finding_lines; /* the most that they have needed, so that the list does not jump */

    struct model *model;
    struct page page;
    struct insight insight;
    struct function_search search;
    struct probing probing;
};

/* Lists the lines again, after a change to the model or to what is shown. */
void top_refresh(struct top *top);
void top_search(struct top *top);

/* NULL if there is no line. */
static inline const struct line *top_selected(const struct top *top)
{
    return top->page.lines.count ? &top->page.lines.items[top->cursors[top->tab].index] : NULL;
}

static inline const struct field *top_sort_field(const struct top *top)
{
    const struct field *field = top->sort ? fields_find(&top->fields, top->sort) : NULL;

    return field ? field : fields_find(&top->fields, "total");
}

static inline bool top_shows_table(const struct top *top)
{
    return top->tab <= TAB_BY_THREAD;
}

/* Whether the selected line is a function that could be probed, rather than a scope. */
static inline bool top_selects_function(const struct top *top)
{
    const struct line *line = top_selected(top);

    return line && line->function && (!line->entry || entry_is_detached(line->entry));
}

static inline bool top_is_live(const struct top *top)
{
    return top->actions && !top->model->stopped;
}

static inline bool top_has_stacks(const struct top *top)
{
    return top->model->profile->stacks && !top->tracing.bare_samples;
}

static inline enum fold top_fold_of(const struct top *top, uint64_t id)
{
    return (enum fold)(uintptr_t)map_get(&top->folds, id, top->tab);
}

/* From now on the cursor follows its line wherever sorting takes it. */
static inline void top_hold_selection(struct top *top)
{
    const struct line *line = top_selected(top);

    top->cursors[top->tab].id = line ? line->id : 0;
}

/* The answer to a key. */
#define top_hint(top, ...) snprintf((top)->hint, sizeof(top)->hint, __VA_ARGS__)
