/* Marker records, as usdt/scopetop.h lays them out. They come from the target's memory, so nothing
 * in them is trusted. */
#include "base/macros.h"
#include "bpf/markers.h"
#include "decode/decode_state.h"

#include <string.h>

#define MAX_VALUES SCOPE_MAX_ARGS

static size_t record_words(uint64_t tag)
{
    return tag >> 4 & 0xfff;
}

static struct decode_room *room_of(struct decoder *decoder, const struct decode_thread *thread)
{
    return &decoder->rooms[thread->lane ? thread->lane->index : 0];
}

void decode_add_marker(struct decoder *decoder, uint64_t marker_id, uint32_t scope, bool dynamic)
{
    struct decode_marker marker = {scope, dynamic};

    if (!map_get(&decoder->markers, marker_id, 0))
        map_put(&decoder->markers, marker_id, 0, mem_copy(&marker, sizeof marker));
}

static const struct decode_marker *find_marker(const struct decoder *decoder, uint64_t tag)
{
    static const struct decode_marker unselected = {DECODE_HIDDEN_SCOPE, false};

    return map_get(&decoder->markers, tag >> 16 << 16, 0) ?: &unselected;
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

enum marker_reading {
    MARKER_HIT,
    MARKER_IGNORED,
    MARKER_DAMAGED,
};

/* Completes `event`, whose type, cost and counters are set and whose other fields are 0. `args` has
 * room for MAX_VALUES. */
static enum marker_reading read_marker(struct decoder *decoder, const struct decode_thread *thread,
                                       struct event *event, struct arg *args, uint64_t tag,
                                       uint64_t key, const uint64_t *values, size_t value_words)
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

    if ((tag & 15) == PATCH_OP)
        return decode_patch(decoder, thread, tag, key, values, value_words, event, args)
                   ? MARKER_HIT
                   : MARKER_IGNORED;
    const struct decode_marker *marker = find_marker(decoder, tag);

    event->role = roles[tag & 15];
    event->scope = event->role == ROLE_END ? DECODE_END_SCOPE : marker->scope;
    event->probe.key = key;
    if (event->scope == DECODE_HIDDEN_SCOPE) {
        /* A SCOPETOP_BEGIN has to take its own SCOPETOP_END; of the rest only a trap's cost counts.
         */
        if (event->role != ROLE_BEGIN) {
            if (event->cost == COST_BATCHED)
                return MARKER_IGNORED;
            event->role = ROLE_NONE;
        }
    } else if (event->role != ROLE_BLOCK_END &&
               (value_words || marker->dynamic || event->role >= ROLE_VALUE) &&
               !take_values(event, marker->dynamic, args, unpack(values, value_words, args))) {
        return MARKER_DAMAGED;
    }
    if (event->role == ROLE_BLOCK_BEGIN || event->role == ROLE_BLOCK_END)
        place_block(thread, event, key);
    return MARKER_HIT;
}

void decode_trapped_marker(struct decoder *decoder, struct decode_thread *thread,
                           struct event *event, const struct hit_record *hit,
                           const uint64_t *values, size_t value_words)
{
    struct arg args[MAX_VALUES];
    struct event read = *event;
    enum marker_reading reading =
        read_marker(decoder, thread, &read, args, hit->extra, hit->frame, values, value_words);

    if (reading == MARKER_HIT)
        decode_deliver(decoder, thread, &read);
    else if (reading == MARKER_DAMAGED)
        decode_loss(decoder, thread, 1);
}

/* ---- Batches. The lock is let go while their records are turned into hits. ---- */

/* The length of the record at the start of `words`, or 0 if it is not whole. */
static inline size_t whole_record(const uint64_t *words, size_t left)
{
    size_t size = left >= SCOPETOP_HEAD_WORDS_ ? record_words(words[1]) : 0;

    return size >= SCOPETOP_HEAD_WORDS_ && size <= left ? size : 0;
}

static void flush_hits(struct decoder *decoder, const struct decode_thread *thread)
{
    lane_enter(thread->lane);
    hit_array_flush(&room_of(decoder, thread)->hits, &decoder->sink, thread->lane);
}

static inline struct known_tag *tag_slot(struct known_tag *tags, uint64_t tag)
{
    return &tags[tag * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TAG_CACHE_BITS)];
}

/* `hit` has just been read from a record with this tag. */
static void learn_tag(struct decode_room *room, uint64_t tag, const struct event *hit)
{
    bool plain = record_words(tag) == SCOPETOP_HEAD_WORDS_;
    struct known_tag *tags = plain             ? room->plain_tags
                             : hit->probe.name ? room->named_tags
                                               : room->valued_tags;

    /* The others have 0 where a block has its place. One that is hidden may yet be selected. */
    bool begins =
        hit->role == ROLE_BLOCK_BEGIN || hit->role == ROLE_BEGIN || hit->role == ROLE_INSTANT;
    bool ends = hit->role == ROLE_BLOCK_END || hit->role == ROLE_END;

    if ((begins || (ends && plain)) && hit->scope != DECODE_HIDDEN_SCOPE)
        *tag_slot(tags, tag) = (struct known_tag){tag, hit_head(hit->role, hit->cost, hit->scope)};
}

struct block_run {
    struct tick_run time;
    uint64_t signal_stack, signal_stack_size, last_ns;
    uint32_t tid;
};

/* False if the record is not a usual one with a tag among `tags`. */
static ALWAYS_INLINE bool read_block(const struct block_run *run, struct known_tag *tags,
                                     const uint64_t *record, uint64_t *last_ns, struct event *hit)
{
    uint64_t tag = record[1], ticks = record[0] - run->time.ticks, place = record[2];
    const struct known_tag *known = tag_slot(tags, tag);

    if (unlikely(known->tag != tag || !tag))
        return false;
    if (unlikely(ticks > run->time.most))
        return false;
    uint64_t guard = place << 16 >> 16, frame = guard - (place >> 48) * 8;

    if (unlikely(place >> 48 == SCOPETOP_FAR_ ||
                 frame - run->signal_stack < run->signal_stack_size))
        return false;
    *last_ns = max_u64(*last_ns, tick_run_ns(&run->time, ticks));
    hit_start(hit, known->head, run->tid, *last_ns);
    hit->probe.frame = frame;
    hit->probe.key = guard;
    return true;
}

/* Alone, so that it has the registers to itself. Returns how many of `most` it has read. */
static NEVER_INLINE size_t read_plain_blocks(struct block_run *run, struct known_tag *tags,
                                             const uint64_t *record, struct event *first,
                                             size_t most)
{
    struct event *hit = first;
    uint64_t last_ns = run->last_ns;

    for (; hit < first + most && read_block(run, tags, record, &last_ns, hit); hit++) {
        record += SCOPETOP_HEAD_WORDS_;
        /* Another core wrote it. */
        __builtin_prefetch(record + 128);
    }
    run->last_ns = last_ns;
    return (size_t)(hit - first);
}

/* A begin with a name or arguments. Returns whether `hit` now holds it. */
static ALWAYS_INLINE bool read_valued_block(const struct block_run *run, struct decode_room *room,
                                            const uint64_t *record, size_t size, uint64_t *last_ns,
                                            struct event *hit)
{
    const uint64_t *values = record + SCOPETOP_HEAD_WORDS_;
    struct hit_array *hits = &room->hits;
    bool named = tag_slot(room->named_tags, record[1])->tag == record[1];

    if (!read_block(run, named ? room->named_tags : room->valued_tags, record, last_ns, hit))
        return false;
    hits->has_extras = true;
    if (named && values[0] == SCOPETOP_STRING_ && !((const char *)(record + size))[-1]) {
        hit->probe.name = (const char *)&values[1];
        return true;
    }
    if (hits->arg_count + MAX_VALUES > HIT_ARRAY_ARGS)
        return false;
    struct arg *args = hits->args + hits->arg_count;
    uint32_t count = unpack(values, size - SCOPETOP_HEAD_WORDS_, args);

    hits->arg_count += count;
    return take_values(hit, named, args, count);
}

/* Returns the first record that it leaves. */
static NEVER_INLINE const uint64_t *read_mixed_blocks(struct block_run *run,
                                                      struct decode_room *room,
                                                      const uint64_t *record, const uint64_t *end)
{
    struct event *hit = room->hits.items + room->hits.count;

    for (size_t size; hit < room->hits.items + EVENT_MAX_HITS &&
                      (size = whole_record(record, (size_t)(end - record)));
         hit++, record += size) {
        uint64_t last_ns = run->last_ns;

        if (size == SCOPETOP_HEAD_WORDS_
                ? !read_block(run, room->plain_tags, record, &last_ns, hit)
                : !read_valued_block(run, room, record, size, &last_ns, hit))
            break;
        run->last_ns = last_ns;
    }
    room->hits.count = (uint32_t)(hit - room->hits.items);
    return record;
}

/* Nearly all records are the two ends of a scope, with tags that have come before. Gathers
 * those up to `until_ticks` while there is room, and returns the first record that it leaves. */
static const uint64_t *gather_blocks(struct decoder *decoder, struct decode_thread *thread,
                                     const uint64_t *record, const uint64_t *end,
                                     uint64_t until_ticks)
{
    struct decode_room *room = room_of(decoder, thread);
    struct hit_array *hits = &room->hits;
    struct block_run run = {.signal_stack = thread->signal_stack,
                            .signal_stack_size = thread->signal_stack_size,
                            .last_ns = thread->last_ns,
                            .tid = thread->tid};

    if (!decode_start_run(decoder, record[0], until_ticks, &run.time))
        return record;
    size_t count = read_plain_blocks(
        &run, room->plain_tags, record, hits->items + hits->count,
        min_u64(EVENT_MAX_HITS - hits->count, (size_t)(end - record) / SCOPETOP_HEAD_WORDS_));

    hits->count += (uint32_t)count;
    record = read_mixed_blocks(&run, room, record + count * SCOPETOP_HEAD_WORDS_, end);
    thread->last_ns = run.last_ns;
    return record;
}

static void gather_record(struct decoder *decoder, struct decode_thread *thread,
                          const uint64_t *record, size_t size)
{
    struct decode_room *room = room_of(decoder, thread);
    uint64_t time_ns = ticks_to_ns(decoder->options.clock, record[0]);
    struct event hit = {.type = EVENT_PROBE,
                        .cost = COST_BATCHED,
                        .tid = thread->tid,
                        .time_ns = max_u64(time_ns, thread->last_ns)};
    struct arg args[MAX_VALUES];
    enum marker_reading reading =
        read_marker(decoder, thread, &hit, args, record[1], record[2],
                    record + SCOPETOP_HEAD_WORDS_, size - SCOPETOP_HEAD_WORDS_);

    if (reading == MARKER_DAMAGED) {
        flush_hits(decoder, thread);
        decode_loss(decoder, thread, 1);
        lane_leave(thread->lane);
    } else if (reading == MARKER_HIT && time_ns >= decoder->start_ns &&
               time_ns <= decoder->stop_ns) {
        thread->last_ns = hit.time_ns;
        hit_array_add(&room->hits, &hit);
        learn_tag(room, record[1], &hit);
    }
}

/* Gathers the records from `*at` up to the first that is later than `until_ticks`. Returns how
 * many. */
static uint64_t gather_run(struct decoder *decoder, struct decode_thread *thread,
                           const uint64_t *words, size_t *at, size_t count, uint64_t until_ticks)
{
    const uint64_t *record = words + *at, *end = words + count;
    struct decode_room *room = room_of(decoder, thread);
    struct hit_array *hits = &room->hits;
    uint64_t gathered = 0;

    for (size_t size;
         (size = whole_record(record, (size_t)(end - record))) && record[0] <= until_ticks;) {
        if (hit_array_is_full(hits)) {
            flush_hits(decoder, thread);
            lane_leave(thread->lane);
        }
        uint32_t before = hits->count;
        const uint64_t *other = record;

        if ((record[1] & 15) != PATCH_OP)
            other = gather_blocks(decoder, thread, record, end, until_ticks);
        else if (size == SCOPETOP_HEAD_WORDS_)
            other = decode_plain_patches(decoder, thread, hits, record, end, until_ticks);
        gathered += other == record ? 1 : hits->count - before;
        if (other == record)
            gather_record(decoder, thread, record, size);
        record = other == record ? record + size : other;
    }
    *at = (size_t)(record - words);
    return gathered;
}

static uint64_t count_records(const uint64_t *words, size_t count)
{
    uint64_t records = 0;

    for (size_t at = 0, size; (size = whole_record(words + at, count - at)); at += size) {
        __builtin_prefetch(words + at + 128);
        records++;
    }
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

    decoder->totals.received += present;
    /* What is missing was overwritten or unreadable, so it came before what is here. */
    if (present < batch->events)
        decode_loss(decoder, thread, batch->events - present + decode_drop_parts(thread));
    if (batch->head.flags & RECORD_PART) {
        vec_push(&thread->parts,
                 (struct batch_part){mem_copy(words, count * sizeof *words), 0, count});
        thread->part_events += present;
    } else {
        lane_leave(thread->lane);
        uint64_t delivered = gather_run(decoder, thread, words, &at, count, UINT64_MAX);

        flush_hits(decoder, thread);
        if (delivered < present)
            decode_loss(decoder, thread, present - delivered);
    }
}

void decode_merge_parts(struct decoder *decoder, struct decode_thread *thread)
{
    lane_leave(thread->lane);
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
        gather_run(decoder, thread, first->words, &first->at, first->count, second_ticks);
    }
    flush_hits(decoder, thread);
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
