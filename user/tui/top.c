#include "tui/top.h"

#include "base/text.h"
#include "tui/layout.h"
#include "tui/lines.h"

#include <string.h>
#include <sys/param.h>

struct top *top_new(struct model *model, const struct top_actions *actions)
{
    struct top *top = mem_alloc(1, sizeof *top);

    top->model = model;
    top->actions = actions;
    top->window = actions ? WINDOW_LAST : WINDOW_ALL;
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
    vec_free(&top->lines);
    map_free(&top->folded);
    model_free(top->model);
    free(top);
}

void top_refresh(struct top *top)
{
    struct list_cursor *cursor = &top->cursors[top->tab];

    fields_list(&top->fields, top->model->profile, top->window);
    lines_list(top);
    vec_each (line, &top->lines) {
        if (top->awaited && line->entry && strcmp(line->name, top->awaited) == 0) {
            cursor->id = line->id;
            free(top->awaited);
            top->awaited = NULL;
        }
    }

    /* Until it is moved, the cursor keeps to the top; in the command's output, to the end. */
    size_t index = cursor->id ? cursor->index : top->tab == TAB_OUTPUT ? top->lines.count : 0;
    for (size_t i = 0; cursor->id && i < top->lines.count; i++)
        if (top->lines.items[i].id == cursor->id)
            index = i;
    cursor_move(cursor, (long)index, top->lines.count, layout_of(top).list.height);
}

void top_resize(struct top *top, int width, int height)
{
    top->width = width;
    top->height = height;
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
    bool changed = top->model->changed;

    if (searching)
        top_search(top);
    if (changed) {
        top->model->changed = false;
        top->hint[0] = '\0';
        top_refresh(top);
    }
    return searching || changed;
}

void top_end(struct top *top, const char *ending)
{
    top->ending = ending;
    top->window = WINDOW_ALL;
    top->paused = false;
    if (top->mode == MODE_SEARCH)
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
