/* Where each part of the screen goes. Keys need it as well as drawing, to page and to scroll. */
#pragma once

#include "tui/top.h"

#define LAYOUT_MAX_NEWS 2

/* A part with no room has no height. */
struct layout {
    struct box header, tabs, headings, list, pane, status, footer;
    struct box menu;                             /* inside its frame, and below a prompt */
    const struct message *news[LAYOUT_MAX_NEWS]; /* oldest first */
    size_t news_count;
};

struct layout layout_of(const struct top *top);

/* How many lines the help has. */
size_t layout_help_lines(void);
