#include "recording/stack_records.h"

enum frame_flag {
    FRAME_IS_INLINED = 1 << 0,
    FRAME_IS_PROBE_COST = 1 << 1,
};

/* A description has no thread and no time, so its tag is followed by its fields alone. */
static void describe_frame(struct stack_table *table, uint64_t chunk, struct chunk_column *out,
                           uint32_t id)
{
    struct described *described = stack_table_frame(table, id);

    if (!described || described->note == chunk)
        return;
    const struct frame_info *frame = &described->event->frame.info;
    described->note = chunk;
    put_tag(out, EVENT_FRAME);
    put_number(out, id);
    put_text(out, frame->function);
    put_text(out, frame->file);
    put_text(out, frame->module);
    put_number(out, frame->line);
    put_number(out, frame->kind);
    put_number(out, (frame->inlined ? FRAME_IS_INLINED : 0) |
                        (frame->probe_cost ? FRAME_IS_PROBE_COST : 0));
}

static void describe_stack(struct stack_table *table, uint64_t chunk, struct chunk_column *out,
                           uint32_t id)
{
    struct described *described = stack_table_stack(table, id);

    if (!described || described->note == chunk)
        return;
    const struct stack_info *stack = &described->event->stack.info;
    /* A list of very many deep stacks must still fit in a chunk, if need be without their frames.
     */
    uint32_t depth = column_size(out) < RECORDING_MAX_PAYLOAD / 2 ? stack->depth : 0;

    described->note = depth ? chunk : 0;
    for (uint32_t i = 0; i < depth; i++)
        describe_frame(table, chunk, out, stack->frames[i]);
    put_tag(out, EVENT_STACK);
    put_number(out, id);
    put_number(out, stack->complete && depth);
    put_number(out, depth);
    for (uint32_t i = 0; i < depth; i++) {
        reserve(out, 0);
        put_number(out, stack->frames[i]);
    }
}

void stack_records_describe(struct stack_table *table, uint64_t chunk, struct chunk_column *records,
                            const struct event *event)
{
    if (event->type == EVENT_STACK_SAMPLE) {
        describe_stack(table, chunk, records, event->sample->stack);
        describe_stack(table, chunk, records, event->sample->waker_stack);
    }
    for (uint32_t i = 0; event->type == EVENT_THREAD_LIST && i < event->threads.count; i++)
        describe_stack(table, chunk, records, event->threads.items[i].stack);
}

static void put_sample(struct chunk_column *out, struct chunk_column *numbers,
                       const struct thread_sample *sample, uint64_t *last_end_ns)
{
    put_number(out, sample->pid);
    put_number(out, sample->tid);
    put_text(out, sample->thread_name);
    put_number(out, sample->state);
    put_number(out, sample->under_way);
    put_number(out, sample->stack);
    put_text(out, sample->wait);
    put_text(out, sample->waker);
    put_number(out, sample->waker_stack);
    put_change(numbers, last_end_ns, sample->end_ns);
    put_number(numbers, sample->length_ns);
    put_number(numbers, zigzag(sample->weight_ns - sample->length_ns));
}

static void put_threads(struct chunk_column *out, struct chunk_column *numbers,
                        const struct event *event)
{
    uint32_t count =
        event->threads.count < STACK_MAX_THREADS ? event->threads.count : STACK_MAX_THREADS;

    put_number(out, count);
    for (const struct thread_report *thread = event->threads.items; count--; thread++) {
        put_number(out, thread->pid);
        put_number(out, thread->tid);
        put_text(out, thread->name);
        put_number(out, thread->state);
        put_text(out, thread->wait);
        put_number(out, thread->stack);
        put_number(out, thread->held_by);
        reserve(numbers, 0);
        put_number(numbers, thread->waited_ns);
    }
}

void stack_records_put(struct chunk_column *records, struct chunk_column *numbers,
                       const struct event *event, uint64_t *last_end_ns)
{
    if (event->type == EVENT_STACK_SAMPLE)
        put_sample(records, numbers, event->sample, last_end_ns);
    else if (event->type == EVENT_THREAD_LIST)
        put_threads(records, numbers, event);
    else if (event->type == EVENT_STACK_LOSS)
        put_number(records, event->lost);
}

static uint32_t get_id(struct chunk_cursor *in)
{
    return get_at_most(in, STACK_MAX_ID - 1);
}

static void get_frame(struct chunk_cursor *in, struct event *event)
{
    struct frame_info *frame = &event->frame.info;

    event->frame.id = get_id(in);
    frame->function = get_text(in);
    frame->file = get_text_or_null(in);
    frame->module = get_text_or_null(in);
    frame->line = get_at_most(in, UINT32_MAX);
    frame->kind = (uint8_t)get_at_most(in, FRAME_KIND_COUNT - 1);

    uint64_t flags = get_number(in);
    frame->inlined = flags & FRAME_IS_INLINED;
    frame->probe_cost = flags & FRAME_IS_PROBE_COST;
}

static void get_stack(struct stack_reading *reading, struct chunk_cursor *in, struct event *event)
{
    event->stack.id = get_id(in);
    event->stack.info.complete = get_at_most(in, 1);
    event->stack.info.depth = get_at_most(in, STACK_MAX_DEPTH);
    for (reading->frames.count = 0; reading->frames.count < event->stack.info.depth;)
        vec_push(&reading->frames, get_id(in));
    event->stack.info.frames = reading->frames.items;
}

static void get_sample(struct stack_reading *reading, struct chunk_cursor *in,
                       struct chunk_cursor *numbers)
{
    struct thread_sample *sample = &reading->sample;

    sample->pid = get_at_most(in, UINT32_MAX);
    sample->tid = get_at_most(in, UINT32_MAX);
    sample->thread_name = get_text(in);
    sample->state = (uint8_t)get_at_most(in, THREAD_STATE_COUNT - 1);
    sample->under_way = get_at_most(in, 1);
    sample->stack = get_id(in);
    sample->wait = get_text_or_null(in);
    sample->waker = get_text_or_null(in);
    sample->waker_stack = get_id(in);
    sample->end_ns = reading->last_end_ns += unzigzag(get_number(numbers));
    sample->length_ns = get_number(numbers);
    sample->weight_ns = sample->length_ns + unzigzag(get_number(numbers));
}

static void get_threads(struct stack_reading *reading, struct chunk_cursor *in,
                        struct chunk_cursor *numbers, struct event *event)
{
    uint32_t count = get_at_most(in, STACK_MAX_THREADS);

    for (reading->threads.count = 0; reading->threads.count < count && !in->bad;) {
        struct thread_report thread = {0};

        thread.pid = get_at_most(in, UINT32_MAX);
        thread.tid = get_at_most(in, UINT32_MAX);
        thread.name = get_text(in);
        thread.state = (uint8_t)get_at_most(in, THREAD_STATE_COUNT - 1);
        thread.wait = get_text_or_null(in);
        thread.stack = get_id(in);
        thread.held_by = get_at_most(in, UINT32_MAX);
        thread.waited_ns = get_number(numbers);
        vec_push(&reading->threads, thread);
    }
    event->threads.items = reading->threads.items;
    event->threads.count = (uint32_t)reading->threads.count;
}

void stack_records_get(struct stack_reading *reading, struct chunk_cursor *records,
                       struct chunk_cursor *numbers, struct event *event)
{
    if (event->type == EVENT_FRAME) {
        get_frame(records, event);
    } else if (event->type == EVENT_STACK) {
        get_stack(reading, records, event);
    } else if (event->type == EVENT_STACK_SAMPLE) {
        get_sample(reading, records, numbers);
        event->sample = &reading->sample;
    } else if (event->type == EVENT_THREAD_LIST) {
        get_threads(reading, records, numbers, event);
    } else if (event->type == EVENT_STACK_LOSS) {
        event->lost = get_number(records);
    }
}

void stack_reading_free(struct stack_reading *reading)
{
    vec_free(&reading->frames);
    vec_free(&reading->threads);
}
