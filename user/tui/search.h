/* The search among the target's functions, for one to probe. */
#pragma once

#include "tui/input.h"
#include "tui/top.h"

#define SEARCH_MAX_MATCHES 200

/* All zeroes is empty. */
struct function_search {
    char query[INPUT_MAX];
    char *matches[SEARCH_MAX_MATCHES];
    size_t count;
    bool complete; /* else symbols are still being read */
};

/* Replaces the matches. With NULL for `actions` there are none. */
void search_run(struct function_search *search, const struct top_actions *actions);
void search_clear(struct function_search *search);
