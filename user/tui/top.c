#include "tui/top.h"

#include "base/text.h"
#include "tui/layout.h"
#include "tui/lines.h"
#include "tui/probing.h"
#include "tui/views/views.h"

#include <string.h>
#include <sys/param.h>

struct top *top_new(struct model *model, const struct top_actions *actions)
{
    struct top *top = mem_alloc(1, sizeof *top);

    top->model = model;
    top->actions = actions;
    top->since_start = !actions;
    top_resize(top, 80, 24);
    return top;
}

static void clear_matches(struct top *top)
{
    while (top->match_count)
        free(top->matches[--top->match_count]);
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
    clear_matches(top);
    clear_output(top);
    free(top->awaited);
    free(top->subject);
    lines_free(top);
    insight_free(&top->insight);
    probing_forget(&top->wanted);
    map_free(&top->folds);
    model_free(top->model);
    free(top);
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
    vec_each (line, &top->lines) {
        if (top->awaited && line->entry && strcmp(line->name, top->awaited) == 0) {
            cursor->id = line->id;
            free(top->awaited);
            top->awaited = NULL;
        }
    }

    /* Until it is moved, the cursor keeps to its resting place; in the command's output, to the
     * end. */
    size_t index = cursor->id               ? cursor->index
                   : top->tab == TAB_OUTPUT ? top->lines.count
                                            : top->resting;
    for (size_t i = 0; cursor->id && i < top->lines.count; i++)
        if (top->lines.items[i].id == cursor->id)
            index = i;
    cursor_move(cursor, (long)index, top->lines.count, layout_list_rows(top));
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
                    top->mode == MODE_SORT ? top->fields.count : top->match_count,
                    layout_of(top).menu.height);
}

void top_search(struct top *top)
{
    clear_matches(top);
    top->matches_complete = true;
    if (top->query[0] && top_is_live(top))
        top->match_count = top->actions->search(top->actions->context, top->query, top->matches,
                                                TOP_MAX_MATCHES, &top->matches_complete);
    cursor_move(&top->menu, (long)top->menu.index, top->match_count, layout_of(top).menu.height);
}

void top_advance(struct top *top, uint64_t now_ns)
{
    if (!top->paused && !top->model->stopped)
        model_advance(top->model, now_ns);
    top_refresh(top);
}

bool top_notice_events(struct top *top)
{
    bool searching = top->mode == MODE_SEARCH && !top->matches_complete;
    bool predicted = probing_poll(top);
    bool changed = model_check_stacks(top->model);

    changed |= model_take_change(top->model);
    if (searching)
        top_search(top);
    if (changed) {
        if (!top->wanted.predicting)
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
