#include "recording/decode.h"

#include "base/macros.h"
#include "base/vec.h"
#include "recording/descriptions.h"
#include "recording/stack_records.h"
#include "stream/event_copy.h"
#include "stream/hits.h"

struct seen_thread {
    uint32_t tid;
    bool described;
    uint64_t chunk; /* the last that it was used in */
    struct thread_base base;
};

/* Ids must count up from 0 even when a hole took some descriptions with it. */
struct seen_scope {
    uint32_t id;
    bool described;
    uint8_t state; /* enum recap_state */
};

#define MEMO_BITS 12

/* A short hit is one with no field but a frame and a key, and no number of over two bytes. Nearly
 * all are, and the same few hundred come again and again, so what their bytes mean is remembered.
 */
struct short_hit {
    uint64_t bytes; /* from its tag on, and zeroes */
    uint64_t head;  /* of its event: the type, role, cost, flags and scope */
    uint64_t frame_step, key_step;
};

struct chunk_decoder {
    struct chunk_cursor records, numbers;
    struct seen_thread *thread;
    struct event_sink sink;
    struct decoder_status status;
    uint64_t chunk; /* counts up from 1 */
    uint32_t history, counter_count, scope_count;
    enum diagnostic code; /* of the next event */
    uint8_t flags;        /* the same */
    bool skip_probe, costs_known;
    VEC(struct seen_scope) scopes; /* by the file's id; the capacity is the count */
    struct scope_reading scope;
    struct map threads;
    struct stack_reading stacks;
    struct event *start, stop;
    struct hit_array hits;
    uint64_t shape_masks[256]; /* by shape_index(): the bytes that are the hit's */
    uint8_t shape_sizes[256];
    struct short_hit memo[1 << MEMO_BITS];
};

static bool is_bad(const struct chunk_decoder *decoder)
{
    return decoder->records.bad || decoder->numbers.bad;
}

static inline struct seen_scope *find_scope(const struct chunk_decoder *decoder, uint32_t id)
{
    bool known = id < decoder->scopes.capacity && decoder->scopes.items[id].described;

    return known ? &decoder->scopes.items[id] : NULL;
}

/* Delivers the description unless it is known. Returns NULL if it is malformed. */
static struct seen_scope *learn_scope(struct chunk_decoder *decoder, struct event *event)
{
    uint32_t id = get_scope(&decoder->records, &decoder->scope);

    if (is_bad(decoder))
        return NULL;

    vec_reserve(&decoder->scopes, (size_t)id + 1);
    struct seen_scope *scope = &decoder->scopes.items[id];
    if (!scope->described) {
        *scope = (struct seen_scope){.id = decoder->scope_count++, .described = true};
        struct event described = *event;
        described.type = EVENT_SCOPE;
        described.scope = scope->id;
        described.info = &decoder->scope.info;
        event_put(&decoder->sink, &described);
    }
    return scope;
}

static void change_scope(struct chunk_decoder *decoder, struct seen_scope *scope,
                         struct event *event, enum event_type type)
{
    scope->state = recap_state_after(scope->state, type);
    event->type = type;
    event->scope = scope->id;
    event_put(&decoder->sink, event);
}

static void switch_thread(struct chunk_decoder *decoder, uint32_t tid)
{
    struct seen_thread *thread = map_get(&decoder->threads, tid, 0);

    if (!thread) {
        thread = mem_alloc(1, sizeof *thread);
        thread->tid = tid;
        map_put(&decoder->threads, tid, 0, thread);
    }
    if (thread->chunk != decoder->chunk)
        thread->base = (struct thread_base){0};
    thread->chunk = decoder->chunk;
    decoder->thread = thread;
}

static inline void stamp(struct chunk_decoder *decoder, struct event *event)
{
    event->tid = decoder->thread->tid;
    event->time_ns = decoder->thread->base.time_ns += get_number(&decoder->numbers);
    if (decoder->status.latest_ns < event->time_ns)
        decoder->status.latest_ns = event->time_ns;
}

static uint32_t get_args(struct chunk_decoder *decoder, struct arg *args)
{
    uint32_t count = get_at_most(&decoder->records, SCOPE_MAX_ARGS);

    for (uint32_t i = 0; i < count; i++) {
        struct arg *arg = &args[i];

        *arg = (struct arg){.type = get_at_most(&decoder->records, ARG_STRING)};
        if (arg->type == ARG_STRING)
            arg->text = get_text(&decoder->records);
        else if (arg->type == ARG_SIGNED)
            arg->u = unzigzag(get_number(&decoder->numbers));
        else if (arg->type == ARG_DOUBLE)
            arg->u = __builtin_bswap64(get_number(&decoder->numbers));
        else if (arg->type != ARG_MISSING)
            arg->u = get_number(&decoder->numbers);
    }
    return count;
}

static const struct counter_reading *get_counters(struct chunk_decoder *decoder)
{
    struct counter_reading *readings = decoder->thread->base.counters;
    uint64_t enabled_step = 0;

    for (uint32_t i = 0; i < decoder->counter_count; i++) {
        readings[i].count += unzigzag(get_number(&decoder->numbers));
        enabled_step += unzigzag(get_number(&decoder->numbers));
        readings[i].enabled_ns += enabled_step;
        readings[i].running_ns += enabled_step + unzigzag(get_number(&decoder->numbers));
    }
    return readings;
}

static inline void get_probe(struct chunk_decoder *decoder, unsigned fields)
{
    struct chunk_cursor *in = &decoder->records;
    struct thread_base *base = &decoder->thread->base;
    struct arg args[SCOPE_MAX_ARGS];
    struct event event = {.type = EVENT_PROBE};
    uint64_t before_ns = base->time_ns;
    unsigned role_and_cost = in->at < in->end ? *in->at++ : UINT8_MAX;

    stamp(decoder, &event);
    event.role = (uint8_t)(role_and_cost >> 3);
    event.cost = role_and_cost & 7;
    event.scope = get_at_most(in, UINT32_MAX);
    if (fields & FIELD_FRAME)
        base->frame += unzigzag(get_number(in));
    if (fields & FIELD_KEY)
        base->key += unzigzag(get_number(in));
    if (fields & FIELD_GOROUTINE)
        base->goroutine += unzigzag(get_number(in));
    event.probe.frame = base->frame;
    event.probe.key = base->key;
    event.probe.goroutine = base->goroutine;
    if (fields & FIELD_FLAGS)
        event.flags = (uint8_t)get_at_most(in, UINT8_MAX);
    if (fields & FIELD_NAME)
        event.probe.name = get_text(in);
    if (fields & FIELD_ARGS) {
        event.probe.arg_count = get_args(decoder, args);
        event.probe.args = args;
    }
    if (fields & FIELD_COUNTERS)
        event.probe.counters = get_counters(decoder);

    const struct seen_scope *scope = find_scope(decoder, event.scope);
    if (event.role >= ROLE_COUNT || event.cost >= COST_COUNT)
        in->bad = true;
    if (is_bad(decoder))
        return;
    event.scope = scope ? scope->id : UINT32_MAX;
    if (decoder->skip_probe) {
        decoder->skip_probe = false;
        event.role = ROLE_NONE;
    }
    decoder->status.hits++;
    if (!hit_is_plain(&event) || event.time_ns < before_ns)
        hit_array_flush(&decoder->hits, &decoder->sink, NULL);
    if (hit_is_plain(&event))
        hit_array_add(&decoder->hits, &event);
    else
        event_put(&decoder->sink, &event);
}

/* Gathers what decides a short hit's shape: FIELD_FRAME and FIELD_KEY, and above them the top bits
 * of the six bytes after the role. */
static inline size_t shape_index(uint64_t bytes)
{
    return (bytes & UINT64_C(0x8080808080800003)) * UINT64_C(0x0100000810204081) >> 56;
}

/* 0 if it is no short hit. */
static uint8_t shape_size(unsigned index)
{
    uint8_t size = 2;

    for (int left = 1 + __builtin_popcount(index & (FIELD_FRAME | FIELD_KEY)); left; left--) {
        if ((index >> size & 3) == 3)
            return 0;
        size += 1 + (index >> size & 1);
    }
    return size;
}

/* `home` has other bytes. Returns NULL if these are no short hit. */
static NEVER_INLINE const struct short_hit *recall(struct chunk_decoder *decoder, size_t home,
                                                   uint64_t bytes)
{
    struct short_hit *first = &decoder->memo[home], *second = &decoder->memo[home ^ 1];
    const uint8_t *record = (const uint8_t *)&bytes;
    struct chunk_cursor in = {record + 2, record + sizeof bytes, false};

    if (second->bytes == bytes)
        return second;
    const struct seen_scope *scope = find_scope(decoder, (uint32_t)get_number(&in));
    struct event hit = {.type = EVENT_PROBE, .role = record[1] >> 3, .cost = record[1] & 7};

    if ((record[0] & ~(FIELD_FRAME | FIELD_KEY)) != RECORD_PROBE || !scope ||
        hit.role >= ROLE_COUNT || hit.cost >= COST_COUNT || !hit_is_plain(&hit))
        return NULL;
    struct short_hit *learnt = first->head ? second : first;

    learnt->bytes = bytes;
    learnt->head = hit_head(hit.role, hit.cost, scope->id);
    learnt->frame_step = record[0] & FIELD_FRAME ? unzigzag(get_number(&in)) : 0;
    learnt->key_step = record[0] & FIELD_KEY ? unzigzag(get_number(&in)) : 0;
    return learnt;
}

/* Does what get_probe() would for a run of short hits. How many bytes each number has is a toss-up,
 * so no branch depends on it. Stops before any other record, or when the array is full. */
static NEVER_INLINE void get_short_hits(struct chunk_decoder *decoder)
{
    struct thread_base *base = &decoder->thread->base;
    const uint8_t *at = decoder->records.at, *number = decoder->numbers.at;
    const uint32_t tid = decoder->thread->tid;
    uint64_t time_ns = base->time_ns, frame = base->frame, key = base->key;
    size_t room = min_u64((size_t)(decoder->records.end - at) / sizeof(uint64_t),
                          (size_t)(decoder->numbers.end - number) / 2);
    struct event *first = decoder->hits.items + decoder->hits.count, *hit = first;

    if (base->goroutine || time_ns > INT64_MAX || decoder->skip_probe)
        return;
    for (struct event *full = first + min_u64(room, EVENT_MAX_HITS - decoder->hits.count);
         hit < full; hit++) {
        uint64_t bytes;

        memcpy(&bytes, at, sizeof bytes);
        size_t shape = shape_index(bytes);
        bytes &= decoder->shape_masks[shape];

        size_t home = bytes * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MEMO_BITS);
        const struct short_hit *known = &decoder->memo[home];
        uint64_t low = number[0], long_step = low >> 7, high = number[1] & (0 - long_step);

        if (unlikely(high >= 0x80) ||
            (unlikely(known->bytes != bytes) && !(known = recall(decoder, home, bytes))))
            break;
        at += decoder->shape_sizes[shape];
        number += 1 + long_step;
        hit_start(hit, known->head, tid, time_ns += (low & 0x7f) + (high << 7));
        hit->probe.frame = frame += known->frame_step;
        hit->probe.key = key += known->key_step;
    }
    decoder->records.at = at;
    decoder->numbers.at = number;
    base->time_ns = time_ns;
    base->frame = frame;
    base->key = key;
    decoder->hits.count += (uint32_t)(hit - first);
    decoder->status.hits += (uint64_t)(hit - first);
    decoder->status.latest_ns = max_u64(decoder->status.latest_ns, time_ns);
}

/* Returns whether the event is still to be delivered. */
static bool get_fields(struct chunk_decoder *decoder, struct event *event)
{
    struct chunk_cursor *in = &decoder->records;
    struct seen_scope *scope;

    switch (event->type) {
    case EVENT_OFF_CPU:
        event->off_cpu.blocked_ns = get_number(&decoder->numbers);
        event->off_cpu.runqueue_ns = get_number(&decoder->numbers);
        return true;
    case EVENT_SAMPLE:
    case EVENT_WARNING:
    case EVENT_NOTICE:
        event->text = get_text(in);
        return true;
    case EVENT_LOSS:
        event->lost = get_number(in);
        decoder->status.hits += event->lost;
        return true;
    case EVENT_THREAD:
        get_thread(in, event);
        decoder->thread->described = true;
        return true;
    case EVENT_THREAD_END:
        free(map_remove(&decoder->threads, event->tid, 0));
        decoder->thread = NULL;
        return true;
    case EVENT_SCOPE:
        learn_scope(decoder, event);
        return false;
    case EVENT_SCOPE_MOVED:
    case EVENT_SCOPE_DETACHED:
    case EVENT_SCOPE_PAUSED:
    case EVENT_SCOPE_RESUMED:
    case EVENT_SCOPE_PATCHED:
    case EVENT_SCOPE_UNPATCHED:
        scope = find_scope(decoder, get_at_most(in, UINT32_MAX));
        if (scope && !is_bad(decoder))
            change_scope(decoder, scope, event, event->type);
        return false;
    case EVENT_TICK:
        return true;
    case EVENT_START:
        get_run(in, &(struct run_info){0});
        return false;
    case EVENT_STOP:
        decoder->stop = *event;
        decoder->status.stop = &decoder->stop;
        return false;
    case EVENT_FILE:
        event->file.path = get_text(in);
        event->file.build_id = get_text_or_null(in);
        return true;
    case EVENT_COSTS:
        get_costs(in, event);
        decoder->costs_known = true;
        return true;
    case EVENT_OVERHEAD:
        event->overhead.probe_ns = get_number(in);
        event->overhead.target_ns = get_number(in);
        return true;
    case EVENT_SKIPPED:
        event->skipped.name = get_text(in);
        event->skipped.reason = get_text(in);
        return true;
    default:
        in->bad |= !event_is_of_stacks(event);
        stack_records_get(&decoder->stacks, in, &decoder->numbers, event);
        return true;
    }
}

/* Delivers the changes of state that were in chunks which are gone. */
static void get_scope_recap(struct chunk_decoder *decoder)
{
    struct event event = {0};
    struct seen_scope *scope = learn_scope(decoder, &event);
    uint64_t state = get_number(&decoder->records);

    for (size_t i = 0; scope && !is_bad(decoder) && i < ARRAY_LEN(scope_changes); i++) {
        const struct scope_change *change = &scope_changes[i];

        if ((state ^ scope->state) & change->bit && change->sets == !!(state & change->bit))
            change_scope(decoder, scope, &event, change->type);
    }
}

static void get_recap(struct chunk_decoder *decoder, unsigned tag)
{
    struct chunk_cursor *in = &decoder->records;
    struct event event = {0};
    bool *known = NULL;

    if (tag == RECORD_RECAP_RUN) {
        get_number(in);
        get_run(in, &(struct run_info){0});
    } else if (tag == RECORD_RECAP_COSTS) {
        get_costs(in, &event);
        known = &decoder->costs_known;
    } else if (tag == RECORD_RECAP_THREAD && decoder->thread) {
        get_thread(in, &event);
        event.tid = decoder->thread->tid;
        known = &decoder->thread->described;
    } else if (tag == RECORD_RECAP_SCOPE) {
        get_scope_recap(decoder);
    } else {
        in->bad = true;
    }
    if (known && !*known && !in->bad) {
        *known = true;
        event_put(&decoder->sink, &event);
    }
}

bool chunk_decoder_run(struct chunk_decoder *decoder, struct event_sink sink)
{
    struct chunk_cursor *in = &decoder->records;

    decoder->sink = sink;
    while (in->at < in->end && !is_bad(decoder) && !decoder->status.stop) {
        unsigned tag = *in->at++;

        if (!(tag & RECORD_PROBE) || hit_array_is_full(&decoder->hits))
            hit_array_flush(&decoder->hits, &sink, NULL);
        if (tag & RECORD_PROBE && decoder->thread) {
            get_probe(decoder, tag);
            if (!is_bad(decoder))
                get_short_hits(decoder);
        } else if (tag == RECORD_SWITCH) {
            switch_thread(decoder, get_at_most(in, UINT32_MAX));
        } else if (tag == RECORD_BEGAN) {
            decoder->skip_probe = get_number(in) > decoder->history;
        } else if (tag == RECORD_CODE) {
            decoder->code = diagnostic_find(get_text(in));
        } else if (tag == RECORD_FLAGS) {
            decoder->flags = (uint8_t)get_at_most(in, UINT8_MAX);
        } else if (tag < RECORD_SWITCH && decoder->thread) {
            struct event event = {
                .type = (uint8_t)tag, .flags = decoder->flags, .code = decoder->code};

            decoder->flags = 0;
            decoder->code = DIAG_NONE;
            if (tag != EVENT_FRAME && tag != EVENT_STACK)
                stamp(decoder, &event);
            if (get_fields(decoder, &event) && !is_bad(decoder))
                event_put(&sink, &event);
        } else {
            get_recap(decoder, tag);
        }
    }
    hit_array_flush(&decoder->hits, &sink, NULL);
    return !is_bad(decoder);
}

/* Each chunk opens with the run: the first as EVENT_START, the others as a recap. */
static bool find_start(struct chunk_decoder *decoder)
{
    struct chunk_cursor in = decoder->records, numbers = decoder->numbers;
    struct run_info run = {0};
    struct event start = {.type = EVENT_START, .run = &run};
    uint64_t tag = get_number(&in);

    if (tag == RECORD_RECAP_RUN) {
        start.time_ns = get_number(&in);
    } else if (tag == RECORD_SWITCH) {
        start.tid = get_at_most(&in, UINT32_MAX);
        start.time_ns = get_number(&numbers);
        if (get_number(&in) != EVENT_START)
            return false;
    } else {
        return false;
    }
    get_run(&in, &run);
    if (in.bad || numbers.bad)
        return false;
    decoder->status.start = decoder->start = event_copy(&start, 0);
    decoder->status.latest_ns = start.time_ns;
    decoder->counter_count = run.counter_count;
    return true;
}

bool chunk_decoder_load(struct chunk_decoder *decoder, const uint8_t *payload, size_t size,
                        uint32_t history, uint64_t *begin_ns)
{
    struct chunk_cursor in = {payload, payload + size, false};

    *begin_ns = get_number(&in);
    uint64_t records_size = get_number(&in);
    if (in.bad || records_size > (size_t)(in.end - in.at))
        return false;
    decoder->records = (struct chunk_cursor){in.at, in.at + records_size, false};
    decoder->numbers = (struct chunk_cursor){in.at + records_size, in.end, false};
    decoder->history = history;
    decoder->stacks.last_end_ns = decoder->flags = 0;
    decoder->thread = NULL;
    decoder->skip_probe = false;
    decoder->code = DIAG_NONE;
    decoder->chunk++;
    return decoder->start || find_start(decoder);
}

void chunk_decoder_hole(struct chunk_decoder *decoder, uint64_t hits, struct event_sink sink)
{
    event_put(&sink, &(struct event){.type = EVENT_LOSS, .lost = hits});

    /* Threads may have ended or been renamed meanwhile; recaps describe those that go on. */
    map_free_values(&decoder->threads);
    decoder->threads = (struct map){0};
    decoder->thread = NULL;
    decoder->costs_known = false;
    decoder->status.hits += hits;
}

const struct decoder_status *chunk_decoder_status(const struct chunk_decoder *decoder)
{
    return &decoder->status;
}

struct chunk_decoder *chunk_decoder_new(void)
{
    struct chunk_decoder *decoder = mem_alloc(1, sizeof *decoder);

    for (unsigned i = 0; i < ARRAY_LEN(decoder->shape_sizes); i++) {
        uint8_t size = decoder->shape_sizes[i] = shape_size(i);

        decoder->shape_masks[i] = size ? UINT64_MAX >> (64 - 8 * size) : 0;
    }
    /* No bytes at all, which any other record is masked to, must not look remembered. */
    decoder->memo[0].bytes = decoder->memo[1].bytes = UINT64_MAX;
    return decoder;
}

void chunk_decoder_free(struct chunk_decoder *decoder)
{
    if (!decoder)
        return;
    map_free_values(&decoder->threads);
    vec_free(&decoder->scopes);
    vec_free(&decoder->scope.tails);
    stack_reading_free(&decoder->stacks);
    free(decoder->start);
    free(decoder);
}
