/* What the user asked to trace: -m, -f, -u, --span, --enable, --by and --arg, parsed. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>

enum selector_kind {
    SELECT_MARKERS,
    SELECT_FUNCTIONS,
    SELECT_USDT,
    SELECT_SPAN,
    SELECT_ENABLE,
};

struct selector {
    enum selector_kind kind;
    char *text; /* as typed */
    char *file; /* -f FILE:PATTERN, or NULL. It is a path if it has a slash. */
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

void selection_free(struct selection *selection);
