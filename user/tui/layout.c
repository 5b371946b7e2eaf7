#include "tui/layout.h"

#include "base/clock.h"

#include <sys/param.h>

#define NEWS_NS (10 * NS_PER_S)
#define TALL 36
#define MIN_LIST 3

static void find_news(const struct top *top, struct layout *layout)
{
    const struct model *model = top->model;

    for (size_t i = model->messages.count; i-- && layout->news_count < LAYOUT_MAX_NEWS;) {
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

static int pane_height(const struct top *top, int room)
{
    int spare = room - MIN_LIST, wanted = MIN(MAX(room / 2, 14), 20);

    if (top->tab == TAB_LOG || top->tab == TAB_OUTPUT)
        wanted = top->tab == TAB_LOG && top->lines.count ? 6 : 0;
    else if (top->pane == PANE_CLOSED || (top->pane == PANE_AUTO && top->height < TALL) ||
             top->tab > TAB_OPEN || !top->lines.count)
        wanted = 0;
    else if (top->pane == PANE_ZOOMED)
        return MAX(room - 1, 0);
    return spare >= 3 ? MIN(wanted, spare) : 0;
}

static struct box menu_box(const struct top *top)
{
    int width = top->mode == MODE_SORT   ? 50
                : top->mode == MODE_HELP ? 76
                                         : MAX(top->width - 24, 72);
    int height = top->mode == MODE_SORT   ? (int)top->fields.count
                 : top->mode == MODE_HELP ? (int)layout_help_lines()
                                          : 20;
    int prompt = top->mode == MODE_SEARCH ? 2 : 0;

    width = MAX(MIN(width, top->width - 4), 0);
    height = MAX(MIN(height, top->height - 3 - prompt - (top->mode == MODE_HELP ? 0 : 4)), 1);
    return (struct box){(top->width - width) / 2, (top->height - 1 - height + prompt) / 2, width,
                        height};
}

struct layout layout_of(const struct top *top)
{
    struct layout layout = {.menu = menu_box(top)};
    struct box *const by_need[] = {&layout.header, &layout.list,   &layout.headings,
                                   &layout.footer, &layout.header, &layout.tabs};
    struct box *const by_place[] = {&layout.header, &layout.tabs,   &layout.headings, &layout.list,
                                    &layout.pane,   &layout.status, &layout.footer};
    int room = top->height, y = 0;

    for (size_t i = 0; i < ARRAY_LEN(by_need) && room > 0; i++, room--)
        by_need[i]->height++;
    find_news(top, &layout);
    layout.status.height = MIN(top->hint[0] ? 1 : (int)layout.news_count, room);
    room -= layout.status.height;
    layout.pane.height = pane_height(top, room + layout.list.height);
    layout.list.height += room - layout.pane.height;
    for (size_t i = 0; i < ARRAY_LEN(by_place); i++) {
        by_place[i]->y = y;
        by_place[i]->width = top->width;
        y += by_place[i]->height;
    }
    return layout;
}
