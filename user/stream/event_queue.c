#include "stream/event_queue.h"

#include <stdarg.h>

void event_queue_init(struct event_queue *queue)
{
    *queue = (struct event_queue){0};
    pthread_mutex_init(&queue->lock, NULL);
}

void queued_events_free(struct queued_events *events)
{
    vec_each (queued, events) {
        free(queued->owned[0]);
        free(queued->owned[1]);
    }
    vec_free(events);
}

void event_queue_free(struct event_queue *queue)
{
    queued_events_free(&queue->waiting);
}

void event_queue_post(struct event_queue *queue, struct queued_event queued)
{
    pthread_mutex_lock(&queue->lock);
    vec_push(&queue->waiting, queued);
    pthread_mutex_unlock(&queue->lock);
}

static void __attribute__((format(printf, 3, 0)))
say(struct event_queue *queue, struct event event, const char *format, va_list args)
{
    char line[2048];

    vsnprintf(line, sizeof line, format, args);
    char *text = mem_strdup(line);
    event.text = text;
    event_queue_post(queue, (struct queued_event){.event = event, .owned = {text}});
}

void event_queue_warn(struct event_queue *queue, enum diagnostic code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(queue, (struct event){.type = EVENT_WARNING, .code = code}, format, args);
    va_end(args);
}

void event_queue_notice(struct event_queue *queue, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(queue, (struct event){.type = EVENT_NOTICE}, format, args);
    va_end(args);
}

void event_queue_skip(struct event_queue *queue, enum diagnostic code, const char *name,
                      const char *reason)
{
    struct queued_event queued = {.event = {.type = EVENT_SKIPPED, .code = code},
                                  .owned = {mem_strdup(name), mem_strdup(reason)}};

    queued.event.skipped.name = queued.owned[0];
    queued.event.skipped.reason = queued.owned[1];
    event_queue_post(queue, queued);
}

struct queued_events event_queue_take(struct event_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct queued_events taken = queue->waiting;
    queue->waiting = (struct queued_events){0};
    pthread_mutex_unlock(&queue->lock);
    return taken;
}
