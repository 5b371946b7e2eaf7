#include "tui/picker.h"

#include "tui/draw/draw.h"

#include <string.h>
#include <sys/param.h>

#define ABOVE_LIST 3
#define BELOW_LIST 1

static int list_height(const struct process_picker *picker)
{
    return MAX(picker->height - ABOVE_LIST - BELOW_LIST, 1);
}

static void free_rows(struct picker_rows *rows)
{
    vec_each (row, rows) {
        free(row->user);
        free(row->name);
        free(row->command);
    }
    vec_free(rows);
}

void picker_free(struct process_picker *picker)
{
    free_rows(&picker->rows);
    vec_free(&picker->shown);
}

/* Of the idle, the newest are likeliest to be what the user has just started. */
static int compare_rows(const void *left, const void *right)
{
    const struct picker_row *a = left, *b = right;

    return a->cpu != b->cpu ? COMPARE(b->cpu, a->cpu) : COMPARE(b->pid, a->pid);
}

static bool is_named(const struct picker_row *row, const char *filter)
{
    return strcasestr(row->name, filter) || strcmp(field_id(row->pid).text, filter) == 0;
}

/* Those whose name fits come before those that only mention it. */
static void list_shown(struct process_picker *picker)
{
    const char *filter = picker->filter;
    size_t index = 0;

    picker->shown.count = 0;
    vec_each (row, &picker->rows)
        if (is_named(row, filter))
            vec_push(&picker->shown, row);
    vec_each (row, &picker->rows)
        if (!is_named(row, filter) &&
            (strcasestr(row->command, filter) || strcasestr(row->user, filter)))
            vec_push(&picker->shown, row);
    for (size_t i = 0; i < picker->shown.count; i++)
        if (picker->shown.items[i]->pid == picker->cursor.id)
            index = i;
    cursor_move(&picker->cursor, (long)index, picker->shown.count, list_height(picker));
}

void picker_set_rows(struct process_picker *picker, struct picker_rows rows)
{
    free_rows(&picker->rows);
    picker->rows = rows;
    vec_sort(&picker->rows, compare_rows);
    list_shown(picker);
}

static uint32_t selected_pid(const struct process_picker *picker)
{
    return picker->shown.count ? picker->shown.items[picker->cursor.index]->pid : 0;
}

bool picker_press(struct process_picker *picker, int key)
{
    struct list_cursor *cursor = &picker->cursor;

    if (key == PRESS_CONTROL('c') || key == PRESS_CONTROL('\\') ||
        (key == PRESS_ESCAPE && !picker->filter[0]))
        return false;
    if (key >= PRESS_LINE) {
        cursor_move(cursor, (long)cursor->scroll + key - PRESS_LINE, picker->shown.count,
                    list_height(picker));
        key = cursor->id == selected_pid(picker) ? PRESS_ENTER : key;
    }
    if (key == PRESS_ENTER)
        return !(picker->chosen = selected_pid(picker));
    if (input_press(picker->filter, key == PRESS_ESCAPE ? PRESS_CONTROL('u') : key)) {
        cursor->id = 0;
        list_shown(picker);
    }
    cursor_press(cursor, key, picker->shown.count, list_height(picker));
    /* From the first key on, the order cannot change what Enter would choose. */
    cursor->id = selected_pid(picker);
    return true;
}

static void draw_cells(struct pen pen, const enum style styles[3], const char *const texts[5])
{
    draw_figure(&pen, 8, styles[0], texts[0]);
    pen_take(&pen, 1);

    struct pen user = pen_take(&pen, 9);
    pen_put(&user, styles[0], texts[1]);
    draw_figure(&pen, 6, styles[1], texts[2]);
    pen_take(&pen, 2);

    struct pen name = pen_take(&pen, 17);
    pen_put(&name, styles[2], texts[3]);
    pen_put(&pen, styles[0], texts[4]);
}

void picker_draw(const struct process_picker *picker, struct screen *screen)
{
    struct box list = {0, ABOVE_LIST, screen->width, list_height(picker)};
    struct pen title = screen_pen(screen, 0), headings = screen_pen(screen, 2);
    const struct button buttons[] = {
        {"Enter ", "Watch", PRESS_ENTER, true},
        {"Esc ", picker->filter[0] ? "Clear" : "Quit", PRESS_ESCAPE, true},
    };

    pen_put(&title, STYLE_TITLE, " scopetop  ");
    pen_put(&title, STYLE_STRONG, "Choose a process. Its children are watched too.");
    draw_prompt(screen_pen(screen, 1), " Type to search: ", picker->filter);
    pen_clear(headings, STYLE_HEADING);
    draw_cells(headings, (enum style[]){STYLE_HEADING, STYLE_HEADING, STYLE_HEADING},
               (const char *[]){"PID", "USER", "CPU", "NAME", "COMMAND"});
    for (int y = 0; y < list.height && picker->cursor.scroll + (size_t)y < picker->shown.count;
         y++) {
        size_t index = picker->cursor.scroll + (size_t)y;
        const struct picker_row *row = picker->shown.items[index];
        struct short_text cpu = row->cpu < 0 ? (struct short_text){"-"} : field_percent(row->cpu);
        struct pen pen = box_pen(screen, list, y);

        draw_cells(pen,
                   (enum style[]){STYLE_PLAIN, row->cpu > 0 ? STYLE_GOOD : STYLE_DIM, STYLE_STRONG},
                   (const char *[]){field_id(row->pid).text, row->user, cpu.text, row->name,
                                    row->command});
        pen_on_click(pen, PRESS_LINE + y);
        if (index == picker->cursor.index)
            pen_select(pen);
    }
    if (!picker->shown.count)
        screen_wrap(screen, (struct box){2, list.y + 1, list.width - 4, list.height - 1}, STYLE_DIM,
                    "No process matches. Esc clears the search.");
    draw_buttons(screen_pen(screen, screen->height - 1), buttons, ARRAY_LEN(buttons));
}
