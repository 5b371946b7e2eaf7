/* Messages that follow one another are read as one whose lists are joined, so each string, function
 * and sample is written as a Profile of its own, and none is kept. */
#include "output/tree/pprof.h"

#include "base/map.h"
#include "pprof.pb-c.h"

#include <math.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (15 + 16)
#define MAPPING_ID 1

enum value {
    VALUE_CALLS,
    VALUE_WALL,
    VALUE_CPU,
    VALUE_RUNQUEUE,
    VALUE_BLOCKED,
    VALUE_COUNTERS,
    VALUE_COUNT = VALUE_COUNTERS + EVENT_MAX_COUNTERS,
};

struct writer {
    ProtobufCBuffer buffer;
    z_stream gzip;
    FILE *out;
    const struct profile *profile;
    int64_t string_count, owner_key;
    struct map location_ids; /* by row */
    struct map owners;       /* the index of each one's text, by pid and tid */
    enum value values[VALUE_COUNT];
    size_t value_count;
};

static void drain(struct writer *writer, int flush)
{
    unsigned char block[4096];

    do {
        writer->gzip.next_out = block;
        writer->gzip.avail_out = sizeof block;
        deflate(&writer->gzip, flush);
        fwrite(block, 1, sizeof block - writer->gzip.avail_out, writer->out);
    } while (!writer->gzip.avail_out);
}

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    struct writer *writer = (struct writer *)buffer;

    writer->gzip.next_in = bytes;
    writer->gzip.avail_in = (uInt)size;
    drain(writer, Z_NO_FLUSH);
}

static void *allocate(void *context, uInt count, uInt size)
{
    (void)context;
    return mem_alloc(count, size);
}

static void release(void *context, void *block)
{
    (void)context;
    free(block);
}

static int64_t add_string(struct writer *writer, const char *text)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;

    if (!text)
        return 0;
    piece.n_strings = 1;
    piece.strings = (char **)&text;
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
    return writer->string_count++;
}

static void add_comment(struct writer *writer, const char *text)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;

    piece.n_comments = 1;
    piece.comments = &(int64_t){add_string(writer, text)};
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
}

static struct figure figure_of(const struct profile *profile, const struct node *node,
                               enum value value)
{
    const struct measures *self = &node->self;
    const uint64_t plain[VALUE_COUNTERS] = {node->calls, self->wall_ns,
                                            self->wall_ns - self->runqueue_ns - self->blocked_ns,
                                            self->runqueue_ns, self->blocked_ns};

    if (value >= VALUE_COUNTERS)
        return measures_counter(profile, node->row, self, value - VALUE_COUNTERS);
    if (value >= VALUE_CPU && row_cpu_ns(node->row).certainty == FIGURE_UNKNOWN)
        return (struct figure){FIGURE_UNKNOWN, 0};
    return (struct figure){FIGURE_EXACT, (double)plain[value]};
}

/* A bit for each enum certainty that the value has somewhere below `node`. */
static unsigned survey(const struct profile *profile, const struct node *node, enum value value)
{
    unsigned found = node->calls ? 1U << figure_of(profile, node, value).certainty : 0;

    vec_each (child, &node->children)
        found |= survey(profile, *child, value);
    return found;
}

/* The format has no unknown value, so one that was never measured is left out altogether. */
static void add_sample_type(struct writer *writer, enum value value)
{
    static const char *const names[VALUE_COUNTERS] = {"calls", "wall", "cpu", "runqueue",
                                                      "blocked"};
    const struct profile *profile = writer->profile;
    bool counter = value >= VALUE_COUNTERS;
    const char *name = counter ? profile->run.counters[value - VALUE_COUNTERS].name : names[value];
    unsigned found = survey(profile, profile->root, value);
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__SampleType type = PPROF__SAMPLE_TYPE__INIT;

    if (found & 1U << FIGURE_UNKNOWN) {
        AUTO_FREE char *text = mem_printf(
            "%s was not measured%s", name,
            found == 1U << FIGURE_UNKNOWN ? "" : " in every scope, and is 0 where it was not");

        add_comment(writer, text);
    }
    if (found & 1U << FIGURE_ESTIMATE) {
        AUTO_FREE char *text = mem_printf("%s was multiplexed, and is an estimate", name);

        add_comment(writer, text);
    }
    if (found == 1U << FIGURE_UNKNOWN)
        return;
    type.name = add_string(writer, name);
    type.unit = add_string(writer, counter || value == VALUE_CALLS ? "count" : "nanoseconds");
    piece.n_sample_types = 1;
    piece.sample_types = &(Pprof__SampleType *){&type};
    piece.default_sample_type = value == VALUE_WALL ? type.name : 0;
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
    writer->values[writer->value_count++] = value;
}

static uint64_t location_of(struct writer *writer, const struct row *row)
{
    uint64_t id = (uintptr_t)map_get(&writer->location_ids, (uintptr_t)row, 0);

    if (id)
        return id;
    AUTO_FREE char *title = profile_title(writer->profile, row);
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__Function function = PPROF__FUNCTION__INIT;
    Pprof__Location location = PPROF__LOCATION__INIT;
    Pprof__Line line = PPROF__LINE__INIT;

    id = location.id = function.id = line.function_id = writer->location_ids.count + 1;
    function.name = add_string(writer, title);
    function.file = add_string(writer, row->source_file);
    function.start_line = line.line = row->source_line;
    location.mapping_id = MAPPING_ID;
    location.n_lines = piece.n_locations = piece.n_functions = 1;
    location.lines = &(Pprof__Line *){&line};
    piece.locations = &(Pprof__Location *){&location};
    piece.functions = &(Pprof__Function *){&function};
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
    map_put(&writer->location_ids, (uintptr_t)row, 0, (void *)(uintptr_t)id);
    return id;
}

static int64_t owner_of(struct writer *writer, const struct row *row)
{
    intptr_t index = (intptr_t)map_get(&writer->owners, row->pid, row->tid);

    if (!index) {
        AUTO_FREE char *owner = profile_owner(row);

        index = add_string(writer, owner);
        map_put(&writer->owners, row->pid, row->tid, (void *)index);
    }
    return index;
}

static void add_sample(struct writer *writer, const struct node *node)
{
    uint64_t ids[PROFILE_MAX_DEPTH + 1];
    int64_t values[VALUE_COUNT];
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    Pprof__Label label = PPROF__LABEL__INIT;

    for (const struct node *at = node; at->row; at = at->parent) {
        ids[sample.n_location_ids++] = location_of(writer, at->row);
        if (at->row->pid && !label.text)
            label.text = owner_of(writer, at->row);
    }
    for (size_t i = 0; i < writer->value_count; i++)
        values[sample.n_values++] =
            llround(figure_of(writer->profile, node, writer->values[i]).value);
    label.key = writer->owner_key;
    sample.location_ids = ids;
    sample.values = values;
    sample.n_labels = label.text != 0;
    sample.labels = &(Pprof__Label *){&label};
    piece.n_samples = 1;
    piece.samples = &(Pprof__Sample *){&sample};
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
}

static void add_tree(struct writer *writer, const struct node *node)
{
    if (node->calls)
        add_sample(writer, node);
    vec_each (child, &node->children)
        add_tree(writer, *child);
}

static void add_heading(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    bool by_thread = false;

    add_string(writer, "");
    vec_each (row, &profile->rows)
        by_thread |= (*row)->tid != 0;
    writer->owner_key = add_string(writer, by_thread ? "thread" : "process");

    /* Without a mapping that has its names already, pprof goes looking for a binary. */
    mapping.id = MAPPING_ID;
    mapping.file = add_string(writer, profile->run.target);
    mapping.has_functions = true;
    piece.n_mappings = 1;
    piece.mappings = &(Pprof__Mapping *){&mapping};
    piece.epoch_ns = (int64_t)profile->run.epoch_ns;
    piece.duration_ns = (int64_t)profile->duration_ns;
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
    vec_each (warning, &profile->warnings)
        add_comment(writer, *warning);
}

void pprof_write(const struct profile *profile, FILE *out)
{
    struct writer writer = {.buffer = {append},
                            .gzip = {.zalloc = allocate, .zfree = release},
                            .out = out,
                            .profile = profile};

    /* It fails only for want of memory, and allocate() does not return then. */
    deflateInit2(&writer.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                 Z_DEFAULT_STRATEGY);
    add_heading(&writer);
    for (uint32_t value = 0; value < VALUE_COUNTERS + profile->run.counter_count; value++)
        add_sample_type(&writer, value);
    add_tree(&writer, profile->root);
    drain(&writer, Z_FINISH);
    deflateEnd(&writer.gzip);
    map_free(&writer.location_ids);
    map_free(&writer.owners);
}
