/* Where each part of the screen goes. Keys need it as well as drawing, to page and to scroll. */
#pragma once

#include "profile/stacks/findings.h"
#include "tui/top.h"

#define LAYOUT_MAX_NEWS 2

/* A part with no room has no height. */
struct layout {
    struct box header, findings, tabs, caption, headings, list, strip, pane, status, footer;
    struct box menu;                             /* inside its frame, and below a prompt */
    const struct message *news[LAYOUT_MAX_NEWS]; /* oldest first */
    size_t news_count;
};

struct layout layout_of(const struct top *top);

/* How many lines of the list can be seen at once. */
int layout_list_rows(const struct top *top);
/* The same for a tree whose lines have yet to be listed. */
int layout_room_for_branches(const struct top *top);
/* The screen's lines that one line of the list takes. */
int layout_row_height(const struct top *top);

/* The column at which the findings' text starts, the lines of one, and those of all. */
int layout_finding_indent(const struct top *top);
int layout_finding_lines(const struct top *top, const struct finding *finding);
int layout_findings_wanted(const struct top *top);

/* The tabs that the bar offers now. */
struct tab_bar layout_tab_bar(const struct top *top);

#define LAYOUT_HELP_LINES 25
