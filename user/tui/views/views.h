/* The lists of the views that are drawn from stacks. Each fills `top->page`, and may set the
 * caption and the line on which the cursor rests until it is moved. */
#pragma once

#include "profile/stacks/findings.h"
#include "tui/lines.h"

/* What is drawn from the stacks of one window. */
struct insight {
    enum time_set times; /* 0 until the user chooses */
    char *subject;       /* the function whose callers or lines are shown */

    uint64_t edition;
    enum window window;
    bool frames_only;
    struct stack_tree *tree, *callers;
    const struct tree_node *root, *callers_root; /* or NULL */
    struct findings findings;
};

/* insight.c */
/* Brings the trees and the findings up to the model's last advance. */
void insight_update(struct top *top);
/* Chooses the function whose callers and lines are shown. */
void insight_set_subject(struct top *top, const char *function);
void insight_free(struct insight *insight);
/* The kinds of time that are shown: the user's choice, or all if the target has only idled. */
enum time_set insight_times(const struct insight *insight);
/* "running and waiting". */
const char *insight_times_name(enum time_set set);

/* branches.c: the tree, or the callers. `height` lines are filled without being asked for. */
void branches_list(struct top *top, int height);

/* flame.c */
void flame_list(struct top *top, int height);
/* The line that an arrow key leads to. */
size_t flame_step(const struct top *top, int key);

/* hot_code.c */
void hot_list_functions(struct top *top);
void hot_list_lines(struct top *top);

/* waits.c */
void waits_list_threads(struct top *top);
void waits_list_slowest(struct top *top);
/* Fills the page's details for the selected thread or call. */
void waits_describe(struct top *top);
