/* The live view: what is shown, what is selected, and what each key does. It knows neither a
 * terminal nor a session; time is passed in, on the stream's clock. */
#pragma once

#include "tui/field.h"
#include "tui/keys.h"
#include "tui/tabs.h"
#include "tui/term/screen.h"

struct top;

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

/* How the view starts. What this and `struct top_tracing` point at must outlive the view. */
struct top_options {
    const struct top_actions *actions; /* NULL for a recording */
    enum tab tab;
    bool tab_is_set;  /* else it is the tree, once there are stacks */
    bool since_start; /* as a recording's figures are anyway */
    const char *sort; /* a field's name; NULL is total */
};

/* What is known only once the tracer has started. */
struct top_tracing {
    bool capped, patching, can_patch;
    bool bare_samples;       /* of the running function alone, which make no tree */
    const char *preset;      /* what the preset in use shows, or NULL; clean */
    const char *output_path; /* of the command, or NULL; clean */
};

/* Where the options and the keys have led. */
struct top_choices {
    enum tab tab;
    const struct field *sort;
    const char *unknown_sort; /* the name that was asked for, if no field has it */
    bool paused, patching, has_stacks;
};

enum top_verdict {
    TOP_GO_ON,
    TOP_QUIT,
    TOP_QUIT_WITH_COMMAND,
    TOP_SUSPEND,
    TOP_REPAINT,
};

struct top *top_new(const struct top_options *options);
void top_free(struct top *top);

/* Where the stream goes, and what has been made of it. */
struct event_sink top_sink(struct top *top);
const struct model *top_model(const struct top *top);
struct top_choices top_choices(const struct top *top);

void top_set_tracing(struct top *top, struct top_tracing tracing);
/* The share of a recording that has been delivered. */
void top_set_progress(struct top *top, double progress);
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
