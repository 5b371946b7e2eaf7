#include "tui/layout.h"

#include "base/clock.h"
#include "tui/top_state.h"

#include <string.h>
#include <sys/param.h>

#define NEWS_NS (10 * NS_PER_S)
#define TALL 36
#define MIN_LIST 3
#define WIDE 120
#define MOST_FINDING_LINES 8

static void find_news(const struct top *top, struct layout *layout)
{
    const struct model *model = top->model;
    size_t most = top->tab == TAB_TREE && top->height < TALL ? 1 : LAYOUT_MAX_NEWS;

    for (size_t i = model->messages.count; i-- && layout->news_count < most;) {
        const struct message *message = &model->messages.items[i];

        if (top->tab == TAB_LOG || (top->actions && message->time_ns + NEWS_NS < model->tick_ns))
            break;
        if (message->kind == MESSAGE_SKIPPED)
            continue;
        layout->news[1] = layout->news[0];
        layout->news[0] = message;
        layout->news_count++;
    }
}

static int pane_height(const struct top *top, int room, bool any_line)
{
    const struct line *line = top_selected(top);
    int spare = room - MIN_LIST, wanted = MIN(MAX(room / 2, 14), 20);
    bool of_stack = top->tab == TAB_THREADS || (top->tab == TAB_SLOWEST && top_has_stacks(top));
    bool of_scope = top->tab <= TAB_OPEN || (top->tab == TAB_TREE && (!line || line->entry));

    if (top->tab == TAB_LOG)
        wanted = any_line ? 6 : 0;
    else if (!any_line || (!of_stack && !of_scope))
        wanted = 0;
    else if (top->pane == PANE_ZOOMED)
        return MAX(room - layout_row_height(top), 0);
    else if (of_stack)
        wanted = MAX(room / 2, room - (int)top->page.lines.count * layout_row_height(top));
    else if (top->pane != PANE_OPEN)
        wanted *= top->pane == PANE_AUTO && top->height >= TALL && top->tab != TAB_TREE;
    return spare >= 3 ? MIN(wanted, spare) : 0;
}

int layout_finding_indent(const struct top *top)
{
    size_t longest = 0;

    vec_each (finding, &top->insight.findings)
        longest = MAX(longest, strlen(finding->heading));
    return (int)longest + 3;
}

int layout_finding_lines(const struct top *top, const struct finding *finding)
{
    int lines = screen_wrap(&(struct screen){0},
                            (struct box){0, 0, top->width - layout_finding_indent(top), 0},
                            STYLE_PLAIN, finding->text);

    return MIN(MAX(lines, 1), finding->kind == FINDING_DEADLOCK ? 4 : 3);
}

int layout_findings_wanted(const struct top *top)
{
    int lines = 0, most = MIN(top->height / 4 - 1, MOST_FINDING_LINES);

    vec_each (finding, &top->insight.findings) {
        int more = layout_finding_lines(top, finding);

        if (lines && lines + more > most)
            break;
        lines += more;
    }
    return MIN(lines, MAX(most, top->height > 8));
}

struct tab_bar layout_tab_bar(const struct top *top)
{
    const struct model *model = top->model;

    return tab_bar_of((struct tab_facts){
        top->tab, top_has_stacks(top), top->tracing.output_path != NULL, model->points.count > 0,
        model->open.count && model->open.items[0].begin_ns + NS_PER_S <= model->now_ns});
}

static struct box menu_box(const struct top *top)
{
    int width = top->mode == MODE_SORT   ? 50
                : top->mode == MODE_ASK  ? 64
                : top->mode == MODE_HELP ? 76
                                         : MAX(top->width - 24, 72);
    int height = top->mode == MODE_SORT   ? (int)top->fields.count
                 : top->mode == MODE_HELP ? LAYOUT_HELP_LINES
                 : top->mode == MODE_ASK  ? 5
                                          : 20;
    int prompt = top->mode == MODE_SEARCH ? 2 : 0;

    width = MAX(MIN(width, top->width - 4), 0);
    height = MAX(MIN(height, top->height - 3 - prompt - (top->mode == MODE_HELP ? 0 : 4)), 1);
    return (struct box){(top->width - width) / 2, (top->height - 1 - height + prompt) / 2, width,
                        height};
}

static struct layout divide(const struct top *top, bool any_line)
{
    struct layout layout = {.menu = menu_box(top)};
    struct box *const by_need[] = {&layout.header, &layout.list,   &layout.headings,
                                   &layout.footer, &layout.header, &layout.tabs};
    struct box *const by_place[] = {
        &layout.header, &layout.findings, &layout.tabs, &layout.caption, &layout.headings,
        &layout.list,   &layout.strip,    &layout.pane, &layout.status,  &layout.footer};
    int room = top->height, y = 0;

    for (size_t i = 0; i < ARRAY_LEN(by_need) && room > 0; i++, room--)
        by_need[i]->height++;
    find_news(top, &layout);
    room -= layout.status.height = MIN(top->hint[0] ? 1 : (int)layout.news_count, room);
    room -= layout.caption.height = MIN(top->page.caption != NULL, room);
    if ((top->tab == TAB_TREE || top->tab == TAB_SCOPES) &&
        (top->height >= TALL || !pane_height(top, room + layout.list.height, any_line)))
        room -= layout.findings.height = MIN(top->finding_lines, room);
    room -= layout.pane.height = pane_height(top, room + layout.list.height, any_line);
    if (top->page.strip.count && !layout.pane.height && room >= 2 * MIN_LIST)
        room -= layout.strip.height =
            MIN((int)top->page.strip.count + 1, (room + 1) * (top->tracing.preset ? 5 : 4) / 10);
    layout.list.height += room;
    for (size_t i = 0; i < ARRAY_LEN(by_place); i++) {
        by_place[i]->y = y;
        by_place[i]->width = top->width;
        y += by_place[i]->height;
    }
    return layout;
}

struct layout layout_of(const struct top *top)
{
    return divide(top, top->page.lines.count > 0);
}

int layout_row_height(const struct top *top)
{
    return top->tab == TAB_SLOWEST ? (top->width < WIDE ? 3 : 2) : 1;
}

int layout_list_rows(const struct top *top)
{
    /* The flame graph scrolls by depth. */
    if (top->tab == TAB_FLAME)
        return (int)top->page.lines.count;
    return MAX(layout_of(top).list.height / layout_row_height(top), 1);
}

int layout_room_for_branches(const struct top *top)
{
    return divide(top, false).list.height;
}
