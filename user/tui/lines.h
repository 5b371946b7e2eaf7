/* Chooses and orders the lines of the current tab. */
#pragma once

#include "tui/model/model.h"
#include "tui/term/screen.h"

struct top;

/* See views/chain.h. */
struct chain {
    const struct tree_node *first, *anchor, *last;
};

/* One line of the list. What it points to lasts until the lines are listed again. */
struct line {
    uint64_t id;               /* the same from one interval to the next */
    const struct entry *entry; /* or NULL */
    const char *name, *text;
    const char *function; /* a sampled one that it stands for, or NULL */
    union {
        const struct open_scope *open;
        const struct tally *tally;
        const struct message *message;
        const struct watched_thread *thread;
        struct chain chain;
        struct {
            const struct frame_info *frame;
            const char *callee; /* the one that had most of its time, or NULL */
            uint64_t callee_ns;
        } place;
        struct {
            uint32_t index, tid;
            uint64_t begin_ns;
            const char *arguments;
        } call;
    };
    double rank;

    /* Sampled. A negative share is not known. */
    struct sampled_times times;
    double share, self;
    bool inlined, elsewhere; /* the entry also counts calls that came another way */

    /* In a tree, or the flame graph. */
    uint32_t depth;
    uint64_t continues; /* bit N: the ancestor, or this line, at depth N has a later sibling */
    bool folded;
    int x, width;
};

struct lines {
    struct line *items;
    size_t count, capacity;
};

/* A line of the pane under a thread or a slow call. */
struct detail {
    enum style style;
    const char *text, *remark;
};

/* All that is made afresh each time the lines are listed. */
struct page {
    struct lines lines;
    struct lines strip;  /* the busiest scopes, under the tree */
    size_t resting;      /* the line that is selected until the user moves the cursor */
    const char *caption; /* above the list, or NULL */
    VEC(struct detail) details;
    VEC(char *) texts; /* what those point at */
};

void lines_list(struct top *top);
void page_free(struct page *page);

/* Takes `text` over, and keeps it until the lines are listed again. */
static inline const char *page_keep(struct page *page, char *text)
{
    vec_push(&page->texts, text);
    return text;
}
