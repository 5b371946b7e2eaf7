/* The text dump that CANN's profiler scripts read.
 *
 * They pair each End with the latest Start of its name, so a call whose end was not seen is left
 * out, unless it was still open. They take a field to hold no white space. */
#include "output/timeline/timeline.h"

#include <inttypes.h>

static void put_field(FILE *out, const char *text)
{
    fputs_unlocked(" [", out);
    for (const char *at = *text ? text : "_"; *at; at++)
        fputc_unlocked(*at == ' ' ? '_' : *at, out);
    fputc_unlocked(']', out);
}

static void put_line(FILE *out, const struct slice *slice, uint64_t time_ns, const char *ending)
{
    fprintf(out, "%" PRIu64 " %u", time_ns + slice->run->epoch_offset_ns, slice->thread->tid);
    put_field(out, slice->name->category);
    put_field(out, slice->name->name);
    fputs_unlocked(ending, out);
}

static void put_begin(void *out, const struct placed *placed)
{
    const struct slice *slice = placed->slice;

    if (slice->end.outcome == CALL_ENDED || slice->end.outcome == CALL_OPEN)
        put_line(out, slice, slice->begin_ns, " Start\n");
}

static void put_end(void *out, const struct placed *placed)
{
    if (placed->slice->end.outcome == CALL_ENDED)
        put_line(out, placed->slice, placed->slice->end.ns, " End\n");
}

static void put_point(void *out, const struct placed *placed)
{
    if (placed->slice->type == SLICE_INSTANT)
        put_line(out, placed->slice, placed->slice->begin_ns, "\n");
}

static void *open_events(FILE *out, const struct slice_store_summary *summary)
{
    fprintf(out, "Profiler version: 1.0, dump start, records num: %" PRIu64 "\n",
            2 * summary->ended + summary->open + summary->instants);
    return out;
}

static void close_events(void *out)
{
    fputs("Profiling dump end\n", out);
}

const struct timeline_format events_format = {.open = open_events,
                                              .begin = put_begin,
                                              .end = put_end,
                                              .point = put_point,
                                              .close = close_events};
