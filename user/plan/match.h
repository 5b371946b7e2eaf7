/* Which functions of a file a pattern names. */
#pragma once

#include "elf/binary.h"

struct function_matches {
    VEC(const struct binary_function *) functions; /* by address; one of each set of aliases */
    bool exact;                                    /* the pattern is their name, not a glob */
};

/* A name that equals the pattern matches, and then no other does, so operator[] and main.(*T).M
 * need no quoting. Free with vec_free(&matches.functions). */
struct function_matches match_functions(struct binary *binary, const char *pattern);

/* Takes out those that `pattern` names, under any alias. */
void match_remove(struct binary *binary, const char *pattern, struct function_matches *matches);

/* Whether the FILE of FILE:PATTERN means this one. NULL means every file. */
bool match_file(const struct binary *binary, const char *file);
