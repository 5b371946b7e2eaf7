/* Searching the names of the target's functions, from the thread that reads the rings. */
#pragma once

#include "target/target.h"

/* See session_search(). */
size_t names_search(struct target_set *target, const char *text, char **found, size_t most);
bool names_are_loaded(const struct target_set *target);
