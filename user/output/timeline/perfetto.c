/* Perfetto's protobuf trace, as track events on one sequence. */
#include "base/map.h"
#include "output/timeline/slice_notes.h"
#include "output/timeline/timeline.h"
#include "profile/stacks/tree.h"

#include "perfetto.pb-c.h"

#define SEQUENCE_CLEARED 1
#define SEQUENCE_NEEDS_STATE 2

/* A track's uuid is its id. These go in the upper half, for the tracks that only Perfetto has. */
enum uuid_space {
    SPACE_PROCESS = 1,
    SPACE_THREAD_TIME,
    SPACE_COUNTERS, /* plus the counter's index */
};

struct thread_track {
    uint32_t id;
    uint16_t counters_described;
    uint64_t totals[EVENT_MAX_COUNTERS];
};

struct perfetto {
    FILE *out;
    VEC(uint8_t) packed;
    VEC(bool) interned; /* by name id; the capacity is the count */
    struct map threads, processes;
    struct map mappings, frames,
        callstacks; /* their iids, by the pointers of their texts or stack */
};

static uint64_t uuid(uint32_t space, uint32_t id)
{
    return (uint64_t)space << 32 | id;
}

static void put_packet(struct perfetto *writer, Perfetto__Packet *packet)
{
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;

    packet->has_trusted_packet_sequence_id = true;
    packet->trusted_packet_sequence_id = 1;
    trace.n_packet = 1;
    trace.packet = &packet;
    vec_reserve(&writer->packed, perfetto__trace__get_packed_size(&trace));
    fwrite_unlocked(writer->packed.items, 1, perfetto__trace__pack(&trace, writer->packed.items),
                    writer->out);
}

static Perfetto__TrackDescriptor descriptor(uint64_t own, uint64_t parent, const char *name)
{
    Perfetto__TrackDescriptor track = PERFETTO__TRACK_DESCRIPTOR__INIT;

    track.uuid = own;
    track.has_parent_uuid = parent != 0;
    track.parent_uuid = parent;
    track.name = (char *)name;
    return track;
}

static void put_descriptor(struct perfetto *writer, Perfetto__TrackDescriptor *track)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;

    packet.track_descriptor = track;
    put_packet(writer, &packet);
}

/* Without a name it is the thread's CPU time, which fills the slices' thread_dur. */
static void put_counter_track(struct perfetto *writer, uint64_t own, uint64_t parent,
                              const char *name)
{
    Perfetto__TrackDescriptor track = descriptor(own, parent, name);
    Perfetto__Counter counter = PERFETTO__COUNTER__INIT;

    counter.has_type = !name;
    counter.type = PERFETTO__COUNTER__TYPE__THREAD_TIME_NS;
    track.counter = &counter;
    put_descriptor(writer, &track);
}

static void put_thread(struct perfetto *writer, const struct track *track)
{
    const struct slice_thread *shown = track->thread;
    struct thread_track *known = mem_alloc(1, sizeof *known);

    if (!map_get(&writer->processes, shown->pid, 0)) {
        Perfetto__TrackDescriptor own = descriptor(uuid(SPACE_PROCESS, shown->pid), 0, NULL);
        Perfetto__Process process = PERFETTO__PROCESS__INIT;

        process.pid = (int32_t)shown->pid;
        process.process_name = (char *)shown->process_name;
        own.process = &process;
        put_descriptor(writer, &own);
        map_put(&writer->processes, shown->pid, 0, writer);
    }

    Perfetto__TrackDescriptor own = descriptor(track->id, 0, NULL);
    Perfetto__Thread thread = PERFETTO__THREAD__INIT;
    thread.pid = (int32_t)shown->pid;
    thread.tid = (int32_t)shown->tid;
    thread.thread_name = (char *)shown->name;
    own.thread = &thread;
    put_descriptor(writer, &own);
    put_counter_track(writer, uuid(SPACE_THREAD_TIME, track->id), track->id, NULL);
    known->id = track->id;
    map_put(&writer->threads, (uintptr_t)shown, 0, known);
}

static void put_track(void *context, const struct track *track)
{
    struct perfetto *writer = context;
    const struct thread_track *thread = map_get(&writer->threads, (uintptr_t)track->thread, 0);
    uint64_t process = uuid(SPACE_PROCESS, track->thread->pid);

    if (!thread) {
        put_thread(writer, track);
    } else if (track->type == SLICE_VALUE) {
        put_counter_track(writer, track->id, process, track->name);
    } else {
        Perfetto__TrackDescriptor own =
            descriptor(track->id, track->type == SLICE_ASYNC ? process : thread->id, track->name);

        put_descriptor(writer, &own);
    }
}

static Perfetto__TrackEvent track_event(Perfetto__TrackEvent__Type type, uint64_t track)
{
    Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;

    event.has_type = true;
    event.type = type;
    event.has_track_uuid = track != 0;
    event.track_uuid = track;
    return event;
}

static void put_event(struct perfetto *writer, uint64_t time_ns, Perfetto__TrackEvent *event,
                      Perfetto__InternedData *interned)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;

    packet.has_timestamp = packet.has_sequence_flags = true;
    packet.timestamp = time_ns;
    packet.sequence_flags = SEQUENCE_NEEDS_STATE;
    packet.track_event = event;
    packet.interned_data = interned;
    put_packet(writer, &packet);
}

static Perfetto__Annotation annotation(const struct slice_arg *note)
{
    Perfetto__Annotation out = PERFETTO__ANNOTATION__INIT;

    out.name = (char *)note->name;
    out.has_int_value = note->value.type == ARG_SIGNED;
    out.has_uint_value = note->value.type == ARG_UNSIGNED;
    out.has_pointer_value = note->value.type == ARG_POINTER;
    out.has_double_value = note->value.type == ARG_DOUBLE;
    out.int_value = note->value.i;
    out.uint_value = out.pointer_value = note->value.u;
    out.double_value = note->value.d;
    out.string_value = note->value.type == ARG_STRING ? (char *)note->value.text : NULL;
    return out;
}

static void put_named(struct perfetto *writer, const struct slice *slice,
                      Perfetto__TrackEvent event)
{
    Perfetto__Annotation annotations[SLICE_MAX_NOTES], *pointers[SLICE_MAX_NOTES];
    Perfetto__InternedText name = PERFETTO__INTERNED_TEXT__INIT, category = name;
    Perfetto__InternedData interned = PERFETTO__INTERNED_DATA__INIT;
    uint64_t iid = slice->name->id + UINT64_C(1);
    struct slice_notes notes;

    slice_notes(slice, &notes);
    for (uint32_t i = 0; i < notes.count; i++) {
        annotations[i] = annotation(&notes.items[i]);
        pointers[i] = &annotations[i];
    }
    event.n_debug_annotations = notes.count;
    event.debug_annotations = pointers;
    event.has_name_iid = true;
    event.name_iid = name.iid = category.iid = iid;
    event.n_category_iids = 1;
    event.category_iids = &iid;

    name.name = (char *)slice->name->name;
    category.name = (char *)slice->name->category;
    interned.event_name = &name;
    interned.event_category = &category;
    vec_reserve(&writer->interned, iid);
    put_event(writer, slice->begin_ns, &event, writer->interned.items[iid - 1] ? NULL : &interned);
    writer->interned.items[iid - 1] = true;
}

static void put_value(struct perfetto *writer, uint64_t track, uint64_t time_ns, struct arg value)
{
    Perfetto__TrackEvent event = track_event(PERFETTO__TRACK_EVENT__TYPE__COUNTER, track);
    bool whole = value.type == ARG_SIGNED || (value.type != ARG_DOUBLE && value.i >= 0);

    if (value.type == ARG_MISSING || value.type == ARG_STRING)
        return;
    event.has_counter_value = whole;
    event.has_double_counter_value = !whole;
    event.counter_value = value.i;
    event.double_counter_value = value.type == ARG_DOUBLE ? value.d : (double)value.u;
    put_event(writer, time_ns, &event, NULL);
}

/* A track for each counter of a thread: its running total over the outermost calls. */
static void put_counter_totals(struct perfetto *writer, const struct slice *slice)
{
    struct thread_track *thread = map_get(&writer->threads, (uintptr_t)slice->thread, 0);

    for (uint32_t i = 0; i < slice->run->counter_count; i++) {
        uint64_t track = uuid(SPACE_COUNTERS + i, thread->id);

        if (!(slice->end.counters_known & (1U << i)))
            continue;
        if (!(thread->counters_described & (1U << i)))
            put_counter_track(writer, track, thread->id, slice->run->counter_names[i]);
        thread->counters_described |= 1U << i;
        thread->totals[i] += slice->counters[i];
        put_value(writer, track, slice->end.ns, (struct arg){ARG_UNSIGNED, .u = thread->totals[i]});
    }
}

static void put_edge(struct perfetto *writer, const struct placed *placed, bool end)
{
    const struct slice *slice = placed->slice;
    Perfetto__TrackEvent event = track_event(end ? PERFETTO__TRACK_EVENT__TYPE__SLICE_END
                                                 : PERFETTO__TRACK_EVENT__TYPE__SLICE_BEGIN,
                                             placed->track);
    uint64_t clock = uuid(SPACE_THREAD_TIME, placed->track);
    int64_t thread_ns = (int64_t)(slice->thread_ns + (end ? slice->end.cpu_ns : 0));

    if (slice->end.cpu_known && !placed->lane) {
        event.n_extra_counter_track_uuids = event.n_extra_counter_values = 1;
        event.extra_counter_track_uuids = &clock;
        event.extra_counter_values = &thread_ns;
    }
    if (end)
        put_event(writer, slice->end.ns, &event, NULL);
    else
        put_named(writer, slice, event);
}

static void put_begin(void *context, const struct placed *placed)
{
    put_edge(context, placed, false);
}

static void put_end(void *context, const struct placed *placed)
{
    put_edge(context, placed, true);
    if (placed->slice->end.counters_known && !placed->depth && !placed->lane)
        put_counter_totals(context, placed->slice);
}

static void put_interned(struct perfetto *writer, Perfetto__InternedData *interned)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;

    packet.has_sequence_flags = true;
    packet.sequence_flags = SEQUENCE_NEEDS_STATE;
    packet.interned_data = interned;
    put_packet(writer, &packet);
}

/* Returns whether the key is new. */
static bool number(struct map *known, const void *a, const void *b, uint64_t *iid)
{
    *iid = (uintptr_t)map_get(known, (uintptr_t)a, (uintptr_t)b);
    if (*iid)
        return false;
    *iid = known->count + 1;
    map_put(known, (uintptr_t)a, (uintptr_t)b, (void *)(uintptr_t)*iid);
    return true;
}

static uint64_t mapping_of(struct perfetto *writer, const char *module)
{
    Perfetto__InternedData interned = PERFETTO__INTERNED_DATA__INIT;
    Perfetto__InternedText path = PERFETTO__INTERNED_TEXT__INIT;
    Perfetto__Mapping mapping = PERFETTO__MAPPING__INIT;

    if (number(&writer->mappings, module, NULL, &mapping.iid)) {
        path.iid = mapping.path_string_id = mapping.iid;
        path.name = module ? (char *)module + (*module == '/') : ""; /* the reader adds a slash */
        interned.mapping_path = &path;
        interned.mapping = &mapping;
        put_interned(writer, &interned);
    }
    return mapping.iid;
}

static uint64_t frame_of(struct perfetto *writer, const struct path_step *step)
{
    Perfetto__InternedData interned = PERFETTO__INTERNED_DATA__INIT;
    Perfetto__InternedText name = PERFETTO__INTERNED_TEXT__INIT;
    Perfetto__Frame frame = PERFETTO__FRAME__INIT;
    const char *module = step->frame ? step->frame->module : NULL;

    if (number(&writer->frames, step->name, module, &frame.iid)) {
        /* The reader tells frames apart by their addresses, which a recording does not have. */
        name.iid = frame.function_name_id = frame.rel_pc = frame.iid;
        name.name = (char *)step->name;
        frame.mapping_id = mapping_of(writer, module);
        interned.function_name = &name;
        interned.frame = &frame;
        put_interned(writer, &interned);
    }
    return frame.iid;
}

static uint64_t callstack_of(struct perfetto *writer, const struct call_stack *stack)
{
    Perfetto__InternedData interned = PERFETTO__INTERNED_DATA__INIT;
    Perfetto__Callstack callstack = PERFETTO__CALLSTACK__INIT;
    struct stack_path path = {0};

    if (!number(&writer->callstacks, stack, NULL, &callstack.iid))
        return callstack.iid;
    stack_path_of(NULL, &(struct stack_sum){.stack = stack}, true, &path);

    AUTO_FREE uint64_t *frames = mem_alloc(path.count, sizeof *frames);
    vec_each (step, &path)
        frames[callstack.n_frame_ids++] = frame_of(writer, step);
    callstack.frame_ids = frames;
    interned.callstack = &callstack;
    put_interned(writer, &interned);
    vec_free(&path);
    return callstack.iid;
}

static void put_sample(struct perfetto *writer, const struct slice *slice)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    Perfetto__PerfSample sample = PERFETTO__PERF_SAMPLE__INIT;

    sample.pid = slice->thread->pid;
    sample.tid = slice->thread->tid;
    sample.callstack_iid = callstack_of(writer, slice->stack);
    packet.has_timestamp = packet.has_sequence_flags = true;
    packet.timestamp = slice->begin_ns;
    packet.sequence_flags = SEQUENCE_NEEDS_STATE;
    packet.perf_sample = &sample;
    put_packet(writer, &packet);
}

static void put_point(void *context, const struct placed *placed)
{
    const struct slice *slice = placed->slice;

    if (slice->type == SLICE_VALUE && slice->arg_count)
        put_value(context, placed->track, slice->begin_ns, slice->args[0].value);
    else if (slice->type == SLICE_SAMPLE)
        put_sample(context, slice);
    else if (slice->type == SLICE_INSTANT || slice->type == SLICE_LOSS)
        put_named(context, slice, track_event(PERFETTO__TRACK_EVENT__TYPE__INSTANT, placed->track));
}

static void *open_perfetto(FILE *out, const struct slice_store_summary *summary)
{
    struct perfetto *writer = mem_alloc(1, sizeof *writer);
    Perfetto__Packet first = PERFETTO__PACKET__INIT;

    (void)summary;
    writer->out = out;
    first.has_sequence_flags = true;
    first.sequence_flags = SEQUENCE_CLEARED;
    put_packet(writer, &first);
    return writer;
}

static void close_perfetto(void *context)
{
    struct perfetto *writer = context;

    map_free_values(&writer->threads);
    map_free(&writer->processes);
    map_free(&writer->mappings);
    map_free(&writer->frames);
    map_free(&writer->callstacks);
    vec_free(&writer->interned);
    vec_free(&writer->packed);
    free(writer);
}

const struct timeline_format perfetto_format = {.states = true,
                                                .open = open_perfetto,
                                                .track = put_track,
                                                .begin = put_begin,
                                                .end = put_end,
                                                .point = put_point,
                                                .close = close_perfetto};
