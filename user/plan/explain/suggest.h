/* What to suggest for a name that the target does not have. Private to plan/explain/. */
#pragma once

#include "base/near.h"
#include "elf/binary.h"

struct searched_files {
    struct binary *const *items;
    size_t count;
};

/* The pattern without its glob characters, for near.wanted. The caller frees it. */
char *suggest_wanted(const char *pattern);

/* Each offers the names of its kind. */
void suggest_functions(struct binary *binary, struct near *near);
void suggest_markers(struct searched_files files, struct near *near);
/* With `whole_names`, those of single probes rather than of pairs. Returns how many there are. */
size_t suggest_probes(struct searched_files files, bool whole_names, struct near *near);

/* How to get the symbols of the file that is meant, or NULL. The caller frees it. */
char *suggest_symbols(struct searched_files files, const char *file);
