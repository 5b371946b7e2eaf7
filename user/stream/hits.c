#include "stream/hits.h"

#include <string.h>

void hit_array_add(struct hit_array *array, const struct event *hit)
{
    struct event *copy = &array->items[array->count++];

    *copy = *hit;
    copy->probe.args = NULL;
    array->has_extras |= hit->probe.name || hit->probe.arg_count;
    if (hit->probe.arg_count)
        copy->probe.args = memcpy(array->args + array->arg_count, hit->probe.args,
                                  hit->probe.arg_count * sizeof *array->args);
    array->arg_count += hit->probe.arg_count;
}

void hit_array_flush(struct hit_array *array, const struct event_sink *sink,
                     const struct reader_lane *lane)
{
    uint32_t count = array->count;

    if (count > 1 && sink->takes_hits)
        event_put(sink, &(struct event){.type = EVENT_HITS,
                                        .tid = array->items->tid,
                                        .time_ns = array->items[count - 1].time_ns,
                                        .hits = {array->items, count, lane}});
    else
        for (uint32_t i = 0; i < count; i++)
            event_put(sink, &array->items[i]);
    for (struct event *hit = array->items; array->has_extras && hit < array->items + count; hit++) {
        hit->probe.name = NULL;
        hit->probe.args = NULL;
        hit->probe.arg_count = 0;
    }
    array->count = array->arg_count = 0;
    array->has_extras = false;
}
