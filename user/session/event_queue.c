#include "session/event_queue.h"

#include <stdarg.h>

void event_queue_init(struct event_queue *queue)
{
    *queue = (struct event_queue){0};
    pthread_mutex_init(&queue->lock, NULL);
}

static void free_queued(struct queued_event *queued)
{
    free(queued->owned[0]);
    free(queued->owned[1]);
}

void event_queue_free(struct event_queue *queue)
{
    vec_each (queued, &queue->events)
        free_queued(queued);
    vec_free(&queue->events);
}

void event_queue_post(struct event_queue *queue, struct queued_event queued)
{
    pthread_mutex_lock(&queue->lock);
    vec_push(&queue->events, queued);
    pthread_mutex_unlock(&queue->lock);
}

void event_queue_say(struct event_queue *queue, enum event_type type, const char *format, ...)
{
    char line[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);

    char *text = mem_strdup(line);
    event_queue_post(queue,
                     (struct queued_event){.event = {.type = type, .text = text}, .owned = {text}});
}

void event_queue_skip(struct event_queue *queue, const char *name, const char *reason)
{
    struct queued_event queued = {.event.type = EVENT_SKIPPED,
                                  .owned = {mem_strdup(name), mem_strdup(reason)}};

    queued.event.skipped.name = queued.owned[0];
    queued.event.skipped.reason = queued.owned[1];
    event_queue_post(queue, queued);
}

void event_queue_deliver(struct event_queue *queue, struct decoder *decoder,
                         const struct event_sink *sink)
{
    pthread_mutex_lock(&queue->lock);
    struct queued_event *events = queue->events.items;
    size_t count = queue->events.count;
    queue->events.items = NULL;
    vec_free(&queue->events);
    pthread_mutex_unlock(&queue->lock);

    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i].event;

        if (events[i].marker_id)
            decode_add_marker(decoder, events[i].marker_id, event->scope,
                              event->info->flags & SCOPE_DYNAMIC);
        event_put(sink, event);
        free_queued(&events[i]);
    }
    free(events);
}
