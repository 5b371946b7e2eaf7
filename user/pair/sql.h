/* The shape of an SQL statement: what stays the same when only its literals differ. */
#pragma once

#include <stddef.h>

/* Strings and numbers become ?, comments go, and each run of white space becomes one space. The
 * statement may be cut short anywhere. The result is cut to fit `size`, which is at least 1. */
void sql_normalise(const char *sql, char *out, size_t size);
