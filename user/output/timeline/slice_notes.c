#include "output/timeline/slice_notes.h"

static void add(struct slice_notes *notes, const char *name, struct arg value)
{
    if (value.type != ARG_MISSING)
        notes->items[notes->count++] = (struct slice_arg){name, value};
}

void slice_notes(const struct slice *slice, struct slice_notes *notes)
{
    notes->count = 0;
    for (uint32_t i = 0; i < slice->arg_count; i++)
        add(notes, slice->args[i].name, slice->args[i].value);
    if (slice->type == SLICE_ASYNC)
        add(notes, "async_id", (struct arg){ARG_UNSIGNED, .u = slice->key});
    if (slice->type == SLICE_LOSS && slice->key)
        add(notes, "events", (struct arg){ARG_UNSIGNED, .u = slice->key});
    if (slice->end.outcome != CALL_ENDED)
        add(notes, "outcome", (struct arg){ARG_STRING, .text = slice_outcome(slice)});
    for (uint32_t i = 0; i < slice->run->counter_count; i++)
        if (slice->end.counters_known & (1U << i))
            add(notes, slice->run->counter_names[i],
                (struct arg){ARG_UNSIGNED, .u = slice->counters[i]});
    if (slice->end.counters_estimated)
        add(notes, "counters", (struct arg){ARG_STRING, .text = "estimated"});
}
