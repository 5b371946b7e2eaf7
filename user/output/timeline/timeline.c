#include "output/timeline/timeline.h"

#include "base/map.h"

/* Slices wait for their tick to be put in order. Past this many, threads are in order only each
 * by itself. */
#define MAX_WAITING (1U << 18)
#define SLICES_PER_STEP 8192
/* How many idle lanes to try for a slice that begins in the past. */
#define MAX_LANE_TRIES 64

struct lane {
    uint32_t track, number;
    struct open_slice *top;
    uint64_t last_ns;
    struct lanes *family;
};

/* The lanes of one thread and type, or of one process and name. */
struct lanes {
    VEC(struct lane *) all;
    VEC(struct lane *) idle; /* without the first */
};

struct open_slice {
    struct placed placed;
    struct lane *lane;
    struct open_slice *below;
    uint32_t height; /* in its lane */
    uint64_t end_position;
};

struct timed {
    uint64_t time_ns, position, tie;
    void *item;
};

struct heap {
    struct timed *items;
    size_t count, capacity;
};

struct timeline {
    struct slice_store *store;
    const struct timeline_format *format;
    void *writer;
    struct heap begins, ends;
    struct map families;
    struct map open; /* by position */
    uint32_t track_count;
};

static bool is_before(const struct timed *a, const struct timed *b)
{
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns;
    return a->position != b->position ? a->position < b->position : a->tie < b->tie;
}

static void heap_push(struct heap *heap, struct timed item)
{
    size_t at = heap->count;

    vec_push(heap, item);
    for (; at && is_before(&item, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}

static void *heap_pop(struct heap *heap)
{
    void *first = heap->items[0].item;
    struct timed last = heap->items[--heap->count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && is_before(&heap->items[child + 1], &heap->items[child]);
        if (!is_before(&heap->items[child], &last))
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return first; /* NOLINT(clang-analyzer-unix.Malloc): no item is in the heap twice */
}

static char *lane_name(enum slice_type type, const struct slice *slice, uint32_t number)
{
    const struct slice_name *name = slice->name;

    if (type == SLICE_CALL)
        return number ? mem_printf("%s (overlapping %u)", slice->thread->name, number)
                      : mem_strdup(slice->thread->name);
    if (type != SLICE_ASYNC && type != SLICE_VALUE)
        return mem_printf("%s (%s)", slice->thread->name,
                          type == SLICE_STATE  ? "state"
                          : type == SLICE_WAIT ? "waits"
                                               : "reported");
    return name->group ? mem_printf("%s [%s]", name->name, name->group) : mem_strdup(name->name);
}

static struct lane *add_lane(struct timeline *timeline, struct lanes *family, enum slice_type type,
                             const struct slice *slice)
{
    struct lane *lane = mem_alloc(1, sizeof *lane);

    *lane = (struct lane){++timeline->track_count, (uint32_t)family->all.count, .family = family};
    vec_push(&family->all, lane);
    if (timeline->format->track) {
        AUTO_FREE char *name = lane_name(type, slice, lane->number);

        timeline->format->track(timeline->writer, &(struct track){lane->track, type, lane->number,
                                                                  slice->thread, name});
    }
    return lane;
}

static struct lanes *family_of(struct timeline *timeline, enum slice_type type,
                               const struct slice *slice)
{
    bool of_process = type == SLICE_ASYNC || type == SLICE_VALUE;
    uint64_t owner = of_process ? (uint64_t)slice->thread->pid << 32 | slice->name->id
                                : (uintptr_t)slice->thread;
    struct lanes *family = map_get(&timeline->families, owner, type);

    if (!family) {
        if (type != SLICE_CALL)
            family_of(timeline, SLICE_CALL, slice);
        family = mem_alloc(1, sizeof *family);
        map_put(&timeline->families, owner, type, family);
        add_lane(timeline, family, type, slice);
    }
    return family;
}

static struct lane *choose_lane(struct timeline *timeline, const struct slice *slice,
                                const struct open_slice *parent)
{
    struct lanes *family = family_of(timeline, slice->type, slice);
    struct lane *first = family->all.items[0];

    if (parent && parent->lane->family == family && parent->lane->top == parent &&
        parent->placed.slice->end.ns >= slice->end.ns && parent->lane->last_ns <= slice->begin_ns)
        return parent->lane;
    if (!first->top && first->last_ns <= slice->begin_ns)
        return first;
    for (size_t tries = 0; tries < family->idle.count && tries < MAX_LANE_TRIES; tries++) {
        struct lane **idle = vec_last(&family->idle) - tries, *lane = *idle;

        if (lane->last_ns <= slice->begin_ns) {
            *idle = family->idle.items[--family->idle.count];
            return lane;
        }
    }
    return add_lane(timeline, family, slice->type, slice);
}

static void end_next(struct timeline *timeline)
{
    struct open_slice *open = heap_pop(&timeline->ends);
    struct lane *lane = open->lane;

    if (timeline->format->end)
        timeline->format->end(timeline->writer, &open->placed);
    lane->top = open->below;
    lane->last_ns = open->placed.slice->end.ns;
    if (!lane->top && lane->number)
        vec_push(&lane->family->idle, lane);
    map_remove(&timeline->open, open->placed.slice->position, 0);
    free((void *)open->placed.slice);
    free(open);
}

static void begin(struct timeline *timeline, struct slice *slice)
{
    const struct open_slice *parent = map_get(&timeline->open, slice->parent, 0);
    struct open_slice *open = mem_alloc(1, sizeof *open);
    struct lane *lane = choose_lane(timeline, slice, parent);

    open->placed =
        (struct placed){slice, lane->track, lane->number, parent ? parent->placed.depth + 1 : 0};
    open->lane = lane;
    open->below = lane->top;
    open->height = open->below ? open->below->height + 1 : 0;
    open->end_position = slice->end.position;
    /* A child that ends in its parent's last nanosecond must still end first. */
    if (open->below && open->below->placed.slice->end.ns == slice->end.ns &&
        open->below->end_position < open->end_position)
        open->end_position = open->below->end_position;
    lane->top = open;
    lane->last_ns = slice->begin_ns;
    map_put(&timeline->open, slice->position, 0, open);
    heap_push(&timeline->ends,
              (struct timed){slice->end.ns, open->end_position, UINT32_MAX - open->height, open});
    if (timeline->format->begin)
        timeline->format->begin(timeline->writer, &open->placed);
}

static void mark(struct timeline *timeline, struct slice *slice)
{
    struct placed placed = {.slice = slice};

    if (slice->thread) {
        const struct lane *own = family_of(timeline, SLICE_CALL, slice)->all.items[0];

        placed.depth = own->top ? own->top->placed.depth + 1 : 0;
        placed.track = slice->type == SLICE_VALUE
                           ? family_of(timeline, SLICE_VALUE, slice)->all.items[0]->track
                           : own->track;
    }
    if (timeline->format->point)
        timeline->format->point(timeline->writer, &placed);
    free(slice);
}

static void play_next(struct timeline *timeline)
{
    struct slice *slice = heap_pop(&timeline->begins);
    struct timed now = {slice->begin_ns, slice->position, UINT64_MAX, NULL};

    while (timeline->ends.count && is_before(&timeline->ends.items[0], &now))
        end_next(timeline);
    if (slice->type < SLICE_INSTANT)
        begin(timeline, slice);
    else
        mark(timeline, slice);
}

static void play_until(struct timeline *timeline, uint64_t time_ns)
{
    bool all = time_ns == UINT64_MAX;

    while (timeline->begins.count && (all || timeline->begins.items[0].time_ns < time_ns))
        play_next(timeline);
    while (all && timeline->ends.count)
        end_next(timeline);
}

bool timeline_step(struct timeline *timeline)
{
    for (int i = 0; i < SLICES_PER_STEP; i++) {
        struct slice *slice = slice_store_next(timeline->store);

        if (!slice)
            return false;
        if (slice->type == SLICE_TICK) {
            play_until(timeline, slice->begin_ns);
            free(slice);
            continue;
        }
        heap_push(&timeline->begins, (struct timed){slice->begin_ns, slice->position, 0, slice});
        if (timeline->begins.count == MAX_WAITING)
            play_next(timeline);
    }
    return true;
}

struct timeline *timeline_new(struct slice_store *store, const struct timeline_format *format,
                              FILE *out)
{
    struct timeline *timeline = mem_alloc(1, sizeof *timeline);

    timeline->store = store;
    timeline->format = format;
    timeline->writer = format->open(out, slice_store_summary(store));
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    play_until(timeline, UINT64_MAX);
    timeline->format->close(timeline->writer);
    map_each (entry, &timeline->families) {
        struct lanes *family = entry->value;

        vec_each (lane, &family->all)
            free(*lane);
        vec_free(&family->all);
        vec_free(&family->idle);
    }
    map_free_values(&timeline->families);
    map_free(&timeline->open);
    vec_free(&timeline->begins);
    vec_free(&timeline->ends);
    free(timeline);
}
