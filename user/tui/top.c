#include "tui/top.h"

#include "base/text.h"
#include "tui/layout.h"
#include "tui/lines.h"
#include "tui/probing.h"
#include "tui/top_state.h"
#include "tui/views/views.h"

#include <string.h>
#include <sys/param.h>

struct top *top_new(const struct top_options *options)
{
    struct top *top = mem_alloc(1, sizeof *top);

    top->model = model_new(!options->actions);
    top->actions = options->actions;
    top->tab = options->tab;
    top->tab_is_set = options->tab_is_set;
    top->since_start = options->since_start || !options->actions;
    top->sort = options->sort;
    top_resize(top, 80, 24);
    return top;
}

static void clear_output(struct top *top)
{
    vec_each (text, &top->output)
        free(*text);
    vec_free(&top->output);
}

void top_free(struct top *top)
{
    if (!top)
        return;
    search_clear(&top->search);
    clear_output(top);
    page_free(&top->page);
    insight_free(&top->insight);
    probing_free(&top->probing);
    map_free(&top->folds);
    model_free(top->model);
    free(top);
}

struct event_sink top_sink(struct top *top)
{
    return model_sink(top->model);
}

const struct model *top_model(const struct top *top)
{
    return top->model;
}

struct top_choices top_choices(const struct top *top)
{
    return (struct top_choices){
        .tab = top->tab,
        .sort = top_sort_field(top),
        .unknown_sort = top->sort && !fields_find(&top->fields, top->sort) ? top->sort : NULL,
        .paused = top->paused,
        .patching = top->tracing.patching,
        .has_stacks = top_has_stacks(top),
    };
}

void top_set_tracing(struct top *top, struct top_tracing tracing)
{
    top->tracing = tracing;
}

void top_set_progress(struct top *top, double progress)
{
    top->progress = progress;
    top_refresh(top);
}

/* One interval has too few samples, and may have none of a probe's slices. */
static enum window window_of(const struct top *top)
{
    if (top->since_start)
        return WINDOW_ALL;
    return tab_needs_stacks(top->tab) || top->tab == TAB_HOT || top->model->sliced ? WINDOW_RECENT
                                                                                   : WINDOW_LAST;
}

void top_refresh(struct top *top)
{
    if (!top->tab_is_set)
        top->tab = top_has_stacks(top) ? TAB_TREE : TAB_SCOPES;

    struct list_cursor *cursor = &top->cursors[top->tab];
    top->window = window_of(top);
    fields_list(&top->fields, top->model->profile, top->window, top->model->sliced);
    insight_update(top);
    top->finding_lines = MAX(top->finding_lines, layout_findings_wanted(top));
    lines_list(top);
    vec_each (line, &top->page.lines) {
        if (top->probing.awaited && line->entry && strcmp(line->name, top->probing.awaited) == 0) {
            cursor->id = line->id;
            free(top->probing.awaited);
            top->probing.awaited = NULL;
        }
    }

    /* Until it is moved, the cursor keeps to its resting place; in the command's output, to the
     * end. */
    size_t index = cursor->id               ? cursor->index
                   : top->tab == TAB_OUTPUT ? top->page.lines.count
                                            : top->page.resting;
    for (size_t i = 0; cursor->id && i < top->page.lines.count; i++)
        if (top->page.lines.items[i].id == cursor->id)
            index = i;
    cursor_move(cursor, (long)index, top->page.lines.count, layout_list_rows(top));
    waits_describe(top);
}

void top_resize(struct top *top, int width, int height)
{
    top->width = width;
    top->height = height;
    top->finding_lines = 0;
    top->menu.scroll = top->menu.index;
    top_refresh(top);
    if (top->mode == MODE_SORT || top->mode == MODE_SEARCH)
        cursor_move(&top->menu, (long)top->menu.index,
                    top->mode == MODE_SORT ? top->fields.count : top->search.count,
                    layout_of(top).menu.height);
}

void top_search(struct top *top)
{
    search_run(&top->search, top_is_live(top) ? top->actions : NULL);
    cursor_move(&top->menu, (long)top->menu.index, top->search.count, layout_of(top).menu.height);
}

void top_advance(struct top *top, uint64_t now_ns)
{
    if (!top->paused && !top->model->stopped)
        model_advance(top->model, now_ns);
    top_refresh(top);
}

bool top_notice_events(struct top *top)
{
    bool searching = top->mode == MODE_SEARCH && !top->search.complete;
    bool predicted = probing_poll(top);
    bool changed = model_check_stacks(top->model);

    changed |= model_take_change(top->model);
    if (searching)
        top_search(top);
    if (changed) {
        if (!top->probing.wanted.predicting)
            top->hint[0] = '\0';
        top_refresh(top);
    }
    return searching || changed || predicted;
}

void top_end(struct top *top, const char *ending)
{
    top->ending = ending;
    top->since_start = true;
    top->paused = false;
    if (top->mode == MODE_SEARCH || top->mode == MODE_ASK)
        top->mode = MODE_BROWSE;
    top_refresh(top);
}

void top_set_output(struct top *top, const char *bytes, size_t size)
{
    clear_output(top);
    for (const char *end = bytes + size; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        size_t length = (size_t)((newline ? newline : end) - bytes);
        AUTO_FREE char *raw = mem_alloc(length + 1, 1);

        for (size_t i = 0; i < length; i++)
            raw[i] = bytes[i] && bytes[i] != '\t' && bytes[i] != '\r' ? bytes[i] : ' ';
        vec_push(&top->output, text_clean(raw));
        bytes += length + (newline != NULL);
    }
    top_refresh(top);
}
