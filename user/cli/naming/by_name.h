/* From `-p NAME` to processes. Reads only the table that it is given. */
#pragma once

#include "base/error.h"
#include "linux/proc.h"
#include "linux/process_table.h"

/* Adds the eldest of the one family that has this command or executable name, or with `each` all
 * of the family that have it. A name with a slash is the executable's path. Fails with -ESRCH and
 * near names if there is none, and with -ENOTUNIQ and a list if there are unrelated ones. */
int by_name_find(const struct process_table *table, const char *name, bool each, struct pids *pids,
                 struct error *err);
