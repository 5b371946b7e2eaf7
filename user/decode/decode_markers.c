/* Marker records, as usdt/scopetop.h lays them out. They come from the target's memory, so nothing
 * in them is trusted. */
#include "base/macros.h"
#include "bpf/markers.h"
#include "decode/decode_state.h"

#include <string.h>

#define MAX_VALUES 6
#define CALL_WORDS (2L * SCOPETOP_HEAD_WORDS_)
#define MIN_CALL_RUN 3
#define MAX_CALL_RUN 512

static size_t record_words(uint64_t tag)
{
    return tag >> 4 & 0xfff;
}

void decode_add_marker(struct decoder *decoder, uint64_t marker_id, uint32_t scope, bool dynamic)
{
    struct decode_marker marker = {marker_id, scope, dynamic};

    if (!map_get(&decoder->markers, marker_id, 0))
        map_put(&decoder->markers, marker_id, 0, mem_copy(&marker, sizeof marker));
    memset(decoder->recent_markers, 0, sizeof decoder->recent_markers);
}

/* One that was not selected has the hidden scope. */
static inline const struct decode_marker *find_marker(struct decoder *decoder, uint64_t id)
{
    struct decode_marker *recent = &decoder->recent_markers[id >> 56];

    if (recent->id != id) {
        const struct decode_marker *known = map_get(&decoder->markers, id, 0);

        *recent = known ? *known : (struct decode_marker){.id = id, .scope = DECODE_HIDDEN_SCOPE};
    }
    return recent;
}

static uint32_t unpack(const uint64_t *words, size_t count, struct arg *args)
{
    static const enum arg_type types[16] = {
        [SCOPETOP_SIGNED_] = ARG_SIGNED,   [SCOPETOP_UNSIGNED_] = ARG_UNSIGNED,
        [SCOPETOP_POINTER_] = ARG_POINTER, [SCOPETOP_DOUBLE_] = ARG_DOUBLE,
        [SCOPETOP_STRING_] = ARG_STRING,
    };
    uint32_t found = 0;

    for (size_t at = 1; at < count && found < MAX_VALUES; found++) {
        struct arg *arg = &args[found];

        *arg = (struct arg){.type = types[words[0] >> 4 * found & 15], .u = words[at]};
        if (arg->type == ARG_STRING) {
            size_t room = (count - at) * sizeof *words;

            arg->text = (const char *)&words[at];
            size_t length = strnlen(arg->text, room);
            if (length == room)
                break;
            at += length / sizeof *words;
        }
        at++;
    }
    return found;
}

/* Takes the leading values that are no arguments. Returns false if they are not there. */
static bool take_values(struct event *event, bool dynamic, const struct arg *args, uint32_t count)
{
    uint32_t taken = 0;

    if (dynamic) {
        if (!count || args[0].type != ARG_STRING)
            return false;
        event->probe.name = args[taken++].text;
    }
    if (event->role == ROLE_DURATION) {
        if (count < taken + 2)
            return false;
        event->probe.frame = args[taken++].u;
        event->probe.key = args[taken++].u;
    }
    event->probe.args = args + taken;
    event->probe.arg_count = count - taken;
    return event->role != ROLE_VALUE || (count > taken && args[taken].type != ARG_MISSING);
}

static inline void place_block(const struct decode_thread *thread, struct event *event,
                               uint64_t place)
{
    uint64_t guard = place << 16 >> 16, distance = place >> 48;

    event->probe.key = guard;
    event->probe.frame = distance == SCOPETOP_FAR_ ? 0 : decode_frame(thread, guard - distance * 8);
}

static void deliver_marker(struct decoder *decoder, struct decode_thread *thread,
                           struct event *event, uint64_t tag, uint64_t key, const uint64_t *values,
                           size_t value_words)
{
    static const uint8_t roles[16] = {
        [SCOPETOP_OP_BLOCK_BEGIN_] = ROLE_BLOCK_BEGIN,
        [SCOPETOP_OP_BLOCK_END_] = ROLE_BLOCK_END,
        [SCOPETOP_OP_BEGIN_] = ROLE_BEGIN,
        [SCOPETOP_OP_END_] = ROLE_END,
        [SCOPETOP_OP_ASYNC_BEGIN_] = ROLE_ASYNC_BEGIN,
        [SCOPETOP_OP_ASYNC_END_] = ROLE_ASYNC_END,
        [SCOPETOP_OP_INSTANT_] = ROLE_INSTANT,
        [SCOPETOP_OP_VALUE_] = ROLE_VALUE,
        [SCOPETOP_OP_DURATION_] = ROLE_DURATION,
    };
    const struct decode_marker *marker = find_marker(decoder, tag >> 16 << 16);
    struct arg args[MAX_VALUES];

    event->role = roles[tag & 15];
    event->scope = event->role == ROLE_END ? DECODE_END_SCOPE : marker->scope;
    event->probe.frame = 0;
    event->probe.key = key;
    event->probe.name = NULL;
    event->probe.args = NULL;
    event->probe.arg_count = 0;

    if (event->scope == DECODE_HIDDEN_SCOPE) {
        /* A SCOPETOP_BEGIN has to take its own SCOPETOP_END; of the rest only a trap's cost counts.
         */
        if (event->role != ROLE_BEGIN) {
            if (event->cost == COST_BATCHED)
                return;
            event->role = ROLE_NONE;
        }
    } else if (event->role != ROLE_BLOCK_END &&
               (value_words || marker->dynamic || event->role >= ROLE_VALUE) &&
               !take_values(event, marker->dynamic, args, unpack(values, value_words, args))) {
        event->probe.args = NULL;
        decode_loss(decoder, thread, 1);
        return;
    }
    if (event->role == ROLE_BLOCK_BEGIN || event->role == ROLE_BLOCK_END)
        place_block(thread, event, key);
    decode_deliver(decoder, thread, event);
    event->probe.args = NULL;
}

void decode_trapped_marker(struct decoder *decoder, struct decode_thread *thread,
                           struct event *event, const struct hit_record *hit,
                           const uint64_t *values, size_t value_words)
{
    deliver_marker(decoder, thread, event, hit->extra, hit->frame, values, value_words);
}

/* The length of the record at the start of `words`, or 0 if it is not whole. */
static inline size_t whole_record(const uint64_t *words, size_t left)
{
    size_t size = left >= SCOPETOP_HEAD_WORDS_ ? record_words(words[1]) : 0;

    return size >= SCOPETOP_HEAD_WORDS_ && size <= left ? size : 0;
}

/* How many calls of one block follow each other from `record` on, with nothing inside them. */
static inline size_t call_run_length(const uint64_t *record, const uint64_t *end,
                                     uint64_t until_ticks)
{
    const uint64_t end_tag = record[1] - SCOPETOP_OP_BLOCK_BEGIN_ + SCOPETOP_OP_BLOCK_END_;
    size_t count = 0;

    for (const uint64_t *at = record; end - at >= CALL_WORDS && count < MAX_CALL_RUN;
         at += CALL_WORDS) {
        __builtin_prefetch(at + 128);
        if (at[4] != end_tag || at[1] != record[1] || at[2] != record[2] || at[5] != record[2] ||
            at[3] > until_ticks)
            break;
        count++;
    }
    return count;
}

/* `begin` is the first call's. Returns false if the window cuts the run. */
static bool deliver_call_run(struct decoder *decoder, struct decode_thread *thread,
                             const struct event *begin, const uint64_t *record, size_t count)
{
    const struct tick_clock clock = *decoder->options.clock;
    struct call_times calls[MAX_CALL_RUN];
    uint64_t last_ns = thread->last_ns;

    if (begin->time_ns < decoder->start_ns)
        return false;
    for (size_t i = 0; i < count; i++, record += CALL_WORDS) {
        calls[i].begin_ns = last_ns = max_u64(last_ns, ticks_to_ns(&clock, record[0]));
        calls[i].end_ns = last_ns = max_u64(last_ns, ticks_to_ns(&clock, record[3]));
    }
    if (last_ns > decoder->stop_ns)
        return false;
    decode_deliver(decoder, thread,
                   &(struct event){
                       .type = EVENT_CALL_RUN,
                       .cost = COST_BATCHED,
                       .scope = begin->scope,
                       .time_ns = last_ns,
                       .call_run = {begin->probe.frame, begin->probe.key, calls, (uint32_t)count}});
    return true;
}

/* Nearly all records are the two ends of a SCOPETOP_SCOPE without arguments, and the reader has
 * some 15 ns for each. Returns the first record that is anything else. */
static const uint64_t *deliver_plain_blocks(struct decoder *decoder, struct decode_thread *thread,
                                            const uint64_t *record, const uint64_t *end,
                                            uint64_t until_ticks)
{
    const uint16_t begin_tag = SCOPETOP_HEAD_WORDS_ << 4 | SCOPETOP_OP_BLOCK_BEGIN_;
    const uint16_t end_tag = SCOPETOP_HEAD_WORDS_ << 4 | SCOPETOP_OP_BLOCK_END_;
    struct event event = {.type = EVENT_PROBE, .cost = COST_BATCHED};
    bool call_runs = decoder->sink.takes_call_runs;

    for (; end - record >= SCOPETOP_HEAD_WORDS_ && record[0] <= until_ticks;
         record += SCOPETOP_HEAD_WORDS_) {
        const struct decode_marker *marker = find_marker(decoder, record[1] >> 16 << 16);

        /* Another core wrote it. */
        __builtin_prefetch(record + 128);
        if (marker->scope == DECODE_HIDDEN_SCOPE)
            break;
        if ((uint16_t)record[1] == end_tag)
            event.role = ROLE_BLOCK_END;
        else if ((uint16_t)record[1] == begin_tag && !marker->dynamic)
            event.role = ROLE_BLOCK_BEGIN;
        else
            break;
        place_block(thread, &event, record[2]);
        event.scope = marker->scope;
        event.time_ns = ticks_to_ns(decoder->options.clock, record[0]);
        size_t count = call_runs && event.role == ROLE_BLOCK_BEGIN
                           ? call_run_length(record, end, until_ticks)
                           : 0;
        if (count >= MIN_CALL_RUN &&
            (call_runs = deliver_call_run(decoder, thread, &event, record, count)))
            record += count * CALL_WORDS - SCOPETOP_HEAD_WORDS_;
        else
            decode_deliver(decoder, thread, &event);
    }
    return record;
}

/* Delivers the records from `*at` up to the first that is later than `until_ticks`. Returns how
 * many. */
static uint64_t deliver_run(struct decoder *decoder, struct decode_thread *thread,
                            const uint64_t *words, size_t *at, size_t count, uint64_t until_ticks)
{
    struct event event = {.type = EVENT_PROBE, .cost = COST_BATCHED};
    const uint64_t *record = words + *at, *end = words + count;
    uint64_t delivered = 0;

    for (size_t size;; record += size, delivered++) {
        const uint64_t *other = deliver_plain_blocks(decoder, thread, record, end, until_ticks);

        delivered += (uint64_t)(other - record) / SCOPETOP_HEAD_WORDS_;
        record = other;
        size = whole_record(record, (size_t)(end - record));
        if (!size || record[0] > until_ticks)
            break;
        event.time_ns = ticks_to_ns(decoder->options.clock, record[0]);
        deliver_marker(decoder, thread, &event, record[1], record[2], record + SCOPETOP_HEAD_WORDS_,
                       size - SCOPETOP_HEAD_WORDS_);
    }
    *at = (size_t)(record - words);
    return delivered;
}

static uint64_t count_records(const uint64_t *words, size_t count)
{
    uint64_t records = 0;

    for (size_t at = 0, size; (size = whole_record(words + at, count - at)); at += size)
        records++;
    return records;
}

void decode_batch(struct decoder *decoder, struct decode_thread *thread,
                  const struct batch_record *batch, size_t size)
{
    const uint64_t *words = (const uint64_t *)(batch + 1);
    size_t count = batch->words <= (size - sizeof *batch) / sizeof *words ? batch->words : 0,
           at = 0;
    bool all_plain = count == (uint64_t)batch->events * SCOPETOP_HEAD_WORDS_;
    uint64_t present = all_plain ? batch->events : count_records(words, count);

    decode_count(decoder->options.batched_hits, batch->events);
    /* What is missing was overwritten or unreadable, so it came before what is here. */
    if (present < batch->events)
        decode_loss(decoder, thread, batch->events - present + decode_drop_parts(thread));
    if (batch->head.flags & RECORD_PART) {
        vec_push(&thread->parts,
                 (struct batch_part){mem_copy(words, count * sizeof *words), 0, count});
        thread->part_events += present;
    } else {
        uint64_t delivered = deliver_run(decoder, thread, words, &at, count, UINT64_MAX);

        if (delivered < present)
            decode_loss(decoder, thread, present - delivered);
    }
}

void decode_merge_parts(struct decoder *decoder, struct decode_thread *thread)
{
    for (;;) {
        struct batch_part *first = NULL;
        uint64_t second_ticks = UINT64_MAX;

        vec_each (part, &thread->parts) {
            if (!whole_record(part->words + part->at, part->count - part->at))
                continue;
            struct batch_part *later = part;
            if (!first || part->words[part->at] < first->words[first->at]) {
                later = first;
                first = part;
            }
            if (later && later->words[later->at] < second_ticks)
                second_ticks = later->words[later->at];
        }
        if (!first)
            break;
        deliver_run(decoder, thread, first->words, &first->at, first->count, second_ticks);
    }
    decode_drop_parts(thread);
}

uint64_t decode_drop_parts(struct decode_thread *thread)
{
    uint64_t events = thread->part_events;

    vec_each (part, &thread->parts)
        free(part->words);
    thread->parts.count = 0;
    thread->part_events = 0;
    return events;
}
