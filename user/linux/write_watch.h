/* Tells when an open file is rewritten in place. With a lease it tells beforehand: the kernel keeps
 * a program that opens the file for writing waiting until the watch ends. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct write_watch {
    int fd; /* read-only, and the caller's */
    struct stat status;
    bool leased;
};

struct write_watch write_watch_start(int fd);
/* Tries for a lease, which takes the file's owner or CAP_LEASE. -EAGAIN if the file is open for
 * writing. Its breaking sends SIGURG, which is ignored by default. */
int write_watch_lease(struct write_watch *watch);
/* Whether the file has changed, or a writer is waiting. */
bool write_watch_tripped(const struct write_watch *watch);
/* Safe on all zeroes. */
void write_watch_end(struct write_watch *watch);
