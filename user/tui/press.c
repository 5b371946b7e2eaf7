/* What each key does. */
#include "base/text.h"
#include "tui/layout.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#define DRILL_SAMPLED 16

__attribute__((format(printf, 2, 3))) static void hint(struct top *top, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(top->hint, sizeof top->hint, format, args);
    va_end(args);
}

/* From now on the cursor follows its line wherever sorting takes it. */
static void hold_selection(struct top *top)
{
    const struct line *line = top_selected(top);

    top->cursors[top->tab].id = line ? line->id : 0;
}

static void await_line(struct top *top, const char *name)
{
    free(top->awaited);
    top->awaited = mem_strdup(name);
}

static bool move_selection(struct top *top, int key)
{
    struct list_cursor *cursor = &top->cursors[top->tab];

    if (!cursor_press(cursor, key, top->lines.count, layout_of(top).list.height))
        return false;
    await_line(top, NULL);
    hold_selection(top);
    if (key == (top->tab == TAB_OUTPUT ? PRESS_END : PRESS_HOME))
        cursor->id = 0;
    return true;
}

/* Keeps the same scope selected, on its busiest line. */
static void show_tab(struct top *top, enum tab tab)
{
    const struct line *line = top->cursors[top->tab].id ? top_selected(top) : NULL;
    const struct entry *scope = line && line->entry ? line->entry->scope : NULL, *best = NULL;

    if (tab == top->tab || (tab == TAB_OUTPUT && !top->output_path))
        return;
    top->tab = tab;
    top_refresh(top);
    vec_each (other, &top->lines) {
        const struct entry *entry = other->entry;

        if (top_shows_table(top) && entry && entry->scope == scope &&
            (!best || entry->sums[top->window].calls > best->sums[top->window].calls))
            best = entry;
    }
    if (best)
        top->cursors[tab].id = best->id;
}

static void toggle_tab(struct top *top, enum tab tab)
{
    show_tab(top, top->tab == tab ? TAB_SCOPES : tab);
}

static void cycle_tab(struct top *top, int step)
{
    int count = top->output_path ? TAB_COUNT : TAB_OUTPUT;

    show_tab(top, ((int)top->tab + count + step) % count);
}

static void sort_by(struct top *top, size_t index)
{
    if (index >= top->fields.count)
        return;
    top->sort = top->fields.items[index].name;
    top->ascending = false;
    top->cursors[top->tab].id = 0;
}

static size_t sort_index(const struct top *top)
{
    return (size_t)(top_sort_field(top) - top->fields.items);
}

static void invert_sort(struct top *top)
{
    top->ascending = !top->ascending;
    top->cursors[top->tab].id = 0;
}

static bool can_probe(struct top *top)
{
    if (!top_is_live(top))
        hint(top, top->actions ? "Tracing has ended, so the probes cannot change."
                               : "This is a recording, so the probes cannot change.");
    return top_is_live(top);
}

/* The name that the tracer knows the selected line by. NULL once the user has been told why not. */
static const char *selected_name(struct top *top)
{
    const struct line *line = top_selected(top);

    if (!can_probe(top))
        return NULL;
    if (!line || (!line->entry && !top_selects_function(top))) {
        hint(top, "Select a scope first.");
        return NULL;
    }
    hold_selection(top);
    return line->entry ? line->entry->scope->row->name : line->name;
}

static void add_probe(struct top *top, const char *pattern)
{
    AUTO_FREE char *shown = text_clean(pattern);

    await_line(top, shown);

    top->actions->add(top->actions->context, pattern);
    hint(top, "Probing %.200s…", shown);
}

static void drill(struct top *top)
{
    const char *name = selected_name(top), *sampled[DRILL_SAMPLED];
    size_t count = 0;

    if (!name)
        return;
    const struct entry *entry = top_selected(top)->entry;
    if (!entry || entry_is_detached(entry))
        add_probe(top, name);

    const struct row *row = entry ? entry->scope->row : &(struct row){0};
    AUTO_FREE struct hot_function *hot = column_sort_hot(row->hot.items, row->hot.count);
    for (size_t i = 0; i < row->hot.count && count < DRILL_SAMPLED; i++)
        if (strcmp(hot[i].name, name) != 0)
            sampled[count++] = hot[i].name;
    top->actions->drill(top->actions->context, name, sampled, count);
    show_tab(top, TAB_TREE);

    map_remove(&top->folded, top->cursors[TAB_TREE].id, 0);
    hint(top, "Probing what %.200s calls…", name);
}

static void remove_probe(struct top *top)
{
    const char *name = selected_name(top);

    if (!name)
        return;
    model_dismiss(top->model, name);
    top->actions->remove(top->actions->context, name);
    hint(top, "Removing the probes of %.200s…", name);
}

static void fold(struct top *top, bool folded)
{
    const struct line *line = top_selected(top);

    if (top->tab != TAB_TREE || !line)
        return;
    hold_selection(top);
    if (folded)
        map_put(&top->folded, line->id, 0, top);
    else
        map_remove(&top->folded, line->id, 0);
}

static void toggle_pane(struct top *top)
{
    if (top_selects_function(top)) {
        if (selected_name(top))
            add_probe(top, top_selected(top)->name);
        return;
    }
    if (top->tab > TAB_OPEN)
        return;
    top->pane = layout_of(top).pane.height ? PANE_CLOSED : PANE_OPEN;
    hold_selection(top);
}

static void click_line(struct top *top, size_t shown)
{
    struct list_cursor *cursor = &top->cursors[top->tab];
    size_t index = cursor->scroll + shown;

    if (index >= top->lines.count)
        return;
    if (index == cursor->index && cursor->id && !top_selects_function(top))
        toggle_pane(top);
    cursor->index = index;
    hold_selection(top);
}

static void open_menu(struct top *top, enum mode mode)
{
    top->mode = mode;
    top->menu = (struct list_cursor){0};
    if (mode == MODE_SORT)
        cursor_move(&top->menu, (long)sort_index(top), top->fields.count,
                    layout_of(top).menu.height);
    if (mode == MODE_SEARCH) {
        top->query[0] = '\0';
        top_search(top);
    }
}

static void press_time_key(struct top *top, int key, uint64_t now_ns)
{
    if (!top_is_live(top)) {
        hint(top, "These are the figures of the whole run, and they are final.");
    } else if (key == 'i') {
        top->window = top->window == WINDOW_LAST ? WINDOW_ALL : WINDOW_LAST;
    } else if (key == 'r') {
        model_reset(top->model, now_ns);
        hint(top, "The figures start again from now.");
    } else {
        top->paused = !top->paused;
    }
}

/* Other names for the keys: vi's, and htop's function keys. */
static int plain_key(int key)
{
    static const int aliases[][2] = {
        {'k', PRESS_UP},
        {'j', PRESS_DOWN},
        {'g', PRESS_HOME},
        {'G', PRESS_END},
        {' ', 'p'},
        {'h', '?'},
        {'=', '+'},
        {PRESS_DELETE, 'x'},
        {'Q', 'q'},
        {PRESS_FUNCTION + 1, '?'},
        {PRESS_FUNCTION + 3, 'a'},
        {PRESS_FUNCTION + 4, '/'},
        {PRESS_FUNCTION + 5, 't'},
        {PRESS_FUNCTION + 6, 's'},
        {PRESS_FUNCTION + 10, 'q'},
    };

    for (size_t i = 0; i < ARRAY_LEN(aliases); i++)
        if (aliases[i][0] == key)
            return aliases[i][1];
    return key;
}

static void press_view_key(struct top *top, int key)
{
    static const char tab_keys[TAB_COUNT] = {0, 't', 'T', 'o', 'v', 'f', 'l', 'O'};

    for (int tab = 0; tab < TAB_COUNT; tab++) {
        if (key == '1' + tab)
            show_tab(top, tab);
        else if (key == tab_keys[tab])
            toggle_tab(top, tab);
    }
    if (key == PRESS_TAB || key == PRESS_BACK_TAB)
        cycle_tab(top, key == PRESS_TAB ? 1 : -1);
    else if (key >= PRESS_LINE)
        click_line(top, (size_t)key - PRESS_LINE);
    else if (!top_shows_table(top))
        return;
    else if (key == 's')
        open_menu(top, MODE_SORT);
    else if (key == 'I' || key == PRESS_COLUMN + (int)sort_index(top))
        invert_sort(top);
    else if (key >= PRESS_COLUMN && key < PRESS_CHOICE)
        sort_by(top, (size_t)key - PRESS_COLUMN);
    else if (key == '<' || key == '>')
        sort_by(top,
                (sort_index(top) + (key == '>' ? 1 : top->fields.count - 1)) % top->fields.count);
    else if (key == PRESS_LEFT && top->first_field)
        top->first_field--;
    else if (key == PRESS_RIGHT && top->first_field + 2 < top->fields.count)
        top->first_field++;
}

static enum top_verdict browse(struct top *top, int key, uint64_t now_ns)
{
    switch (key) {
    case 'q':
        return TOP_QUIT;
    case 'c':
        if (top->actions)
            return TOP_QUIT_WITH_COMMAND;
        hint(top, "For a recording, the command is 'scopetop report FILE'.");
        break;
    case '?':
        open_menu(top, MODE_HELP);
        break;
    case '/':
        top->mode = MODE_FILTER;
        break;
    case 'a':
        if (can_probe(top))
            open_menu(top, MODE_SEARCH);
        break;
    case 'd':
        drill(top);
        break;
    case 'x':
        remove_probe(top);
        break;
    case PRESS_ENTER:
        toggle_pane(top);
        break;
    case 'z':
        top->pane = top->pane == PANE_ZOOMED ? PANE_OPEN : PANE_ZOOMED;
        hold_selection(top);
        break;
    case PRESS_ESCAPE:
        if (top->filter[0])
            top->filter[0] = '\0';
        else
            top->pane = PANE_CLOSED;
        break;
    case '-':
    case '+':
        fold(top, key == '-');
        break;
    case 'i':
    case 'p':
    case 'r':
        press_time_key(top, key, now_ns);
        break;
    default:
        press_view_key(top, key);
    }
    return TOP_GO_ON;
}

static void press_in_filter(struct top *top, int key)
{
    if (key == PRESS_ESCAPE)
        top->filter[0] = '\0';
    if (key == PRESS_ESCAPE || key == PRESS_ENTER) {
        top->mode = MODE_BROWSE;
    } else if (input_press(top->filter, key)) {
        /* In the tree, the first line may be only the way to a match. */
        top->cursors[top->tab].id = 0;
        top_refresh(top);
        for (size_t i = top->lines.count; i-- && top->tab == TAB_TREE && top->filter[0];)
            if (strcasestr(top->lines.items[i].name, top->filter))
                top->cursors[TAB_TREE].id = top->lines.items[i].id;
    }
}

/* Returns whether the line under the menu's cursor was chosen. */
static bool press_in_menu(struct top *top, int key, size_t count)
{
    bool clicked = key >= PRESS_CHOICE && key < PRESS_LINE &&
                   top->menu.scroll + (size_t)key - PRESS_CHOICE < count;

    if (clicked)
        top->menu.index = top->menu.scroll + (size_t)key - PRESS_CHOICE;
    cursor_press(&top->menu, key, count, layout_of(top).menu.height);
    if (clicked || key == PRESS_ENTER || key == PRESS_ESCAPE)
        top->mode = MODE_BROWSE;
    return clicked || key == PRESS_ENTER;
}

static void press_in_search(struct top *top, int key)
{
    if (input_press(top->query, key)) {
        top->menu = (struct list_cursor){0};
        top_search(top);
    } else if (press_in_menu(top, key, top->match_count) && top->query[0]) {
        add_probe(top, top->match_count ? top->matches[top->menu.index] : top->query);
        if (!top_shows_table(top))
            show_tab(top, TAB_SCOPES);
    }
}

static void press_in_help(struct top *top, int key)
{
    int height = layout_of(top).menu.height;
    size_t lines = layout_help_lines();

    /* The cursor's index is the first line shown. */
    if (!cursor_press(&top->menu, key, lines - MIN(lines, (size_t)height) + 1, height))
        top->mode = MODE_BROWSE;
}

enum top_verdict top_press(struct top *top, int key, uint64_t now_ns)
{
    bool typing = top->mode == MODE_FILTER || top->mode == MODE_SEARCH;
    enum top_verdict verdict = TOP_GO_ON;

    if (key == PRESS_CONTROL('c') || key == PRESS_CONTROL('\\'))
        return TOP_QUIT;
    if (key == PRESS_CONTROL('z') || key == PRESS_CONTROL('l'))
        return key == PRESS_CONTROL('z') ? TOP_SUSPEND : TOP_REPAINT;
    if (key == PRESS_NONE)
        return TOP_GO_ON;

    key = typing ? key : plain_key(key);
    top->hint[0] = '\0';
    if (top->mode <= MODE_FILTER && move_selection(top, key))
        return TOP_GO_ON;
    if (top->mode == MODE_BROWSE)
        verdict = browse(top, key, now_ns);
    else if (top->mode == MODE_FILTER)
        press_in_filter(top, key);
    else if (top->mode == MODE_SEARCH)
        press_in_search(top, key);
    else if (top->mode == MODE_HELP)
        press_in_help(top, key);
    else if (press_in_menu(top, key == 'q' || key == 's' ? PRESS_ESCAPE : key, top->fields.count))
        sort_by(top, top->menu.index);
    top_refresh(top);
    return verdict;
}
