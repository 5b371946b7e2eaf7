#include "stream/event_copy.h"

#include "base/mem.h"

#include <string.h>

struct arena {
    char *start; /* NULL while measuring */
    size_t used;
};

/* While measuring, returns the original. */
static const void *keep(struct arena *arena, const void *bytes, size_t size)
{
    const size_t alignment = _Alignof(struct event);

    if (!bytes)
        return NULL;
    if (arena->start)
        bytes = memcpy(arena->start + arena->used, bytes, size);
    arena->used += (size + alignment - 1) / alignment * alignment;
    return bytes;
}

static void keep_text(struct arena *arena, const char **text)
{
    if (*text)
        *text = keep(arena, *text, strlen(*text) + 1);
}

static void keep_probe(struct arena *arena, struct event *event, uint32_t counter_count)
{
    keep_text(arena, &event->probe.name);
    event->probe.counters =
        keep(arena, event->probe.counters, counter_count * sizeof *event->probe.counters);
    if (!event->probe.arg_count)
        return;

    struct arg args[SCOPE_MAX_ARGS];
    for (uint32_t i = 0; i < event->probe.arg_count; i++) {
        args[i] = event->probe.args[i];
        if (args[i].type == ARG_STRING)
            keep_text(arena, &args[i].text);
    }
    const struct arg *kept = keep(arena, args, event->probe.arg_count * sizeof *args);
    event->probe.args = arena->start ? kept : NULL;
}

static void keep_run(struct arena *arena, struct event *event)
{
    struct run_info run = *event->run;

    keep_text(arena, &run.host);
    keep_text(arena, &run.kernel);
    keep_text(arena, &run.command_line);
    keep_text(arena, &run.target);
    for (uint32_t i = 0; i < run.counter_count; i++) {
        keep_text(arena, &run.counters[i].name);
        keep_text(arena, &run.counters[i].missing);
    }
    const struct run_info *kept = keep(arena, &run, sizeof run);
    event->run = arena->start ? kept : NULL;
}

static void keep_sample(struct arena *arena, struct event *event)
{
    struct thread_sample sample = *event->sample;

    keep_text(arena, &sample.thread_name);
    keep_text(arena, &sample.wait);
    keep_text(arena, &sample.waker);
    const struct thread_sample *kept = keep(arena, &sample, sizeof sample);
    event->sample = arena->start ? kept : NULL;
}

static void keep_threads(struct arena *arena, struct event *event)
{
    const struct thread_report *from = event->threads.items;

    event->threads.items = keep(arena, from, event->threads.count * sizeof *from);
    for (uint32_t i = 0; i < event->threads.count; i++) {
        struct thread_report thread = from[i];

        keep_text(arena, &thread.name);
        keep_text(arena, &thread.wait);
        if (arena->start)
            ((struct thread_report *)event->threads.items)[i] = thread;
    }
}

size_t event_copy_to(void *room, const struct event *event, uint32_t counter_count)
{
    struct arena arena = {room, sizeof *event};
    struct event copy = *event;

    switch (event->type) {
    case EVENT_PROBE:
        keep_probe(&arena, &copy, counter_count);
        break;
    case EVENT_START:
        keep_run(&arena, &copy);
        break;
    case EVENT_SAMPLE:
    case EVENT_WARNING:
    case EVENT_NOTICE:
        keep_text(&arena, &copy.text);
        break;
    case EVENT_THREAD:
        keep_text(&arena, &copy.thread.name);
        keep_text(&arena, &copy.thread.process_name);
        break;
    case EVENT_FILE:
        keep_text(&arena, &copy.file.path);
        keep_text(&arena, &copy.file.build_id);
        break;
    case EVENT_SKIPPED:
        keep_text(&arena, &copy.skipped.name);
        keep_text(&arena, &copy.skipped.reason);
        break;
    case EVENT_FRAME:
        keep_text(&arena, &copy.frame.info.function);
        keep_text(&arena, &copy.frame.info.file);
        keep_text(&arena, &copy.frame.info.module);
        break;
    case EVENT_STACK:
        copy.stack.info.frames =
            keep(&arena, copy.stack.info.frames, copy.stack.info.depth * sizeof(uint32_t));
        break;
    case EVENT_STACK_SAMPLE:
        keep_sample(&arena, &copy);
        break;
    case EVENT_THREAD_LIST:
        keep_threads(&arena, &copy);
        break;
    default:
        break;
    }
    if (room)
        *(struct event *)room = copy;
    return arena.used;
}

struct event *event_copy(const struct event *event, uint32_t counter_count)
{
    struct event *copy = mem_alloc(1, event_copy_to(NULL, event, counter_count));

    event_copy_to(copy, event, counter_count);
    return copy;
}
