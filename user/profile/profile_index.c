/* A node's children by label, so that a call finds its node in one look. It is only a cache. */
#include "profile/profile_state.h"

/* With threads that come and go, a split profile would otherwise add keys for ever. */
#define MAX_INDEXED (16 * PROFILE_MAX_NODES)

static void insert(struct child_index *index, struct child_slot slot)
{
    size_t at = index_home(slot.key);

    while (index->slots[at & index->mask].node)
        at++;
    index->slots[at & index->mask] = slot;
    index->count++;
}

void index_add(struct profile_state *state, struct node *parent, uint64_t key, struct node *child)
{
    struct child_index *index = &parent->index, old = *index;

    if (state->indexed >= MAX_INDEXED)
        return;
    state->indexed++;
    if (2 * old.count >= old.mask) {
        *index = (struct child_index){.mask = 2 * (old.mask | 1) + 1};
        index->slots = mem_alloc((size_t)index->mask + 1, sizeof *index->slots);
        for (size_t i = 0; old.slots && i <= old.mask; i++)
            if (old.slots[i].node)
                insert(index, old.slots[i]);
        free(old.slots);
    }
    insert(index, (struct child_slot){key, child});
}
