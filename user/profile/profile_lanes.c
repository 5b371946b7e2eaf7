/* Each lane adds its calls to nodes and rows of its own, which need no lock, and which are merged
 * into the profile's at each tick. */
#include "profile/profile_state.h"

struct lane_node {
    struct node node;
    struct node *origin;
};

struct lane_row {
    struct row row;
    struct row *origin;
};

struct node *lanes_origin(const struct node *node)
{
    return ((const struct lane_node *)node)->origin;
}

struct row *lanes_origin_row(const struct row *row)
{
    return ((const struct lane_row *)row)->origin;
}

struct row *lanes_row(struct profile_state *state, const struct reader_lane *lane,
                      struct row *origin)
{
    struct lane_row *own = map_get(&state->lane_rows, (uintptr_t)origin, lane->index);

    if (!own) {
        own = mem_alloc(1, sizeof *own);
        own->origin = origin;
        map_put(&state->lane_rows, (uintptr_t)origin, lane->index, own);
    }
    return &own->row;
}

struct node *lanes_node(struct profile_state *state, const struct reader_lane *lane,
                        struct node *origin)
{
    struct lane_node *own = map_get(&state->lane_nodes, (uintptr_t)origin, lane->index);

    state->lanes_used = true;
    if (!own) {
        own = mem_alloc(1, sizeof *own);
        own->origin = origin;
        own->node.row = origin->row ? lanes_row(state, lane, (struct row *)origin->row) : NULL;
        map_put(&state->lane_nodes, (uintptr_t)origin, lane->index, own);
    }
    return &own->node;
}

static void move_sums(struct sums *to, struct sums *from)
{
    if (!from->calls)
        return;
    sums_add(to, from);
    sums_clear(from);
}

void lanes_merge(struct profile_state *state)
{
    if (!state->lanes_used)
        return;
    state->lanes_used = false;
    map_each (entry, &state->lane_nodes) {
        struct lane_node *own = entry->value;

        move_sums(&own->origin->sums, &own->node.sums);
    }
    map_each (entry, &state->lane_rows) {
        struct lane_row *own = entry->value;

        move_sums(&own->origin->sums, &own->row.sums);
        own->origin->counters_lacking |= own->row.counters_lacking;
    }
}

void lanes_free(struct profile_state *state)
{
    map_each (entry, &state->lane_nodes) {
        struct child_index *index = &((struct lane_node *)entry->value)->node.index;

        state->indexed -= index->count;
        free(index->slots);
    }
    map_each (entry, &state->lane_rows)
        sums_free(&((struct lane_row *)entry->value)->row.sums);
    map_free_values(&state->lane_nodes);
    map_free_values(&state->lane_rows);
}
