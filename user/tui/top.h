/* The state of the live view: what is shown, what is selected, and what each key does. It knows
 * neither a terminal nor a session; time is passed in, on the stream's clock. */
#pragma once

#include "profile/stacks/findings.h"
#include "tui/field.h"
#include "tui/input.h"
#include "tui/keys.h"
#include "tui/tabs.h"
#include "tui/term/screen.h"

#define TOP_MAX_MATCHES 200
#define TOP_MAX_CALLEES 16

/* What the view can ask of a tracer. Each returns at once; see session/session.h. */
struct top_actions {
    void *context;
    void (*add)(void *context, const char *pattern);
    void (*remove)(void *context, const char *name);
    void (*drill)(void *context, const char *name, const char *const *sampled, size_t count);
    size_t (*search)(void *context, const char *text, char **names, size_t most, bool *complete);
    void (*estimate)(void *context, const char *pattern);
    bool (*estimated)(void *context, double *share);
    void (*patch)(void *context);
};

enum mode {
    MODE_BROWSE,
    MODE_FILTER,
    MODE_SEARCH,
    MODE_SORT,
    MODE_HELP,
    MODE_ASK,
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

enum fold {
    FOLD_AUTO,
    FOLD_CLOSED,
    FOLD_OPEN,
};

/* See views/chain.h. */
struct chain {
    const struct tree_node *first, *anchor, *last;
};

/* One line of the list. What it points to lasts until the lines are listed again. */
struct line {
    uint64_t id;               /* the same from one interval to the next */
    const struct entry *entry; /* or NULL */
    const char *name, *text;
    const char *function; /* a sampled one that it stands for, or NULL */
    union {
        const struct open_scope *open;
        const struct tally *tally;
        const struct message *message;
        const struct watched_thread *thread;
        struct chain chain;
        struct {
            const struct frame_info *frame;
            const char *callee; /* the one that had most of its time, or NULL */
            uint64_t callee_ns;
        } place;
        struct {
            uint32_t index, tid;
            uint64_t begin_ns;
            const char *arguments;
        } call;
    };
    double rank;

    /* Sampled. A negative share is not known. */
    struct sampled_times times;
    double share, self;
    bool inlined, elsewhere; /* the entry also counts calls that came another way */

    /* In a tree, or the flame graph. */
    uint32_t depth;
    uint64_t continues; /* bit N: the ancestor, or this line, at depth N has a later sibling */
    bool folded;
    int x, width;
};

struct lines {
    struct line *items;
    size_t count, capacity;
};

/* A line of the pane under a thread or a slow call. */
struct detail {
    enum style style;
    const char *text, *remark;
};

/* What is drawn from the stacks of one window. */
struct insight {
    uint64_t edition;
    enum window window;
    bool frames_only;
    struct stack_tree *tree, *callers;
    const struct tree_node *root, *callers_root; /* or NULL */
    struct findings findings;
};

/* A probe that waits for its predicted cost, or for the user's answer. */
struct wanted_probe {
    char *pattern;
    bool predicting, drill;
    bool patch; /* what is asked is instead whether to turn patching on */
    VEC(char *) callees;
};

/* The members down to `output_path` are the caller's to set. */
struct top {
    struct model *model;
    const struct top_actions *actions; /* NULL for a recording */
    enum tab tab;
    bool tab_is_set; /* else it is the tree, once there are stacks */
    bool since_start, capped;
    bool patching, can_patch;
    bool bare_samples;       /* of the running function alone, which make no tree */
    const char *sort;        /* a field's name; NULL is total */
    const char *ending;      /* why the figures have stopped, or NULL */
    double progress;         /* of reading a recording */
    const char *preset;      /* what the preset in use shows, or NULL; clean */
    const char *output_path; /* of the command; clean */

    int width, height;
    enum window window;
    enum mode mode;
    enum pane pane;
    bool paused, ascending;
    struct fields fields;
    size_t first_field; /* scrolled to the right by so many */
    struct lines lines;
    struct lines strip;  /* the busiest scopes, under the tree */
    size_t resting;      /* the line that is selected until the user moves the cursor */
    const char *caption; /* above the list, or NULL */
    VEC(struct detail) details;
    VEC(char *) texts; /* what those point at */
    struct list_cursor cursors[TAB_COUNT];
    struct list_cursor menu;
    struct map folds; /* an enum fold, by a line's id and the tab */

    struct insight insight;
    enum time_set times;               /* 0 until the user chooses */
    char *subject;                     /* the function whose callers or lines are shown */
    const struct entry *subject_scope; /* whose slowest calls are; NULL for all */
    uint64_t zoomed;                   /* the flame graph's root, or 0 */
    int finding_lines; /* the most that they have needed, so that the list does not jump */

    struct wanted_probe wanted;
    char question[400];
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
    return top->tab <= TAB_BY_THREAD;
}

/* Whether the selected line is a function that could be probed, rather than a scope. */
static inline bool top_selects_function(const struct top *top)
{
    const struct line *line = top_selected(top);

    return line && line->function && (!line->entry || entry_is_detached(line->entry));
}

static inline bool top_is_live(const struct top *top)
{
    return top->actions && !top->model->stopped;
}

static inline bool top_has_stacks(const struct top *top)
{
    return top->model->profile->stacks && !top->bare_samples;
}

static inline enum fold top_fold_of(const struct top *top, uint64_t id)
{
    return (enum fold)(uintptr_t)map_get(&top->folds, id, top->tab);
}

/* From now on the cursor follows its line wherever sorting takes it. */
static inline void top_hold_selection(struct top *top)
{
    const struct line *line = top_selected(top);

    top->cursors[top->tab].id = line ? line->id : 0;
}

/* The answer to a key. */
#define top_hint(top, ...) snprintf((top)->hint, sizeof(top)->hint, __VA_ARGS__)
