/* A user as whom a command can be started. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* All zeroes is empty. */
struct account {
    char *name, *home;
    uid_t user;
    gid_t group, *groups;
    int group_count;
};

/* By name or number. */
int account_find(const char *name, struct account *account, struct error *err);
void account_free(struct account *account);

/* For a child before exec: takes its ids and HOME, USER and LOGNAME, and hands on no capability.
 * Returns 0, or -1 and errno. */
int account_become(const struct account *account);
