#include "stacks/timed_queue.h"

#include "base/error.h"
#include "stream/event_copy.h"

#include <stdarg.h>
#include <string.h>

void timed_queue_init(struct timed_queue *queue)
{
    *queue = (struct timed_queue){0};
    pthread_mutex_init(&queue->lock, NULL);
}

void timed_queue_free(struct timed_queue *queue)
{
    vec_each (event, &queue->events)
        free(*event);
    vec_free(&queue->events);
    diagnostic_set_free(&queue->warned);
    pthread_mutex_destroy(&queue->lock);
}

void timed_queue_post(struct timed_queue *queue, const struct event *event)
{
    struct event *copy = event_copy(event, 0);

    pthread_mutex_lock(&queue->lock);
    vec_push(&queue->events, copy);
    pthread_mutex_unlock(&queue->lock);
}

void timed_queue_warn(struct timed_queue *queue, enum diagnostic code, const char *format, ...)
{
    struct error message;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    if (diagnostic_set_add(&queue->warned, message.text))
        timed_queue_post(
            queue, &(struct event){.type = EVENT_WARNING, .code = code, .text = message.text});
}

size_t timed_queue_count(struct timed_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    size_t count = queue->events.count;
    pthread_mutex_unlock(&queue->lock);
    return count;
}

void timed_queue_deliver(struct timed_queue *queue, uint64_t until_ns,
                         const struct event_sink *sink)
{
    VEC(struct event *) due = {0};

    pthread_mutex_lock(&queue->lock);
    struct event **all = queue->events.items;
    for (size_t i = 0; i < queue->events.count && all[i]->time_ns <= until_ns; i++)
        vec_push(&due, all[i]);
    queue->events.count -= due.count;
    if (due.count)
        memmove(all, all + due.count, queue->events.count * sizeof(struct event *));
    pthread_mutex_unlock(&queue->lock);

    vec_each (event, &due) {
        event_put(sink, *event);
        free(*event);
    }
    vec_free(&due);
}
