/* Names that are longer than their column. */
#include "tui/draw/draw.h"

#include "profile/stacks/describe.h"
#include "tui/term/names.h"

#include <string.h>
#include <sys/param.h>

#define LINK " › "
#define GAP " … "

/* What tells the rows of a split scope apart is their group, so that is what stays. */
static char *shorten(const struct screen *screen, const char *name, int room)
{
    const char *group = strstr(name, " [");

    if (screen_measure(screen, name) <= room)
        return mem_strdup(name);
    if (group && name[strlen(name) - 1] == ']')
        return mem_printf("%.*s", (int)strlen(group) - 3, group + 2);
    return names_without_arguments(name);
}

void draw_fitted_name(struct pen *pen, enum style style, const char *name)
{
    AUTO_FREE char *shorter = shorten(pen->screen, name, pen_room(pen));

    pen_put_name(pen, style, shorter);
}

static int short_width(const struct screen *screen, const char *name)
{
    AUTO_FREE char *shorter = shorten(screen, name, 0);

    return screen_measure(screen, shorter);
}

static void draw_outer_frames(struct pen *pen, enum style style, const struct tree_node *node,
                              const struct tree_node *outermost, const char *link)
{
    AUTO_FREE char *shorter = shorten(pen->screen, node->name, 0);

    if (node != outermost)
        draw_outer_frames(pen, style, node->parent, outermost, link);
    pen_printf(pen, style, "%s%s", shorter, link);
}

void draw_chain(struct pen *pen, const struct chain *chain, enum style style, enum style others,
                bool upward)
{
    const struct screen *screen = pen->screen;
    const struct tree_node *anchor = chain->anchor, *last = chain->last, *shown = anchor;

    /* The function that entered the kernel says more. */
    if (last != anchor && last->parent != anchor && strcmp(last->name, STACK_KERNEL) == 0)
        last = last->parent;

    const char *tail_link = last->parent != anchor ? GAP : upward ? " ‹ " : LINK;
    int spare = pen_room(pen) - screen_measure(screen, anchor->name);
    int tail = last == anchor ? 0 : short_width(screen, last->name) + 3;

    tail = tail <= MAX(spare, pen_room(pen) / 4) ? tail : 0;
    spare -= tail;
    for (; shown != chain->first; shown = shown->parent) {
        int width = short_width(screen, shown->parent->name) + 3;

        if (width + (shown->parent != chain->first ? 2 : 0) > spare)
            break;
        spare -= width;
    }
    if (shown != chain->first && spare >= 2)
        pen_put(pen, others, "… ");
    if (shown != anchor)
        draw_outer_frames(pen, others, anchor->parent, shown, upward ? " ‹ " : LINK);
    pen->end -= tail;
    draw_fitted_name(pen, style, anchor->name);
    pen->end += tail;
    if (tail) {
        pen_put(pen, others, tail_link);
        draw_fitted_name(pen, others, last->name);
    }
}
