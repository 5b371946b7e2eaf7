/* The state of the live view: what is shown, what is selected, and what each key does. It knows
 * neither a terminal nor a session; time is passed in, on the stream's clock. */
#pragma once

#include "tui/field.h"
#include "tui/input.h"
#include "tui/keys.h"
#include "tui/term/screen.h"

#define TOP_MAX_MATCHES 200

/* What the view can ask of a tracer. Each returns at once; see session/session.h. */
struct top_actions {
    void *context;
    void (*add)(void *context, const char *pattern);
    void (*remove)(void *context, const char *name);
    void (*drill)(void *context, const char *name, const char *const *sampled, size_t count);
    size_t (*search)(void *context, const char *text, char **names, size_t most, bool *complete);
};

enum tab {
    TAB_SCOPES,
    TAB_TREE,
    TAB_THREADS,
    TAB_OPEN,
    TAB_VALUES,
    TAB_SAMPLES,
    TAB_LOG,
    TAB_OUTPUT, /* only with a command */
    TAB_COUNT,
};

enum mode {
    MODE_BROWSE,
    MODE_FILTER,
    MODE_SEARCH,
    MODE_SORT,
    MODE_HELP,
};

enum pane {
    PANE_AUTO, /* open if the window is tall */
    PANE_CLOSED,
    PANE_OPEN,
    PANE_ZOOMED,
};

enum top_verdict {
    TOP_GO_ON,
    TOP_QUIT,
    TOP_QUIT_WITH_COMMAND,
    TOP_SUSPEND,
    TOP_REPAINT,
};

/* One line of the list. What it points to lasts until the model next changes. */
struct line {
    uint64_t id;               /* the same from one interval to the next */
    const struct entry *entry; /* or NULL */
    const char *name;
    union {
        const struct open_scope *open;
        const struct tally *tally;
        const struct message *message;
        const struct too_hot *too_hot; /* among the scopes, if there is no entry */
    };
    double rank;

    /* In the tree. */
    uint32_t depth;
    uint64_t continues; /* bit N: the ancestor, or this line, at depth N has a later sibling */
    bool folded;
};

/* The members down to `output_path` are the caller's to set. */
struct top {
    struct model *model;
    const struct top_actions *actions; /* NULL for a recording */
    enum tab tab;
    enum window window;
    const char *sort;        /* a field's name; NULL is total */
    const char *ending;      /* why the figures have stopped, or NULL */
    double progress;         /* of reading a recording */
    bool picking;            /* the tracer chooses functions by itself */
    const char *preset;      /* what the preset in use shows, or NULL; clean */
    const char *output_path; /* of the command; clean */

    int width, height;
    enum mode mode;
    enum pane pane;
    bool paused, ascending;
    struct fields fields;
    size_t first_field; /* scrolled to the right by so many */
    VEC(struct line) lines;
    struct list_cursor cursors[TAB_COUNT];
    struct list_cursor menu;
    struct map folded; /* by entry id */
    char filter[INPUT_MAX], query[INPUT_MAX];
    char *matches[TOP_MAX_MATCHES];
    size_t match_count;
    bool matches_complete;
    char *awaited;  /* a function that was asked for, to select when its line comes */
    char hint[256]; /* the answer to the last key */
    VEC(char *) output;
};

/* Takes the model over. */
struct top *top_new(struct model *model, const struct top_actions *actions);
void top_free(struct top *top);

void top_resize(struct top *top, int width, int height);
/* Ends an interval, unless paused. */
void top_advance(struct top *top, uint64_t now_ns);
/* Call after events were delivered, before anything else. Returns whether to draw again. */
bool top_notice_events(struct top *top);
/* After EVENT_STOP: shows the figures of the whole run. */
void top_end(struct top *top, const char *ending);
/* The last bytes that the command wrote. */
void top_set_output(struct top *top, const char *bytes, size_t size);

enum top_verdict top_press(struct top *top, int key, uint64_t now_ns);

/* `screen` is blank, and has the size that top_resize() was given. */
void top_draw(const struct top *top, struct screen *screen);

/* The header and the busy lines of the table as plain text, with the messages after number `told`.
 * A `width` of 0 is no limit. */
void top_print(const struct top *top, int width, bool ascii, uint64_t told, FILE *out);

/* For the other files of the view. */

/* Lists the lines again, after a change to the model or to what is shown. */
void top_refresh(struct top *top);
void top_search(struct top *top);

/* NULL if there is no line. */
static inline const struct line *top_selected(const struct top *top)
{
    return top->lines.count ? &top->lines.items[top->cursors[top->tab].index] : NULL;
}

static inline const struct field *top_sort_field(const struct top *top)
{
    const struct field *field = top->sort ? fields_find(&top->fields, top->sort) : NULL;

    return field ? field : fields_find(&top->fields, "total");
}

static inline bool top_shows_table(const struct top *top)
{
    return top->tab <= TAB_THREADS;
}

/* Whether the selected line is a function that could be probed, rather than a scope. */
static inline bool top_selects_function(const struct top *top)
{
    const struct line *line = top_selected(top);

    return line && !line->entry && (top->tab == TAB_SCOPES || top->tab == TAB_SAMPLES);
}

static inline bool top_is_live(const struct top *top)
{
    return top->actions && !top->model->stopped;
}
