/* Closes descriptors in the background. Closing a probe's link waits for the kernel's grace
 * periods, some 50 ms, and those waits overlap when many threads do it. */
#pragma once

#include <stddef.h>

struct closer;

struct closer *closer_new(void);
/* From any thread. */
void closer_add(struct closer *closer, int fd);
size_t closer_pending(struct closer *closer);
/* Waits until all are closed. Safe on NULL. */
void closer_free(struct closer *closer);
