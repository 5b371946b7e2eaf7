#include "session/event_queue.h"

#include <stdarg.h>

void outbox_init(struct outbox *outbox)
{
    *outbox = (struct outbox){0};
    pthread_mutex_init(&outbox->lock, NULL);
}

static void free_letter(struct letter *letter)
{
    free(letter->owned[0]);
    free(letter->owned[1]);
}

void outbox_free(struct outbox *outbox)
{
    vec_each (letter, &outbox->letters)
        free_letter(letter);
    vec_free(&outbox->letters);
}

void outbox_post(struct outbox *outbox, struct letter letter)
{
    pthread_mutex_lock(&outbox->lock);
    vec_push(&outbox->letters, letter);
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_say(struct outbox *outbox, enum event_type type, const char *format, ...)
{
    char line[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);

    char *text = mem_strdup(line);
    outbox_post(outbox, (struct letter){.event = {.type = type, .text = text}, .owned = {text}});
}

void outbox_skip(struct outbox *outbox, const char *name, const char *reason)
{
    struct letter letter = {.event.type = EVENT_SKIPPED,
                            .owned = {mem_strdup(name), mem_strdup(reason)}};

    letter.event.skipped.name = letter.owned[0];
    letter.event.skipped.reason = letter.owned[1];
    outbox_post(outbox, letter);
}

void outbox_deliver(struct outbox *outbox, struct decoder *decoder, const struct event_sink *sink)
{
    pthread_mutex_lock(&outbox->lock);
    struct letter *letters = outbox->letters.items;
    size_t count = outbox->letters.count;
    outbox->letters.items = NULL;
    vec_free(&outbox->letters);
    pthread_mutex_unlock(&outbox->lock);

    for (size_t i = 0; i < count; i++) {
        const struct event *event = &letters[i].event;

        if (letters[i].marker_id)
            decode_add_marker(decoder, letters[i].marker_id, event->scope,
                              event->info->flags & SCOPE_DYNAMIC);
        event_put(sink, event);
        free_letter(&letters[i]);
    }
    free(letters);
}
