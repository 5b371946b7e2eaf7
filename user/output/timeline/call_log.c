/* Each call on a line, in the order that they began, indented by depth. */
#include "base/clock.h"
#include "base/text.h"
#include "output/timeline/timeline.h"

#include <inttypes.h>
#include <string.h>

/* Deeper calls show their depth as a number, or a recursion would make the output quadratic. */
#define MAX_INDENT 64
#define COUNTER_WIDTH 13

struct calls {
    FILE *out;
    const struct slice_store_summary *summary;
};

static int counter_width(const char *name)
{
    return strlen(name) > COUNTER_WIDTH ? (int)strlen(name) : COUNTER_WIDTH;
}

/* printf() pads by bytes, and µ has two. */
static void put_cell(FILE *out, int width, const char *text)
{
    fprintf(out, "%*s  ", width + (strstr(text, "µ") != NULL), text);
}

static void put_counter(FILE *out, const struct slice *slice, const char *name)
{
    char text[sizeof(struct short_text) + 1] = "-";

    for (uint32_t i = 0; i < slice->run->counter_count; i++)
        if ((slice->end.counters_known & (1U << i)) && !strcmp(slice->run->counter_names[i], name))
            snprintf(text, sizeof text, "%s%s",
                     slice->end.counters_estimated & (1U << i) ? "~" : "",
                     text_count(slice->counters[i]).text);
    put_cell(out, counter_width(name), text);
}

static void put_arg(FILE *out, const struct slice_arg *arg)
{
    fprintf(out, " %s=", arg->name);
    if (arg->value.type == ARG_STRING)
        fprintf(out, "\"%s\"", arg->value.text);
    else if (arg->value.type == ARG_SIGNED)
        fprintf(out, "%" PRId64, arg->value.i);
    else if (arg->value.type == ARG_UNSIGNED)
        fprintf(out, "%" PRIu64, arg->value.u);
    else if (arg->value.type == ARG_POINTER)
        fprintf(out, "0x%" PRIx64, arg->value.u);
    else if (arg->value.type == ARG_DOUBLE)
        fprintf(out, "%.15g", arg->value.d);
    else
        fputc('?', out);
}

static void put_line(void *context, const struct placed *placed)
{
    static const char *const kinds[SLICE_TICK] = {[SLICE_ASYNC] = "async",
                                                  [SLICE_REPORTED] = "reported",
                                                  [SLICE_INSTANT] = "instant",
                                                  [SLICE_VALUE] = "value"};
    const struct calls *writer = context;
    const struct slice *slice = placed->slice;
    uint64_t since_ns = slice->begin_ns - writer->summary->first_ns;
    bool timed = slice->type < SLICE_INSTANT && slice->end.outcome == CALL_ENDED;
    FILE *out = writer->out;

    fprintf(out, "%5" PRIu64 ".%09" PRIu64 "  %8u  ", since_ns / NS_PER_S, since_ns % NS_PER_S,
            slice->thread ? slice->thread->tid : 0);
    put_cell(out, 8, timed ? text_duration((double)(slice->end.ns - slice->begin_ns)).text : "-");
    put_cell(out, 8, slice->end.cpu_known ? text_duration((double)slice->end.cpu_ns).text : "-");
    for (uint32_t i = 0; i < writer->summary->counter_count; i++)
        put_counter(out, slice, writer->summary->counter_names[i]);

    fprintf(out, "%*s", 2 * (int)(placed->depth < MAX_INDENT ? placed->depth : MAX_INDENT), "");
    if (placed->depth > MAX_INDENT)
        fprintf(out, "[depth %u] ", placed->depth);
    fputs(slice->name->name, out);
    for (uint32_t i = 0; i < slice->arg_count; i++)
        put_arg(out, &slice->args[i]);
    if (kinds[slice->type])
        fprintf(out, " (%s)", kinds[slice->type]);
    if (slice->type == SLICE_LOSS && slice->key)
        fprintf(out, " (%s)", text_count(slice->key).text);
    if (slice->end.outcome != CALL_ENDED)
        fprintf(out, " (%s)", slice_outcome(slice));
    fputc('\n', out);
}

static void *open_calls(FILE *out, const struct slice_store_summary *summary)
{
    fprintf(out, "%15s  %8s  %8s  %8s  ", "BEGIN (s)", "TID", "WALL", "CPU");
    for (uint32_t i = 0; i < summary->counter_count; i++)
        put_cell(out, counter_width(summary->counter_names[i]), summary->counter_names[i]);
    fputs("SCOPE\n", out);
    return mem_copy(&(struct calls){out, summary}, sizeof(struct calls));
}

const struct timeline_format calls_format = {
    .open = open_calls, .begin = put_line, .point = put_line, .close = free};
