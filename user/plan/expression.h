/* The expressions of --by, --arg and --where, and the keys of spans. Text in, plain data out. */
#pragma once

#include "stream/scope.h"

#define SELECTOR_MAX_ARG_INDEX 15

enum arg_source {
    ARG_NUMBERED,
    ARG_RETVAL,
    ARG_NAMED, /* a parameter, or a marker's key */
};

struct selector_value {
    enum arg_source source;
    uint8_t index;
    char *name;  /* as typed */
    char *steps; /* ->cmd->name, for elf/dwarf/access.h; may be empty */
};

struct selector_arg {
    char *text; /* as typed, less its blanks; NULL for none */
    struct selector_value value;
    struct selector_value length; /* of an OPERAND_SIZED_STRING */
    bool cast;                    /* `format` and `size` replace the value's own */
    uint8_t format, size;         /* as in struct operand */
    bool sql;
};

struct selector_filter {
    char *text;   /* as typed */
    uint32_t arg; /* its index among the selector's */
    enum comparison comparison;
    char *value; /* as in struct scope_filter */
};

/* Returns false, with `arg` empty, if the text is no expression. */
bool expression_parse(const char *text, struct selector_arg *arg);
/* Any text may be a marker's key. One that is spelt like argN is tried as a key first. */
void expression_parse_key(const char *text, struct selector_arg *arg);
/* Whether only debug information can tell where its value is. */
bool expression_needs_types(const struct selector_arg *arg);
void expression_free(struct selector_arg *arg);

/* Splits EXPR OP VALUE. Sets all of `filter` but `arg`, and `*expression`, which the caller frees.
 * Returns what is wrong, or NULL. */
const char *expression_parse_filter(const char *text, struct selector_filter *filter,
                                    char **expression);

/* The text from `start` to `end` without blanks around it. The caller frees it. */
char *expression_trim(const char *start, const char *end);
