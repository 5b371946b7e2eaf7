#include "recording/filter/window.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/vec.h"
#include "recording/filter/track.h"
#include "stream/event_copy.h"

#include <string.h>

/* The window moves a chunk at a time, so it is up to this much longer than asked. */
#define STEPS_PER_WINDOW 20
#define MAX_NOTES 200000

/* A token holds a slot's index, and above it the number of the chunk that the call began in. */
#define SLOT_BITS 24
#define SLOT_MASK ((UINT64_C(1) << SLOT_BITS) - 1)

struct kept_chunk {
    struct kept_chunk *next;
    struct chunk chunk;
    char frame[];
};

/* A file, warning or skip: it must be written even when its chunk is gone. */
struct note {
    uint64_t chunk;
    struct event *event;
};

/* The begin of an open call. */
struct slot {
    uint64_t order;
    struct event event;
    struct event *copy; /* instead, if the event points at anything */
};

struct window {
    uint64_t length_ns, latest_ns;
    size_t max_bytes, bytes;
    bool shortened; /* the last chunk to go went for want of room */
    struct tracker *tracker;
    struct encoder *encoder;
    struct kept_chunk *oldest, *newest;
    uint64_t first_chunk, next_chunk;
    VEC(struct note) notes;
    VEC(struct slot) slots;
    VEC(uint32_t) spare_slots;
    uint64_t order;
    uint32_t counter_count;

    /* Of the calls that the current event has ended: 1 + the latest chunk that one began in. */
    uint64_t ended_from;
};

static void drop_oldest(struct window *window)
{
    struct kept_chunk *oldest = window->oldest;

    window->oldest = oldest->next;
    window->bytes -= oldest->chunk.size;
    window->first_chunk++;
    free(oldest);
}

static void keep_chunk(void *context, const struct chunk *chunk)
{
    struct window *window = context;
    struct kept_chunk *kept = mem_alloc(1, sizeof *kept + chunk->size);

    kept->chunk = *chunk;
    kept->chunk.frame = memcpy(kept->frame, chunk->frame, chunk->size);
    *(window->oldest ? &window->newest->next : &window->oldest) = kept;
    window->newest = kept;
    window->bytes += chunk->size;
    window->next_chunk++;

    while (window->oldest != kept) {
        bool stale = window->oldest->chunk.end_ns + window->length_ns <= chunk->end_ns;

        if (!stale && window->bytes <= window->max_bytes)
            break;
        window->shortened = !stale;
        drop_oldest(window);
    }
}

static uintptr_t on_begin(void *context, const struct event *event, const struct call *call,
                          uintptr_t parent_token)
{
    struct window *window = context;
    bool flat = !event->probe.name && !event->probe.arg_count && !event->probe.counters;

    (void)call;
    (void)parent_token;
    if (!window->spare_slots.count) {
        vec_push(&window->spare_slots, (uint32_t)window->slots.count);
        vec_push(&window->slots, (struct slot){0});
    }
    uint32_t index = window->spare_slots.items[--window->spare_slots.count];
    struct slot *slot = &window->slots.items[index];
    slot->order = window->order++;
    slot->event = *event;
    slot->copy = flat ? NULL : event_copy(event, window->counter_count);
    return window->next_chunk << SLOT_BITS | index;
}

static void on_end(void *context, const struct call *call)
{
    struct window *window = context;
    uint64_t from = (call->token >> SLOT_BITS) + 1;

    if (call->outcome == CALL_ENDED && window->ended_from < from)
        window->ended_from = from;
    if (call->outcome == CALL_UNMATCHED || call->revived)
        return;

    struct slot *slot = &window->slots.items[call->token & SLOT_MASK];
    free(slot->copy);
    slot->copy = NULL;
    vec_push(&window->spare_slots, (uint32_t)(call->token & SLOT_MASK));
}

static void put(void *context, const struct event *event)
{
    struct window *window = context;
    uint64_t from = window->ended_from;

    window->ended_from = 0;
    if (window->latest_ns < event->time_ns)
        window->latest_ns = event->time_ns;
    switch (event->type) {
    case EVENT_PROBE:
        if (from && from <= window->next_chunk)
            encoder_note_began(window->encoder, window->next_chunk + 1 - from);
        break;
    case EVENT_START:
        window->counter_count = event->run->counter_count;
        break;
    case EVENT_FILE:
    case EVENT_SKIPPED:
    case EVENT_WARNING:
    case EVENT_NOTICE:
        if (window->notes.count < MAX_NOTES)
            vec_push(&window->notes, (struct note){window->next_chunk, event_copy(event, 0)});
        break;
    case EVENT_STOP:
        return;
    default:
        break;
    }
    encoder_put(window->encoder, event);
}

struct carried {
    const struct slot *slot;
    struct thread_info thread;
};

struct carried_calls {
    const struct window *window;
    VEC(struct carried) calls;
};

static void note_if_older(void *context, const struct call *call)
{
    struct carried_calls *found = context;
    const struct slot *slot = &found->window->slots.items[call->token & SLOT_MASK];

    if (call->token >> SLOT_BITS < found->window->first_chunk)
        vec_push(&found->calls, (struct carried){slot, *call->thread});
}

static int compare_carried(const void *a, const void *b)
{
    return COMPARE(((const struct carried *)a)->slot->order,
                   ((const struct carried *)b)->slot->order);
}

static void put_older_open_calls(const struct window *window, struct event_sink sink)
{
    struct carried_calls found = {.window = window};

    pair_each_open(tracker_pairer(window->tracker), note_if_older, &found);
    vec_sort(&found.calls, compare_carried);
    vec_each (call, &found.calls) {
        const struct thread_info *thread = &call->thread;

        event_put(&sink,
                  &(struct event){.type = EVENT_THREAD,
                                  .tid = thread->tid,
                                  .thread = {thread->pid, thread->name, thread->process_name}});
        event_put(&sink, call->slot->copy ? call->slot->copy : &call->slot->event);
    }
    vec_free(&found.calls);
}

static void warn_shortened(const struct window *window, struct event_sink sink)
{
    AUTO_FREE char *text =
        mem_printf("the window holds %s, not the %s of --last, because it filled its %zu MB; raise "
                   "--last-memory, or trace fewer scopes",
                   text_duration((double)(window->latest_ns - window->oldest->chunk.begin_ns)).text,
                   text_duration((double)window->length_ns).text, window->max_bytes >> 20);

    event_put(&sink,
              &(struct event){.type = EVENT_WARNING, .code = DIAG_WINDOW_SHORTENED, .text = text});
}

void window_write(struct window *window, struct recording_writer *writer)
{
    struct event_sink sink = recording_writer_sink(writer);

    encoder_flush(window->encoder);
    encoder_describe(window->encoder, window->oldest->chunk.begin_ns, sink);
    vec_each (note, &window->notes)
        if (note->chunk < window->first_chunk)
            event_put(&sink, note->event);
    if (window->shortened)
        warn_shortened(window, sink);
    put_older_open_calls(window, sink);
    for (const struct kept_chunk *kept = window->oldest; kept; kept = kept->next)
        recording_writer_splice(writer, &kept->chunk);
    event_put(&sink, &(struct event){.type = EVENT_STOP, .time_ns = window->latest_ns});
}

struct window *window_new(uint64_t length_ns, size_t max_bytes)
{
    struct window *window = mem_alloc(1, sizeof *window);

    window->length_ns = length_ns;
    window->max_bytes = max_bytes;
    window->encoder =
        encoder_new((struct chunk_sink){keep_chunk, window}, length_ns / STEPS_PER_WINDOW);
    window->tracker = tracker_new((struct tracker_client){window, on_begin, on_end, put});
    return window;
}

void window_free(struct window *window)
{
    if (!window)
        return;
    while (window->oldest)
        drop_oldest(window);
    vec_each (note, &window->notes)
        free(note->event);
    vec_each (slot, &window->slots)
        free(slot->copy);
    vec_free(&window->notes);
    vec_free(&window->slots);
    vec_free(&window->spare_slots);
    tracker_free(window->tracker);
    encoder_free(window->encoder);
    free(window);
}

struct event_sink window_sink(struct window *window)
{
    return tracker_sink(window->tracker);
}
