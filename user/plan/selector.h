/* What the user asked to trace: -m, -f, -u, --span, --enable, --by and --arg, parsed. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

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
#define SELECTOR_MAX_ARG_INDEX 15

enum arg_source {
    ARG_NUMBERED,
    ARG_RETVAL,
    ARG_KEY, /* a marker's */
};

/* One expression of --by or --arg, or a span's key. */
struct selector_arg {
    char *text; /* as typed, less its blanks; NULL for none */
    char *key;
    enum arg_source source;
    uint8_t index;
    bool cast;            /* `format` and `size` replace the argument's own */
    uint8_t format, size; /* as in struct operand */
    uint8_t length_index; /* of an OPERAND_SIZED_STRING */
    bool sql;
};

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
    uint32_t group_arg; /* as in struct scope_info */
};

/* All zeroes is empty, which selects every marker. */
struct selection {
    VEC(struct selector) selectors;
};

int selection_add(struct selection *selection, enum selector_kind kind, const char *text,
                  struct error *err);

/* Adds an argument to the last selector: --by if `group`, else --arg. */
int selection_add_arg(struct selection *selection, const char *expression, bool group,
                      struct error *err);

/* Whether markers are on: by -m, or because nothing else is selected. */
bool selection_has_markers(const struct selection *selection);

/* "-f", "--span" and so on. */
const char *selector_option(enum selector_kind kind);

void selection_free(struct selection *selection);
