/* The views, their keys, and which of them the bar offers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The first eight also have the keys 1 to 8. */
enum tab {
    TAB_SCOPES,
    TAB_PATHS,     /* the scopes, nested */
    TAB_BY_THREAD, /* the scopes of each thread */
    TAB_OPEN,
    TAB_VALUES,
    TAB_HOT,
    TAB_LOG,
    TAB_OUTPUT, /* only with a command */
    TAB_SLOWEST,
    /* These need stacks. */
    TAB_TREE,
    TAB_CALLERS,
    TAB_LINES,
    TAB_FLAME,
    TAB_THREADS,
    TAB_COUNT,
};

struct tab_info {
    const char *name;
    char key;
};

extern const struct tab_info tab_infos[TAB_COUNT];

/* What decides which tabs are worth a place in the bar. */
struct tab_facts {
    enum tab active;
    bool stacks, output, values, hung;
};

struct tab_bar {
    enum tab items[TAB_COUNT];
    size_t count;
};

struct tab_bar tab_bar_of(struct tab_facts facts);

/* TAB_COUNT if the key shows none. Without stacks, t and T show their like among the scopes. */
enum tab tab_of_key(int key, bool stacks);

static inline bool tab_needs_stacks(enum tab tab)
{
    return tab >= TAB_TREE;
}
