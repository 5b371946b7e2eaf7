/* Trace Event JSON, one event a line.
 *
 * Its times are microseconds in doubles. So they count from the start, to keep their nanoseconds,
 * and a slice is a begin and an end, whose nesting no rounding of a duration can break. */
#include "base/map.h"
#include "output/timeline/slice_notes.h"
#include "output/timeline/timeline.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>

/* The format has no lanes, so they pose as threads, with ids above any real one. */
#define FIRST_LANE_TID 2100000000U

struct chrome {
    FILE *out;
    uint64_t origin_ns;
    bool any;
    struct map processes;
};

static void put(struct chrome *writer, json_t *event)
{
    AUTO_FREE char *text = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(15));

    if (!text) /* all text is valid UTF-8 and all numbers are finite, so memory has run out */
        abort();
    fputs(writer->any ? ",\n" : "\n", writer->out);
    fputs(text, writer->out);
    writer->any = true;
    json_decref(event);
}

static json_int_t tid_of(enum slice_type type, uint32_t lane, uint32_t track,
                         const struct slice_thread *thread)
{
    bool own = type == SLICE_CALL ? !lane : type == SLICE_ASYNC || type >= SLICE_INSTANT;

    return own ? thread->tid : FIRST_LANE_TID + (json_int_t)track;
}

static void put_name(struct chrome *writer, const char *what, json_int_t pid, json_int_t tid,
                     const char *name)
{
    put(writer, json_pack("{ss ss sI sI s{ss}}", "ph", "M", "name", what, "pid", pid, "tid", tid,
                          "args", "name", name));
}

static void put_track(void *context, const struct track *track)
{
    struct chrome *writer = context;
    const struct slice_thread *thread = track->thread;

    if (!map_get(&writer->processes, thread->pid, 0)) {
        map_put(&writer->processes, thread->pid, 0, writer);
        put_name(writer, "process_name", thread->pid, thread->tid, thread->process_name);
    }
    if (track->type != SLICE_ASYNC && track->type != SLICE_VALUE)
        put_name(writer, "thread_name", thread->pid,
                 tid_of(track->type, track->lane, track->id, thread), track->name);
}

static json_t *event_new(const struct chrome *writer, const struct placed *placed,
                         const char *phase, uint64_t time_ns)
{
    const struct slice *slice = placed->slice;
    const struct slice_thread *thread = slice->thread;

    return json_pack("{ss ss ss sf sI sI}", "ph", phase, "name", slice->name->name, "cat",
                     slice->name->category, "ts", (double)(time_ns - writer->origin_ns) / 1000,
                     "pid", (json_int_t)(thread ? thread->pid : 0), "tid",
                     thread ? tid_of(slice->type, placed->lane, placed->track, thread) : 0);
}

static json_t *value_new(struct arg value)
{
    switch (value.type) {
    case ARG_STRING:
        return json_string(value.text);
    case ARG_POINTER:
        return json_sprintf("0x%" PRIx64, value.u);
    case ARG_DOUBLE:
        return isfinite(value.d) ? json_real(value.d) : json_sprintf("%g", value.d);
    case ARG_UNSIGNED:
        return value.i < 0 ? json_sprintf("%" PRIu64, value.u) : json_integer(value.i);
    default:
        return json_integer(value.i);
    }
}

static void add_notes(json_t *event, const struct slice *slice)
{
    struct slice_notes notes;

    slice_notes(slice, &notes);
    if (!notes.count)
        return;

    json_t *args = json_object();
    for (uint32_t i = 0; i < notes.count; i++)
        json_object_set_new(args, notes.items[i].name, value_new(notes.items[i].value));
    json_object_set_new(event, "args", args);
}

static void put_edge(struct chrome *writer, const struct placed *placed, bool end)
{
    static const char *const phases[2][2] = {{"B", "E"}, {"b", "e"}};
    const struct slice *slice = placed->slice;
    bool async = slice->type == SLICE_ASYNC;
    json_t *event =
        event_new(writer, placed, phases[async][end], end ? slice->end.ns : slice->begin_ns);

    if (async)
        json_object_set_new(event, "id2",
                            json_pack("{so}", "local", json_sprintf("0x%x", placed->track)));
    if (slice->end.cpu_known && !placed->lane)
        json_object_set_new(
            event, "tts",
            json_real((double)(slice->thread_ns + (end ? slice->end.cpu_ns : 0)) / 1000));
    if (!end)
        add_notes(event, slice);
    put(writer, event);
}

static void put_begin(void *context, const struct placed *placed)
{
    put_edge(context, placed, false);
}

static void put_end(void *context, const struct placed *placed)
{
    put_edge(context, placed, true);
}

static void put_value(struct chrome *writer, const struct placed *placed, struct arg value)
{
    const struct slice_name *name = placed->slice->name;

    if (value.type == ARG_POINTER)
        value.type = ARG_UNSIGNED;
    if (value.type == ARG_MISSING || value.type == ARG_STRING ||
        (value.type == ARG_DOUBLE && !isfinite(value.d)))
        return;

    json_t *event = event_new(writer, placed, "C", placed->slice->begin_ns);
    json_object_set_new(event, "args",
                        json_pack("{so}", name->group ? name->group : "value", value_new(value)));
    put(writer, event);
}

static void put_point(void *context, const struct placed *placed)
{
    const struct slice *slice = placed->slice;

    if (slice->type == SLICE_VALUE && slice->arg_count) {
        put_value(context, placed, slice->args[0].value);
    } else if (slice->type == SLICE_INSTANT || slice->type == SLICE_LOSS) {
        json_t *event = event_new(context, placed, "i", slice->begin_ns);

        json_object_set_new(event, "s", json_string(slice->thread ? "t" : "g"));
        add_notes(event, slice);
        put(context, event);
    }
}

static void *open_chrome(FILE *out, const struct slice_store_summary *summary)
{
    struct chrome *writer = mem_alloc(1, sizeof *writer);

    writer->out = out;
    writer->origin_ns = summary->first_ns;
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    return writer;
}

static void close_chrome(void *context)
{
    struct chrome *writer = context;

    fputs("\n]}\n", writer->out);
    map_free(&writer->processes);
    free(writer);
}

const struct timeline_format chrome_format = {.states = true,
                                              .open = open_chrome,
                                              .track = put_track,
                                              .begin = put_begin,
                                              .end = put_end,
                                              .point = put_point,
                                              .close = close_chrome};
