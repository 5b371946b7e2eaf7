/* The uprobe links of other tracers. The kernel describes them from Linux 6.8 on, to root. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct other_link {
    uint64_t inode;
    pid_t pid;         /* or 0, for every process */
    uint64_t *offsets; /* for free() */
    size_t count;
};

/* Finds the next link after `*id`, and moves that on. Passes over those that run `own_program_fd`.
 */
bool other_link_next(uint32_t *id, int own_program_fd, struct other_link *link);
