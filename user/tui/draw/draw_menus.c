/* What opens over the list: the sort menu, the search for functions, and the help. */
#include "tui/draw/draw.h"

#include "tui/top_state.h"

#include <string.h>
#include <sys/param.h>

#define KEY_WIDTH 8

/* Two columns of keys; an item without a key is a heading. */
static const struct help_item {
    const char *key, *meaning;
} help_keys[][2] = {
    {{NULL, "Look"}, {NULL, "Measure"}},
    {{"t", "the tree of sampled calls"}, {"Enter", "probe it, or details"}},
    {{"b n", "its callers; its source lines"}, {"d", "probe what it calls"}},
    {{"f", "flame graph; Enter zooms"}, {"a", "search, and probe one"}},
    {{"T w", "threads; the slowest calls"}, {"x", "remove its probes"}},
    {{"1 2 3", "scopes: flat, nested, by thread"}, {"P", "patch: cheaper probes"}},
    {{"6 o v", "hot functions; open calls; values"}, {"c", "quit, print as stat"}},
    {{"l O", "the log; the command's output"}, {NULL, "Time"}},
    {{"m", "running, waiting or idle time"}, {"i", "recent, or since start"}},
    {{"← → - +", "fold and unfold; more columns"}, {"p r", "pause; reset figures"}},
    {{"/", "filter; Esc clears it"}, {NULL, "Also"}},
    {{"s < > I", "sort the scopes; turn it round"}, {"↑ ↓ j k", "select; or the mouse"}},
    {{"z", "details at full size"}, {"q", "quit; the target runs on"}},
};

static const struct help_item help_terms[] = {
    {NULL, "Reading the table"},
    {"SHARE", "of all the time: "},
    {"SELF", "without what it calls; TOTAL is with"},
    {"a › b", "a only passes its time on to b; ▸ has more below it"},
    {"P50 P99", "half of the calls are faster than P50; 1 in 100 is slower than P99"},
    {"all:", "these figures include its calls from other places"},
    {"COVER", "a hot function is probed in slices, for this share of the time"},
    {"- ~", "not measured; scaled up from slices or a multiplexed counter"},
    {"*", "the probes are over a tenth of this scope's time"},
    {"(open)", "a call has run for over a second: o lists them"},
    {"", "(recursive): TOTAL counts a call inside another once"},
};

_Static_assert(ARRAY_LEN(help_keys) + 1 + ARRAY_LEN(help_terms) == LAYOUT_HELP_LINES, "its box");

static void draw_help_item(const struct help_item *item, struct pen *pen)
{
    if (item->key) {
        struct pen key = pen_take(pen, KEY_WIDTH);

        pen_put(&key, STYLE_STRONG, item->key);
    }
    pen_put(pen, item->key ? STYLE_PLAIN : STYLE_TITLE, item->meaning);
}

static void draw_help(const struct top *top, struct screen *screen, struct box box)
{
    for (int y = 0; y < box.height; y++) {
        size_t index = top->menu.index + (size_t)y, term = index - ARRAY_LEN(help_keys) - 1;
        struct pen pen = box_pen(screen, box, y);

        if (index < ARRAY_LEN(help_keys)) {
            struct pen left = pen_take(&pen, box.width / 2 + 5);

            draw_help_item(&help_keys[index][0], &left);
            draw_help_item(&help_keys[index][1], &pen);
        } else if (term < ARRAY_LEN(help_terms)) {
            draw_help_item(&help_terms[term], &pen);
        }
        if (term == 1) {
            pen_put(&pen, STYLE_GOOD, "■ running  ");
            pen_put(&pen, STYLE_WARN, "□ wants a CPU  ");
            pen_put(&pen, STYLE_BLOCKED, "□ asleep");
        }
    }
}

void draw_prompt(struct pen pen, const char *label, const char *typed)
{
    AUTO_FREE char *text = text_clean(typed);

    pen_put(&pen, STYLE_TITLE, label);
    pen.end--;
    pen_put_name(&pen, STYLE_STRONG, text);
    pen.end++;
    pen_put(&pen, STYLE_ACTIVE, " ");
}

static void draw_match(const struct top *top, size_t index, struct pen pen)
{
    AUTO_FREE char *name = text_clean(top->search.matches[index]);
    const struct probe *probe = model_find_probe(top->model, name);

    if (probe && probe->attached)
        pen_put_right(&pen, STYLE_GOOD, " probed");
    pen_put_name(&pen, STYLE_PLAIN, name);
}

static void draw_sort_choice(const struct top *top, size_t index, struct pen pen)
{
    const struct field *field = &top->fields.items[index];
    struct pen heading = pen_take(&pen, MAX((int)strlen(field->heading) + 2, 12));

    pen_put(&heading, STYLE_STRONG, field->heading);
    pen_put(&pen, STYLE_DIM, field->meaning);
}

static void draw_choices(const struct top *top, struct screen *screen, struct box box, size_t count)
{
    for (int y = 0; y < box.height && top->menu.scroll + (size_t)y < count; y++) {
        size_t index = top->menu.scroll + (size_t)y;
        struct pen pen = box_pen(screen, box, y);

        (top->mode == MODE_SORT ? draw_sort_choice : draw_match)(top, index, pen);
        pen_on_click(pen, PRESS_CHOICE + y);
        if (index == top->menu.index)
            pen_select(pen);
    }
}

static void draw_search(const struct top *top, struct screen *screen, struct box box)
{
    const struct function_search *search = &top->search;
    const char *why = !search->query[0] ? "Type part of a function's name, or a pattern as for -f."
                      : !search->complete ? "Reading the target's symbols…"
                      : strpbrk(search->query, "*?[:")
                          ? "Enter probes every function that matches this pattern."
                          : "No function's name contains this. It may have been inlined.";

    draw_prompt(box_pen(screen, (struct box){box.x, box.y - 2, box.width, 1}, 0), "> ",
                search->query);
    draw_choices(top, screen, box, search->count);
    if (!search->count)
        screen_wrap(screen, box, STYLE_DIM, why);
}

static void draw_frame(struct screen *screen, struct box inside, const char *title, bool more)
{
    struct box box = {inside.x - 2, inside.y - 1, inside.width + 4, inside.height + 2};

    /* A click outside the frame closes it. */
    for (int y = 0; y < screen->height - 1; y++)
        pen_on_click(screen_pen(screen, y), PRESS_ESCAPE);
    for (int y = 0; y < box.height; y++) {
        const wchar_t *glyphs = !y ? L"┌─┐" : y + 1 < box.height ? L"│ │" : L"└─┘";
        struct pen pen = box_pen(screen, box, y), label = pen;

        pen_clear(pen, STYLE_PLAIN);
        pen_repeat(&pen, STYLE_LABEL, glyphs[0], 1);
        pen_repeat(&pen, STYLE_LABEL, glyphs[1], box.width - 2);
        pen_repeat(&pen, STYLE_LABEL, glyphs[2], 1);
        pen_take(&label, 2);
        label.end -= 2;
        if (!y)
            pen_printf(&label, STYLE_TITLE, " %s ", title);
        else if (y + 1 == box.height && more)
            pen_put_right(&label, STYLE_LABEL, " ↓ more ");
    }
}

void draw_menu(const struct top *top, struct screen *screen, struct box box)
{
    size_t end = top->menu.scroll + (size_t)box.height;

    if (top->mode == MODE_SEARCH) {
        draw_frame(screen, (struct box){box.x, box.y - 2, box.width, box.height + 2},
                   "Add a function", end < top->search.count);
        draw_search(top, screen, box);
    } else if (top->mode == MODE_ASK) {
        draw_frame(screen, box, "Are you sure?", false);
        screen_wrap(screen, box, STYLE_PLAIN, top->probing.question);
    } else if (top->mode == MODE_SORT) {
        draw_frame(screen, box, "Sort by", end < top->fields.count);
        draw_choices(top, screen, box, top->fields.count);
    } else {
        draw_frame(screen, box, "Help: scopetop " SCOPETOP_VERSION,
                   top->menu.index + (size_t)box.height < LAYOUT_HELP_LINES);
        draw_help(top, screen, box);
    }
}
