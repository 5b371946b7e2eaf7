/* A chain is a run of frames that only pass their time on to the next. It takes one line, named for
 * its anchor: the innermost frame that is the program's own, or that must be seen. */
#pragma once

#include "tui/lines.h"

#define CHAIN_UNFOLDED 2.0 /* no frame passes that much on */

struct chain_rules {
    enum time_set times;
    double passed_on;  /* the share of a chain's time that must reach a frame for it to join */
    bool upward;       /* children are callers, and the anchor is the first frame */
    struct map pinned; /* by id: nodes that must be anchors */
    struct map ways;   /* by id: nodes that are pinned or lead to one */
};

void chain_rules_free(struct chain_rules *rules);

static inline uint64_t chain_time(const struct chain_rules *rules, const struct tree_node *node)
{
    return sampled_ns(&node->total, rules->times);
}

/* Whether it, and all below it, is the work of the kernel, the C library or a runtime. */
bool chain_is_plumbing(const struct tree_node *node);

struct chain chain_from(const struct chain_rules *rules, const struct tree_node *first);

/* The children, with the most time first. The caller frees the array, which ends with NULL. */
const struct tree_node **chain_children(const struct chain_rules *rules,
                                        const struct tree_node *node);

/* A line for it, with its shares of `whole_ns`. */
struct line chain_line(const struct model *model, const struct chain_rules *rules,
                       struct chain chain, uint64_t whole_ns);
