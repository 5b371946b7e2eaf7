/* The records of trampolines (bpf/patches.h), which become the events that uprobes would give. */
#include "base/macros.h"
#include "bpf/markers.h"
#include "decode/decode_state.h"

bool decode_patch(const struct decoder *decoder, const struct decode_thread *thread, uint64_t tag,
                  uint64_t frame, const uint64_t *values, size_t value_words, struct event *event,
                  struct arg *args)
{
    struct patch_ids *ids = decoder->options.patch_ids;
    struct patch_meaning meaning = ids ? patch_ids_find(ids, tag) : (struct patch_meaning){0};

    if (!meaning.number)
        return false;
    const struct probe_spec *spec = decoder->options.sites[ids->sites[meaning.number]].spec;

    patch_ids_count(ids, thread->lane ? thread->lane->index : 0, meaning.number);
    if (event->cost == COST_BATCHED)
        event->cost = COST_PATCHED;
    event->role = meaning.role;
    event->scope = meaning.scope;
    event->probe.frame = decode_frame(thread, frame);
    if (spec->operand_count) {
        event->probe.args = args;
        event->probe.arg_count = operands_read(spec, 0, values, value_words, args);
    }
    return true;
}

const uint64_t *decode_plain_patches(struct decoder *decoder, struct decode_thread *thread,
                                     struct hit_array *hits, const uint64_t *record,
                                     const uint64_t *end, uint64_t until_ticks)
{
    const uint16_t plain_tag = SCOPETOP_HEAD_WORDS_ << 4 | PATCH_OP;
    const struct decode_thread fixed = *thread; /* no store to a hit can change a copy */
    const uint32_t lane = thread->lane ? thread->lane->index : 0;
    struct patch_ids *ids = decoder->options.patch_ids;
    struct event *hit = hits->items + hits->count;
    struct event *full =
        hit + min_u64(EVENT_MAX_HITS - hits->count, (size_t)(end - record) / SCOPETOP_HEAD_WORDS_);
    uint64_t last_ns = thread->last_ns;
    struct tick_run run;

    if (!ids || !decode_start_run(decoder, record[0], until_ticks, &run))
        return record;
    for (; hit < full; hit++, record += SCOPETOP_HEAD_WORDS_) {
        struct patch_meaning meaning = patch_ids_find(ids, record[1]);
        uint64_t ticks = record[0] - run.ticks;

        /* Another core wrote it. */
        __builtin_prefetch(record + 128);
        if (unlikely((uint16_t)record[1] != plain_tag || !meaning.number || ticks > run.most))
            break;
        patch_ids_count(ids, lane, meaning.number);
        last_ns = max_u64(last_ns, tick_run_ns(&run, ticks));
        hit_start(hit, hit_head(meaning.role, COST_PATCHED, meaning.scope), fixed.tid, last_ns);
        hit->probe.frame = decode_frame(&fixed, record[2]);
        hit->probe.key = 0;
    }
    thread->last_ns = last_ns;
    hits->count = (uint32_t)(hit - hits->items);
    return record;
}
