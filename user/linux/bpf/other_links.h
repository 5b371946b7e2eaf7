/* The uprobe_multi links of other tracers. The kernel describes them from Linux 6.8 on, to root.
 *
 * Links are listed by a BPF iterator, and only one that matters is opened. An open link keeps its
 * probes in after its owner has gone, and asking about a perf link waits for every one that is
 * being closed on the machine. */
#pragma once

#include "linux/bpf/programs.h"

struct listed_links {
    struct listed_link *items; /* a VEC */
    size_t count, capacity;
};

/* Those that were made after link `*last_id`, which is moved on. */
void other_links_list(const struct programs *programs, uint32_t *last_id,
                      struct listed_links *links);

struct other_link {
    pid_t pid;         /* or 0, for every process */
    uint64_t *offsets; /* for free() */
    size_t count;
};

bool other_link_read(uint32_t id, struct other_link *link);
