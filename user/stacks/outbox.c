#include "stacks/outbox.h"

#include "base/error.h"
#include "stream/event_copy.h"

#include <stdarg.h>
#include <string.h>

void outbox_init(struct outbox *outbox)
{
    *outbox = (struct outbox){0};
    pthread_mutex_init(&outbox->lock, NULL);
}

void outbox_free(struct outbox *outbox)
{
    vec_each (event, &outbox->events)
        free(*event);
    vec_free(&outbox->events);
    diagnostic_set_free(&outbox->warned);
    pthread_mutex_destroy(&outbox->lock);
}

void outbox_post(struct outbox *outbox, const struct event *event)
{
    struct event *copy = event_copy(event, 0);

    pthread_mutex_lock(&outbox->lock);
    vec_push(&outbox->events, copy);
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_warn(struct outbox *outbox, enum diagnostic code, const char *format, ...)
{
    struct error message;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    if (diagnostic_set_add(&outbox->warned, message.text))
        outbox_post(outbox,
                    &(struct event){.type = EVENT_WARNING, .code = code, .text = message.text});
}

size_t outbox_count(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    size_t count = outbox->events.count;
    pthread_mutex_unlock(&outbox->lock);
    return count;
}

void outbox_deliver(struct outbox *outbox, uint64_t until_ns, const struct event_sink *sink)
{
    VEC(struct event *) due = {0};

    pthread_mutex_lock(&outbox->lock);
    struct event **all = outbox->events.items;
    for (size_t i = 0; i < outbox->events.count && all[i]->time_ns <= until_ns; i++)
        vec_push(&due, all[i]);
    outbox->events.count -= due.count;
    if (due.count)
        memmove(all, all + due.count, outbox->events.count * sizeof(struct event *));
    pthread_mutex_unlock(&outbox->lock);

    vec_each (event, &due) {
        event_put(sink, *event);
        free(*event);
    }
    vec_free(&due);
}
