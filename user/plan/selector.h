/* What the user asked to trace: -m, -f, -u, --span, --enable, and the options that qualify them. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "plan/expression.h"

#include <stdbool.h>
#include <stdint.h>

enum selector_kind {
    SELECT_MARKERS,
    SELECT_FUNCTIONS,
    SELECT_USDT,
    SELECT_SPAN,
    SELECT_ENABLE,
};

#define SELECTOR_MAX_TEXT 65536
#define SELECTOR_MAX_POINTS 16

/* `prefix:name` is a provider and a probe, or a file and a function. */
struct span_point {
    char *text;
    char *prefix; /* or NULL */
    char *name;
    bool ends, at_return;
    struct selector_arg key;
};

struct selector {
    enum selector_kind kind;
    char *text;     /* as typed */
    char *file;     /* -f FILE:PATTERN, or NULL. It is a path if it has a slash. */
    char *provider; /* or a marker's category; NULL for any */
    char *pattern;  /* or a span's name */
    VEC(struct span_point) points;
    VEC(struct selector_arg) args;
    uint32_t group_arg;  /* as in struct scope_info */
    bool has_arg_option; /* --arg, which says what to show */
    VEC(struct selector_filter) filters;
    VEC(char *) exceptions; /* patterns of functions to leave out */
    VEC(char *) ends_at;    /* globs of symbols: a call ends where it jumps to one */
};

/* All zeroes is empty, which selects every marker. */
struct selection {
    VEC(struct selector) selectors;
    bool only_asked_values; /* --no-params */
};

int selection_add(struct selection *selection, enum selector_kind kind, const char *text,
                  struct error *err);

/* Adds an argument to the last selector: --by if `group`, else --arg. */
int selection_add_arg(struct selection *selection, const char *expression, bool group,
                      struct error *err);

/* Adds a --where to the last selector. */
int selection_add_filter(struct selection *selection, const char *condition, struct error *err);

enum pattern_use {
    PATTERN_EXCEPT,
    PATTERN_END_AT,
};

/* Adds an --except or an --end-at to the last selector, which must be -f. */
int selection_add_pattern(struct selection *selection, enum pattern_use use, const char *pattern,
                          struct error *err);

/* Whether markers are on: by -m, or because nothing else is selected. */
bool selection_has_markers(const struct selection *selection);

/* "-f", "--span" and so on. */
const char *selector_option(enum selector_kind kind);

void selection_free(struct selection *selection);
