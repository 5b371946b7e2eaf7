/* What each key does. */
#include "tui/layout.h"
#include "tui/probing.h"
#include "tui/top_state.h"
#include "tui/views/views.h"

#include <string.h>
#include <sys/param.h>

static void await_line(struct top *top, const char *name)
{
    free(top->probing.awaited);
    top->probing.awaited = mem_strdup(name);
}

static bool shows_branches(const struct top *top)
{
    return top->tab == TAB_TREE || top->tab == TAB_CALLERS;
}

static bool move_selection(struct top *top, int key)
{
    struct list_cursor *cursor = &top->cursors[top->tab];

    if (top->tab == TAB_FLAME && top->page.lines.count && key >= PRESS_UP && key <= PRESS_RIGHT)
        cursor->index = flame_step(top, key);
    else if (!cursor_press(cursor, key, top->page.lines.count, layout_list_rows(top)))
        return false;
    await_line(top, NULL);
    top_hold_selection(top);
    if (key == (top->tab == TAB_OUTPUT ? PRESS_END : PRESS_HOME) && top->tab < TAB_TREE)
        cursor->id = 0;
    top->page.details.count = 0;
    waits_describe(top);
    return true;
}

static enum tab home_tab(const struct top *top)
{
    return top_has_stacks(top) ? TAB_TREE : TAB_SCOPES;
}

/* The selected function is the one whose callers, lines or slowest calls are wanted. */
static void take_subject(struct top *top, enum tab tab)
{
    const struct line *line = top_selected(top);
    const struct entry *scope = line && line->entry ? line->entry->scope : NULL;
    const char *function = line ? line->function : NULL;

    if (!function && scope && scope->row->kind == SCOPE_FUNCTION)
        function = scope->row->name;
    vec_each (finding, &top->insight.findings)
        if (!function && !top->insight.subject)
            function = finding->function;
    if (tab == TAB_SLOWEST)
        top->subject_scope =
            top->cursors[top->tab].id && scope && scope->row->slowest_count ? scope : NULL;
    else if (function && (tab == TAB_CALLERS || tab == TAB_LINES))
        insight_set_subject(top, function);
}

/* Keeps the same scope selected, on its busiest line. */
static void show_tab(struct top *top, enum tab tab)
{
    const struct line *line = top->cursors[top->tab].id ? top_selected(top) : NULL;
    const struct entry *scope = line && line->entry ? line->entry->scope : NULL, *best = NULL;

    if (tab == top->tab || (tab == TAB_OUTPUT && !top->tracing.output_path))
        return;
    if (tab_needs_stacks(tab) && !top_has_stacks(top)) {
        top_hint(top, top->actions ? "This view needs stacks, which are not being taken."
                                   : "This view needs stacks; record with --stacks.");
        return;
    }
    take_subject(top, tab);
    top->tab = tab;
    top->tab_is_set = true;
    if (top->pane == PANE_ZOOMED && tab >= TAB_SLOWEST)
        top->pane = PANE_AUTO;
    top_refresh(top);
    vec_each (other, &top->page.lines) {
        const struct entry *entry = other->entry;

        if (top_shows_table(top) && entry && entry->scope == scope &&
            (!best || entry->sums[top->window].calls > best->sums[top->window].calls))
            best = entry;
    }
    if (best)
        top->cursors[tab].id = best->id;
}

static void cycle_tab(struct top *top, bool forward)
{
    struct tab_bar bar = layout_tab_bar(top);
    size_t at = 0;

    while (bar.items[at] != top->tab)
        at++;
    show_tab(top, bar.items[(at + (forward ? 1 : bar.count - 1)) % bar.count]);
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

static void set_fold(struct top *top, uint64_t id, enum fold fold)
{
    if (fold)
        map_put(&top->folds, id, top->tab, (void *)(uintptr_t)fold);
    else
        map_remove(&top->folds, id, top->tab);
}

static void drill(struct top *top)
{
    if (!probing_drill(top))
        return;
    if (top->tab != TAB_TREE)
        show_tab(top, TAB_PATHS);
    set_fold(top, top->cursors[top->tab].id, top->tab == TAB_TREE ? FOLD_OPEN : FOLD_AUTO);
}

/* What is closed already leads to the line above it. */
static void fold(struct top *top)
{
    const struct line *line = top_selected(top);

    if (line + 1 < top->page.lines.items + top->page.lines.count && line[1].depth > line->depth) {
        set_fold(top, line->id, FOLD_CLOSED);
        return;
    }
    for (uint32_t depth = line->depth; depth && line->depth >= depth;)
        line--;
    top->cursors[top->tab].id = line->id;
}

/* What is open already gives each frame of its chain a line. */
static void unfold(struct top *top)
{
    const struct line *line = top_selected(top);

    if (top->tab == TAB_PATHS || line->folded) {
        set_fold(top, line->id, top->tab == TAB_PATHS ? FOLD_AUTO : FOLD_OPEN);
        return;
    }
    for (const struct tree_node *node = line->chain.last; node != line->chain.first->parent;
         node = node->parent)
        set_fold(top, node->id, FOLD_OPEN);
}

static void press_fold_key(struct top *top, int key)
{
    if (!top_selected(top) || (top->tab != TAB_PATHS && !shows_branches(top)))
        return;
    top_hold_selection(top);
    (key == '-' ? fold : unfold)(top);
}

static void toggle_pane(struct top *top)
{
    top->pane = layout_of(top).pane.height ? PANE_CLOSED : PANE_OPEN;
    top_hold_selection(top);
}

static void press_enter(struct top *top)
{
    const struct line *line = top_selected(top);

    if (line && top->tab == TAB_FLAME) {
        top_hold_selection(top);
        top->zoomed = line->chain.first->id;
    } else if (top->tab == TAB_THREADS || top->tab == TAB_SLOWEST) {
        top->pane = top->pane == PANE_ZOOMED ? PANE_AUTO : PANE_ZOOMED;
    } else if (top_selects_function(top)) {
        probing_add_selected(top);
    } else if (top->tab <= TAB_OPEN || top->tab == TAB_TREE) {
        toggle_pane(top);
    }
}

static void press_escape(struct top *top)
{
    if (top->filter[0])
        top->filter[0] = '\0';
    else if (top->tab == TAB_FLAME && top->zoomed)
        top->zoomed = 0;
    else if (top->tab == TAB_SLOWEST && top->subject_scope && top->pane != PANE_ZOOMED)
        top->subject_scope = NULL;
    else if (top->tab >= TAB_SLOWEST && top->tab != TAB_TREE && top->pane != PANE_ZOOMED)
        show_tab(top, home_tab(top));
    else
        top->pane = PANE_CLOSED;
}

static void cycle_times(struct top *top)
{
    enum time_set now = insight_times(&top->insight);

    top->insight.times = now == TIMES_ACTIVE    ? TIMES_RUNNING
                         : now == TIMES_RUNNING ? TIMES_WAITING
                         : now == TIMES_WAITING ? TIMES_WALL
                                                : TIMES_ACTIVE;
}

static void click_line(struct top *top, size_t shown)
{
    struct list_cursor *cursor = &top->cursors[top->tab];
    size_t index = cursor->scroll + shown;

    if (index >= top->page.lines.count)
        return;
    if (index == cursor->index && cursor->id &&
        (!top_selects_function(top) || top->tab == TAB_FLAME))
        press_enter(top);
    cursor->index = index;
    top_hold_selection(top);
}

static void open_menu(struct top *top, enum mode mode)
{
    top->mode = mode;
    top->menu = (struct list_cursor){0};
    if (mode == MODE_SORT)
        cursor_move(&top->menu, (long)sort_index(top), top->fields.count,
                    layout_of(top).menu.height);
    if (mode == MODE_SEARCH) {
        top->search.query[0] = '\0';
        top_search(top);
    }
}

static void press_time_key(struct top *top, int key, uint64_t now_ns)
{
    if (!top_is_live(top)) {
        top_hint(top, "These are the figures of the whole run, and they are final.");
    } else if (key == 'i') {
        top->since_start = !top->since_start;
    } else if (key == 'r') {
        model_reset(top->model, now_ns);
        top_hint(top, "The figures start again from now.");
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
    enum tab tab = tab_of_key(key, top_has_stacks(top));

    /* A letter that is pressed again leads back. */
    if (tab < TAB_COUNT)
        show_tab(top, tab == top->tab && key > '9' ? home_tab(top) : tab);
    else if (key == PRESS_TAB || key == PRESS_BACK_TAB)
        cycle_tab(top, key == PRESS_TAB);
    else if (shows_branches(top) && (key == PRESS_LEFT || key == PRESS_RIGHT))
        press_fold_key(top, key == PRESS_LEFT ? '-' : '+');
    else if (key == 'm' && tab_needs_stacks(top->tab))
        cycle_times(top);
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
        top_hint(top, "For a recording, the command is 'scopetop report FILE'.");
        break;
    case '?':
        open_menu(top, MODE_HELP);
        break;
    case '/':
        top->mode = MODE_FILTER;
        break;
    case 'a':
        if (probing_is_possible(top))
            open_menu(top, MODE_SEARCH);
        break;
    case 'd':
        drill(top);
        break;
    case 'P':
        probing_offer_patching(top);
        break;
    case 'x':
        probing_remove(top);
        break;
    case PRESS_ENTER:
        press_enter(top);
        break;
    case 'z':
        top->pane = top->pane == PANE_ZOOMED ? PANE_OPEN : PANE_ZOOMED;
        top_hold_selection(top);
        break;
    case PRESS_ESCAPE:
        press_escape(top);
        break;
    case '-':
    case '+':
        press_fold_key(top, key);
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
        for (size_t i = top->page.lines.count;
             i-- && (top->tab == TAB_PATHS || shows_branches(top)) && top->filter[0];)
            if (strcasestr(top->page.lines.items[i].name, top->filter))
                top->cursors[top->tab].id = top->page.lines.items[i].id;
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
    if (input_press(top->search.query, key)) {
        top->menu = (struct list_cursor){0};
        top_search(top);
    } else if (press_in_menu(top, key, top->search.count) && top->search.query[0]) {
        probing_add(top,
                    top->search.count ? top->search.matches[top->menu.index] : top->search.query);
        if (!top_shows_table(top))
            show_tab(top, TAB_SCOPES);
    }
}

static void press_in_help(struct top *top, int key)
{
    int height = layout_of(top).menu.height;
    size_t lines = LAYOUT_HELP_LINES;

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
    else if (top->mode == MODE_ASK)
        probing_answer(top, key == PRESS_ENTER || key == 'y');
    else if (top->mode == MODE_HELP)
        press_in_help(top, key);
    else if (press_in_menu(top, key == 'q' || key == 's' ? PRESS_ESCAPE : key, top->fields.count))
        sort_by(top, top->menu.index);
    top_refresh(top);
    return verdict;
}
