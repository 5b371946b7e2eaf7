#include "recording/encode.h"

#include "base/macros.h"
#include "base/vec.h"
#include "recording/descriptions.h"
#include "recording/stack_records.h"
#include "stream/event_copy.h"

#include <zstd.h>

/* Small enough to stay in the cache and to make a damaged chunk a small loss. */
#define CHUNK_BYTES (512U << 10)

struct known_thread {
    uint32_t tid;
    uint64_t chunk; /* the last that it was used in */
    struct event *description;
    struct thread_base base;
};

struct known_scope {
    struct scope_info *info;
    uint64_t chunk;
    uint8_t state; /* enum recap_state */
};

struct encoder {
    struct chunk_column records, numbers;
    struct known_thread *thread; /* of the last record */
    uint64_t chunk;              /* counts up from 1 */
    uint64_t hits, lost, samples, begin_ns, latest_ns, flush_ns;
    uint32_t counter_count;
    VEC(struct known_scope) scopes;
    struct map threads;
    struct stack_table stacks;
    uint64_t last_sample_ns;
    struct event *start, *costs;
    struct chunk_sink sink;
    ZSTD_CCtx *zstd;
    VEC(uint8_t) frame;
};

static void begin_chunk(struct encoder *encoder)
{
    struct chunk_column *out = &encoder->records;

    encoder->begin_ns = encoder->latest_ns;
    if (encoder->start) {
        put_tag(out, RECORD_RECAP_RUN);
        put_number(out, encoder->start->time_ns);
        put_run(out, encoder->start->run, ""); /* it may be long, and no figure needs it */
    }
    if (encoder->costs) {
        put_tag(out, RECORD_RECAP_COSTS);
        put_costs(out, encoder->costs);
    }
}

static void switch_thread(struct encoder *encoder, uint32_t tid)
{
    struct known_thread *thread = map_get(&encoder->threads, tid, 0);

    if (!column_size(&encoder->records))
        begin_chunk(encoder);
    if (!thread) {
        thread = mem_alloc(1, sizeof *thread);
        thread->tid = tid;
        map_put(&encoder->threads, tid, 0, thread);
    }
    encoder->thread = thread;
    put_tag(&encoder->records, RECORD_SWITCH);
    put_number(&encoder->records, tid);
    if (thread->chunk == encoder->chunk)
        return;
    thread->chunk = encoder->chunk;
    thread->base = (struct thread_base){0};
    if (thread->description) {
        put_tag(&encoder->records, RECORD_RECAP_THREAD);
        put_thread(&encoder->records, thread->description);
    }
}

static void recap_scope(struct encoder *encoder, uint32_t id)
{
    struct known_scope *scope = &encoder->scopes.items[id];

    scope->chunk = encoder->chunk;
    if (scope->info) {
        put_tag(&encoder->records, RECORD_RECAP_SCOPE);
        put_scope(&encoder->records, id, scope->info);
        put_number(&encoder->records, scope->state);
    }
}

static void put_args(struct encoder *encoder, const struct event *event)
{
    put_number(&encoder->records, event->probe.arg_count);
    for (uint32_t i = 0; i < event->probe.arg_count; i++) {
        const struct arg *arg = &event->probe.args[i];

        put_number(&encoder->records, arg->type);
        if (arg->type == ARG_STRING)
            put_text(&encoder->records, arg->text);
        else if (arg->type == ARG_SIGNED)
            put_number(&encoder->numbers, zigzag(arg->u));
        else if (arg->type == ARG_DOUBLE) /* round values have their zeroes at the low end */
            put_number(&encoder->numbers, __builtin_bswap64(arg->u));
        else if (arg->type != ARG_MISSING)
            put_number(&encoder->numbers, arg->u);
    }
}

/* Counters that run together advance their times alike, so each is stored against the last. */
static void put_counters(struct encoder *encoder, const struct counter_reading *readings)
{
    uint64_t enabled_step = 0;

    for (uint32_t i = 0; i < encoder->counter_count; i++) {
        struct counter_reading *base = &encoder->thread->base.counters[i];

        put_number(&encoder->numbers, zigzag(readings[i].count - base->count));
        put_change(&encoder->numbers, &enabled_step, readings[i].enabled_ns - base->enabled_ns);
        put_number(&encoder->numbers,
                   zigzag(readings[i].running_ns - base->running_ns - enabled_step));
        *base = readings[i];
    }
}

static inline void mention_scope(struct encoder *encoder, uint32_t id)
{
    if (id < encoder->scopes.count && encoder->scopes.items[id].chunk != encoder->chunk)
        recap_scope(encoder, id);
}

static inline void put_probe(struct encoder *encoder, const struct event *event)
{
    struct thread_base *base = &encoder->thread->base;
    struct chunk_column *out = &encoder->records;
    unsigned fields = (event->probe.frame != base->frame ? FIELD_FRAME : 0) |
                      (event->probe.key != base->key ? FIELD_KEY : 0) |
                      (event->probe.goroutine != base->goroutine ? FIELD_GOROUTINE : 0) |
                      (event->flags ? FIELD_FLAGS : 0) | (event->probe.name ? FIELD_NAME : 0) |
                      (event->probe.arg_count ? FIELD_ARGS : 0) |
                      (event->probe.counters ? FIELD_COUNTERS : 0);

    mention_scope(encoder, event->scope);
    put_tag(out, RECORD_PROBE | fields);
    *out->at++ = (uint8_t)(event->role << 3 | event->cost);
    put_number(out, event->scope);
    if (fields & FIELD_FRAME)
        put_change(out, &base->frame, event->probe.frame);
    if (fields & FIELD_KEY)
        put_change(out, &base->key, event->probe.key);
    if (fields & FIELD_GOROUTINE)
        put_change(out, &base->goroutine, event->probe.goroutine);
    if (fields & FIELD_FLAGS)
        put_number(out, event->flags);
    if (fields & FIELD_NAME)
        put_text(out, event->probe.name);
    if (fields & FIELD_ARGS)
        put_args(encoder, event);
    if (fields & FIELD_COUNTERS)
        put_counters(encoder, event->probe.counters);
    encoder->hits++;
}

static bool changes_scope(const struct event *event)
{
    for (size_t i = 0; i < ARRAY_LEN(scope_changes); i++)
        if (scope_changes[i].type == event->type)
            return true;
    return false;
}

/* The switch has no default, so that a new type of event does not compile without its record. */
static void put_other(struct encoder *encoder, const struct event *event)
{
    struct chunk_column *out = &encoder->records;

    stack_records_describe(&encoder->stacks, encoder->chunk, out, event);
    if (changes_scope(event))
        mention_scope(encoder, event->scope);
    if (diagnostic_name(event->code)) {
        put_tag(out, RECORD_CODE);
        put_text(out, diagnostic_name(event->code));
    }
    if (event->flags) {
        put_tag(out, RECORD_FLAGS);
        put_number(out, event->flags);
    }
    put_tag(out, event->type);
    switch ((enum event_type)event->type) {
    case EVENT_OFF_CPU:
        put_number(&encoder->numbers, event->off_cpu.blocked_ns);
        put_number(&encoder->numbers, event->off_cpu.runqueue_ns);
        break;
    case EVENT_SAMPLE:
    case EVENT_WARNING:
    case EVENT_NOTICE:
        put_text(out, event->text);
        break;
    case EVENT_LOSS:
        put_number(out, event->lost);
        encoder->hits += event->lost;
        encoder->lost += event->lost;
        break;
    case EVENT_THREAD:
        put_thread(out, event);
        break;
    case EVENT_SCOPE:
        put_scope(out, event->scope, event->info);
        break;
    case EVENT_SCOPE_MOVED:
    case EVENT_SCOPE_DETACHED:
    case EVENT_SCOPE_PAUSED:
    case EVENT_SCOPE_RESUMED:
    case EVENT_SCOPE_PATCHED:
    case EVENT_SCOPE_UNPATCHED:
        put_number(out, event->scope);
        break;
    case EVENT_START:
        put_run(out, event->run, event->run->command_line);
        break;
    case EVENT_FILE:
        put_text(out, event->file.path);
        put_text(out, event->file.build_id);
        break;
    case EVENT_COSTS:
        put_costs(out, event);
        break;
    case EVENT_OVERHEAD:
        put_number(out, event->overhead.probe_ns);
        put_number(out, event->overhead.target_ns);
        break;
    case EVENT_SKIPPED:
        put_text(out, event->skipped.name);
        put_text(out, event->skipped.reason);
        break;
    case EVENT_STACK_SAMPLE:
    case EVENT_THREAD_LIST:
    case EVENT_STACK_LOSS:
        stack_records_put(out, &encoder->numbers, event, &encoder->last_sample_ns);
        encoder->samples += event->type == EVENT_STACK_SAMPLE;
        break;
    case EVENT_THREAD_END: /* no fields */
    case EVENT_TICK:
    case EVENT_STOP:
    case EVENT_STACK_TAKEN:
    case EVENT_STACK_TICK:
    case EVENT_PROBE: /* never here */
    case EVENT_HITS:
    case EVENT_FRAME:
    case EVENT_STACK:
        break;
    }
}

static void replace(struct event **kept, const struct event *event)
{
    free(*kept);
    *kept = event_copy(event, 0);
}

static void free_thread(struct known_thread *thread)
{
    free(thread->description);
    free(thread);
}

/* Keeps what later chunks must repeat. */
static void remember(struct encoder *encoder, const struct event *event)
{
    if (event->type == EVENT_START) {
        replace(&encoder->start, event);
        encoder->counter_count = event->run->counter_count;
        encoder->begin_ns = event->time_ns;
    } else if (event->type == EVENT_COSTS) {
        replace(&encoder->costs, event);
    } else if (event->type == EVENT_THREAD) {
        replace(&encoder->thread->description, event);
    } else if (event->type == EVENT_THREAD_END) {
        free_thread(map_remove(&encoder->threads, event->tid, 0));
        encoder->thread = NULL;
    } else if (event->type == EVENT_SCOPE) {
        vec_reserve(&encoder->scopes, (size_t)event->scope + 1);
        if (encoder->scopes.count <= event->scope)
            encoder->scopes.count = (size_t)event->scope + 1;
        struct known_scope *scope = &encoder->scopes.items[event->scope];
        free(scope->info);
        *scope = (struct known_scope){scope_info_copy(event->info), encoder->chunk, 0};
    } else if (changes_scope(event) && event->scope < encoder->scopes.count) {
        uint8_t *state = &encoder->scopes.items[event->scope].state;

        *state = recap_state_after(*state, event->type);
    }
}

static bool is_full(const struct encoder *encoder)
{
    return column_size(&encoder->records) + column_size(&encoder->numbers) >= CHUNK_BYTES;
}

/* Does what encoder_put() would for hits of the present thread that have only a frame and a key,
 * and whose scopes this chunk knows. Returns the first that it leaves. */
static const struct event *put_short_hits(struct encoder *encoder, const struct event *hit,
                                          const struct event *end)
{
    enum {
        MOST_BYTES = 2 + 3 * 10
    };
    struct thread_base *base = &encoder->thread->base;

    reserve(&encoder->records, (size_t)(end - hit) * MOST_BYTES);
    reserve(&encoder->numbers, (size_t)(end - hit) * MOST_BYTES);

    /* Copies, which no store of a byte can change. */
    struct chunk_column records = encoder->records, numbers = encoder->numbers;
    const struct known_scope *scopes = encoder->scopes.items;
    const uint64_t scope_count = base->goroutine ? 0 : encoder->scopes.count,
                   chunk = encoder->chunk;
    const struct event *first = hit;
    uint64_t time_ns = base->time_ns, frame = base->frame, key = base->key;

    for (; hit < end && hit->scope < scope_count && scopes[hit->scope].chunk == chunk &&
           !hit->probe.name && !hit->probe.arg_count;
         hit++) {
        const uint64_t frame_step = hit->probe.frame - frame, key_step = hit->probe.key - key;
        const uint64_t time_step = hit->time_ns - time_ns, scope = hit->scope;
        const uint8_t role_and_cost = (uint8_t)(hit->role << 3 | hit->cost);

        *records.at++ = RECORD_PROBE | (frame_step ? FIELD_FRAME : 0) | (key_step ? FIELD_KEY : 0);
        *records.at++ = role_and_cost;
        put_number(&records, scope);
        if (frame_step)
            put_number(&records, zigzag(frame_step));
        if (key_step)
            put_number(&records, zigzag(key_step));
        put_number(&numbers, time_step);
        time_ns += time_step;
        frame += frame_step;
        key += key_step;
    }
    encoder->records = records;
    encoder->numbers = numbers;
    encoder->hits += (uint64_t)(hit - first);
    encoder->latest_ns = max_u64(encoder->latest_ns, time_ns);
    base->time_ns = time_ns;
    base->frame = frame;
    base->key = key;
    return hit;
}

void encoder_put(struct encoder *encoder, const struct event *event)
{
    bool due = false;

    if (event->type == EVENT_FRAME || event->type == EVENT_STACK) {
        stack_table_put(&encoder->stacks, event);
        return;
    }
    if (!encoder->thread || encoder->thread->tid != event->tid)
        switch_thread(encoder, event->tid);
    reserve(&encoder->numbers, 0);
    put_number(&encoder->numbers, event->time_ns - encoder->thread->base.time_ns);
    encoder->thread->base.time_ns = event->time_ns;
    if (encoder->latest_ns < event->time_ns)
        encoder->latest_ns = event->time_ns;

    if (event->type == EVENT_PROBE) {
        put_probe(encoder, event);
    } else {
        put_other(encoder, event);
        remember(encoder, event);
        due =
            event->type == EVENT_STOP ||
            (event->type == EVENT_TICK && event->time_ns >= encoder->begin_ns + encoder->flush_ns);
    }
    if (due || is_full(encoder))
        encoder_flush(encoder);
}

void encoder_note_began(struct encoder *encoder, uint64_t chunks)
{
    if (!column_size(&encoder->records))
        switch_thread(encoder, 0);
    put_tag(&encoder->records, RECORD_BEGAN);
    put_number(&encoder->records, chunks);
}

static void compress(struct encoder *encoder, ZSTD_outBuffer *out,
                     const struct chunk_column *column, ZSTD_EndDirective directive)
{
    ZSTD_inBuffer in = {column->start, column_size(column), 0};

    /* The output has room for the worst case, which leaves only running out of memory. */
    if (ZSTD_compressStream2(encoder->zstd, out, &in, directive))
        abort();
}

void encoder_flush(struct encoder *encoder)
{
    uint8_t bytes[20];
    struct chunk_column head = {bytes, bytes, bytes + sizeof bytes};

    if (!column_size(&encoder->records))
        return;
    put_number(&head, encoder->begin_ns);
    put_number(&head, column_size(&encoder->records));

    size_t size =
        column_size(&head) + column_size(&encoder->records) + column_size(&encoder->numbers);
    vec_reserve(&encoder->frame, ZSTD_compressBound(size) + RECORD_ROOM);
    ZSTD_outBuffer out = {encoder->frame.items, encoder->frame.capacity, 0};
    ZSTD_CCtx_setPledgedSrcSize(encoder->zstd, size);
    compress(encoder, &out, &head, ZSTD_e_continue);
    compress(encoder, &out, &encoder->records, ZSTD_e_flush);
    compress(encoder, &out, &encoder->numbers, ZSTD_e_end);

    struct chunk chunk = {
        out.dst,          out.pos,      encoder->hits, encoder->begin_ns, encoder->latest_ns,
        encoder->samples, encoder->lost};
    encoder->records.at = encoder->records.start;
    encoder->numbers.at = encoder->numbers.start;
    encoder->thread = NULL;
    encoder->hits = encoder->lost = encoder->samples = encoder->last_sample_ns = 0;
    encoder->chunk++;
    encoder->sink.put(encoder->sink.context, &chunk);
}

void encoder_describe(const struct encoder *encoder, uint64_t start_ns, struct event_sink sink)
{
    struct run_info run = *encoder->start->run;

    run.epoch_ns += start_ns - encoder->start->time_ns;
    event_put(&sink, &(struct event){.type = EVENT_START, .time_ns = start_ns, .run = &run});
    if (encoder->costs)
        event_put(&sink, encoder->costs);
    for (uint32_t id = 0; id < encoder->scopes.count; id++) {
        const struct scope_info *info = encoder->scopes.items[id].info;

        if (info)
            event_put(&sink, &(struct event){.type = EVENT_SCOPE, .scope = id, .info = info});
    }
}

static void put(void *context, const struct event *event)
{
    struct encoder *encoder = context;

    if (event->type != EVENT_HITS) {
        encoder_put(encoder, event);
        return;
    }
    for (const struct event *hit = event->hits.items, *end = hit + event->hits.count; hit < end;) {
        encoder_put(encoder, hit++);
        if (encoder->thread)
            hit = put_short_hits(encoder, hit, end);
    }
}

struct event_sink encoder_sink(struct encoder *encoder)
{
    return (struct event_sink){.put = put, .context = encoder, .takes_hits = true};
}

struct encoder *encoder_new(struct chunk_sink sink, uint64_t flush_ns)
{
    struct encoder *encoder = mem_alloc(1, sizeof *encoder);

    *encoder = (struct encoder){.chunk = 1, .flush_ns = flush_ns, .sink = sink};
    column_grow(&encoder->records, RECORD_ROOM);
    column_grow(&encoder->numbers, RECORD_ROOM);
    encoder->zstd = ZSTD_createCCtx();
    if (!encoder->zstd)
        abort();
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_checksumFlag, 1);
    return encoder;
}

void encoder_free(struct encoder *encoder)
{
    if (!encoder)
        return;
    map_each (entry, &encoder->threads)
        free_thread(entry->value);
    map_free(&encoder->threads);
    vec_each (scope, &encoder->scopes)
        free(scope->info);
    vec_free(&encoder->scopes);
    vec_free(&encoder->frame);
    stack_table_free(&encoder->stacks);
    ZSTD_freeCCtx(encoder->zstd);
    free(encoder->records.start);
    free(encoder->numbers.start);
    free(encoder->start);
    free(encoder->costs);
    free(encoder);
}
