#include "stream/stack_marks.h"

#include "base/clock.h"
#include "base/vec.h"

/* Waiting for their samples. Further ones are dropped, as if they were lost. */
#define MAX_MARKS (1U << 20)
/* A loss has no sure time, but ticks are less than this behind it. */
#define DOUBT_NS NS_PER_S
/* Where marks may be missing, only one this near to a sample is taken for its own. */
#define NEAR_NS (100 * 1000)

struct mark {
    uint64_t time_ns;
    uintptr_t token;
};

struct marked_thread {
    VEC(struct mark) marks;
    uint64_t doubtful_until_ns;
};

static struct marked_thread *thread_of(struct stack_marks *marks, uint32_t tid)
{
    struct marked_thread *thread = map_get(&marks->threads, tid, 0);

    if (!thread) {
        thread = mem_alloc(1, sizeof *thread);
        map_put(&marks->threads, tid, 0, thread);
    }
    return thread;
}

/* The index of the first mark at `time_ns` or later. */
static size_t first_from(const struct marked_thread *thread, uint64_t time_ns)
{
    size_t low = 0, high = thread->marks.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (thread->marks.items[middle].time_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void forget_before(struct stack_marks *marks, uint64_t time_ns)
{
    struct map kept = {0};

    map_each (entry, &marks->threads) {
        struct marked_thread *thread = entry->value;
        size_t gone = first_from(thread, time_ns);

        marks->count -= gone;
        thread->marks.count -= gone;
        for (size_t i = 0; gone && i < thread->marks.count; i++)
            thread->marks.items[i] = thread->marks.items[i + gone];
        if (thread->marks.count || thread->doubtful_until_ns > time_ns) {
            map_put(&kept, entry->a, 0, thread);
        } else {
            vec_free(&thread->marks);
            free(thread);
        }
    }
    map_free(&marks->threads);
    marks->threads = kept;
}

void stack_marks_put(struct stack_marks *marks, const struct event *event, uintptr_t token)
{
    bool taken = event->type == EVENT_STACK_TAKEN, full = marks->count >= MAX_MARKS;

    if (taken && !full) {
        struct marked_thread *thread = thread_of(marks, event->tid);

        vec_push(&thread->marks, (struct mark){event->time_ns, token});
        marks->count++;
    } else if (taken || (event->type == EVENT_LOSS && !event->tid)) {
        marks->doubtful_until_ns = marks->tick_ns + DOUBT_NS;
    } else if (event->type == EVENT_LOSS) {
        thread_of(marks, event->tid)->doubtful_until_ns = marks->tick_ns + DOUBT_NS;
    } else if (event->type == EVENT_STACK_TICK) {
        forget_before(marks, event->time_ns);
    } else if (event->type == EVENT_TICK) {
        marks->tick_ns = event->time_ns;
    } else if (event->type == EVENT_START) {
        stack_marks_free(marks);
        marks->tick_ns = event->time_ns;
    }
}

uintptr_t stack_marks_find(struct stack_marks *marks, const struct thread_sample *sample,
                           uintptr_t open_token)
{
    const struct marked_thread *thread = map_get(&marks->threads, sample->tid, 0);
    size_t at = thread ? first_from(thread, sample->end_ns) : 0;
    const struct mark *mark = thread && at < thread->marks.count ? &thread->marks.items[at] : NULL;
    bool doubtful = sample->end_ns < marks->doubtful_until_ns ||
                    (thread && sample->end_ns < thread->doubtful_until_ns);

    if (doubtful && (!mark || mark->time_ns - sample->end_ns > NEAR_NS))
        return 0;
    return mark ? mark->token : open_token;
}

void stack_marks_free(struct stack_marks *marks)
{
    forget_before(marks, UINT64_MAX);
    map_each (entry, &marks->threads)
        vec_free(&((struct marked_thread *)entry->value)->marks);
    map_free_values(&marks->threads);
    *marks = (struct stack_marks){0};
}
