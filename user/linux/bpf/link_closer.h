/* Closes descriptors in the background. Closing a probe's link waits for the kernel's grace
 * periods, some 50 ms, and those waits overlap when many threads do it. */
#pragma once

#include <stddef.h>

struct link_closer;

struct link_closer *link_closer_new(void);
/* From any thread. */
void link_closer_add(struct link_closer *closer, int fd);
size_t link_closer_pending(struct link_closer *closer);
/* Waits until those that have been added are closed. */
void link_closer_wait(struct link_closer *closer);
/* Waits until all are closed. Safe on NULL. */
void link_closer_free(struct link_closer *closer);
