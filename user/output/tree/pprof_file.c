/* Messages that follow one another are read as one whose lists are joined, so each string, function
 * and sample is written as a Profile of its own. */
#include "output/tree/pprof_file.h"

#include "base/map.h"
#include "base/vec.h"
#include "pprof.pb-c.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (15 + 16)
#define MAPPING_ID 1

struct pprof_file {
    ProtobufCBuffer buffer;
    z_stream gzip;
    FILE *out;
    size_t type_count;
    VEC(char *) strings;
    struct map string_numbers; /* by hash, and rank among equal hashes: 1 + the index */
    struct map functions;      /* by name and source */
    struct map locations;      /* by function and line */
};

static void drain(struct pprof_file *file, int flush)
{
    unsigned char block[4096];

    do {
        file->gzip.next_out = block;
        file->gzip.avail_out = sizeof block;
        deflate(&file->gzip, flush);
        fwrite(block, 1, sizeof block - file->gzip.avail_out, file->out);
    } while (!file->gzip.avail_out);
}

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    struct pprof_file *file = (struct pprof_file *)buffer;

    file->gzip.next_in = bytes;
    file->gzip.avail_in = (uInt)size;
    drain(file, Z_NO_FLUSH);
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

static int64_t add_string(struct pprof_file *file, const char *text)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;

    if (!text)
        return 0;
    uint64_t hash = map_hash_text(text), rank = 0;
    for (intptr_t known; (known = (intptr_t)map_get(&file->string_numbers, hash, rank)); rank++)
        if (strcmp(file->strings.items[known - 1], text) == 0)
            return known - 1;
    vec_push(&file->strings, mem_strdup(text));
    map_put(&file->string_numbers, hash, rank, (void *)file->strings.count);
    piece.n_strings = 1;
    piece.strings = vec_last(&file->strings);
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
    return (int64_t)file->strings.count - 1;
}

static Pprof__SampleType type_of(struct pprof_file *file, const char *name, const char *unit)
{
    Pprof__SampleType type = PPROF__SAMPLE_TYPE__INIT;

    type.name = add_string(file, name);
    type.unit = add_string(file, unit);
    return type;
}

void pprof_file_type(struct pprof_file *file, const char *name, const char *unit, bool is_default)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__SampleType type = type_of(file, name, unit);

    piece.n_sample_types = 1;
    piece.sample_types = &(Pprof__SampleType *){&type};
    piece.default_sample_type = is_default ? type.name : 0;
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
    file->type_count++;
}

void pprof_file_period(struct pprof_file *file, uint64_t period_ns)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__SampleType type = type_of(file, "cpu", "nanoseconds");

    piece.period_type = &type;
    piece.period = (int64_t)period_ns;
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
}

void pprof_file_comment(struct pprof_file *file, const char *text)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;

    piece.n_comments = 1;
    piece.comments = &(int64_t){add_string(file, text)};
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
}

static uint64_t function_of(struct pprof_file *file, const char *name, const char *source)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__Function function = PPROF__FUNCTION__INIT;

    function.name = add_string(file, name);
    function.file = add_string(file, source);
    function.id =
        (uintptr_t)map_get(&file->functions, (uint64_t)function.name, (uint64_t)function.file);
    if (function.id)
        return function.id;
    function.id = file->functions.count + 1;
    map_put(&file->functions, (uint64_t)function.name, (uint64_t)function.file,
            (void *)(uintptr_t)function.id);
    piece.n_functions = 1;
    piece.functions = &(Pprof__Function *){&function};
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
    return function.id;
}

uint64_t pprof_file_location(struct pprof_file *file, const char *function, const char *source,
                             uint32_t line)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__Location location = PPROF__LOCATION__INIT;
    Pprof__Line place = PPROF__LINE__INIT;

    place.function_id = function_of(file, function, source);
    place.line = line;
    location.id = (uintptr_t)map_get(&file->locations, place.function_id, line);
    if (location.id)
        return location.id;
    location.id = file->locations.count + 1;
    map_put(&file->locations, place.function_id, line, (void *)(uintptr_t)location.id);
    location.mapping_id = MAPPING_ID;
    location.n_lines = piece.n_locations = 1;
    location.lines = &(Pprof__Line *){&place};
    piece.locations = &(Pprof__Location *){&location};
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
    return location.id;
}

void pprof_file_sample(struct pprof_file *file, const struct pprof_sample *sample)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__Sample packed = PPROF__SAMPLE__INIT;
    Pprof__Label labels[PPROF_MAX_LABELS], *pointers[PPROF_MAX_LABELS];

    for (size_t i = 0; i < PPROF_MAX_LABELS; i++) {
        if (!sample->labels[i].text)
            continue;
        pprof__label__init(&labels[i]);
        labels[i].key = add_string(file, sample->labels[i].key);
        labels[i].text = add_string(file, sample->labels[i].text);
        pointers[packed.n_labels++] = &labels[i];
    }
    packed.labels = pointers;
    packed.n_location_ids = sample->depth;
    packed.location_ids = sample->locations;
    packed.n_values = file->type_count;
    packed.values = sample->values;
    piece.n_samples = 1;
    piece.samples = &(Pprof__Sample *){&packed};
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
}

struct pprof_file *pprof_file_open(FILE *out, const char *target)
{
    struct pprof_file *file = mem_alloc(1, sizeof *file);
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;

    *file = (struct pprof_file){
        .buffer = {append}, .gzip = {.zalloc = allocate, .zfree = release}, .out = out};
    /* It fails only for want of memory, and allocate() does not return then. */
    deflateInit2(&file->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                 Z_DEFAULT_STRATEGY);
    add_string(file, "");

    /* Without a mapping that has its names already, pprof goes looking for a binary. */
    mapping.id = MAPPING_ID;
    mapping.file = add_string(file, target);
    mapping.has_functions = true;
    piece.n_mappings = 1;
    piece.mappings = &(Pprof__Mapping *){&mapping};
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
    return file;
}

void pprof_file_close(struct pprof_file *file, uint64_t epoch_ns, uint64_t duration_ns)
{
    Pprof__Profile piece = PPROF__PROFILE__INIT;

    piece.epoch_ns = (int64_t)epoch_ns;
    piece.duration_ns = (int64_t)duration_ns;
    pprof__profile__pack_to_buffer(&piece, &file->buffer);
    drain(file, Z_FINISH);
    deflateEnd(&file->gzip);
    vec_each (text, &file->strings)
        free(*text);
    vec_free(&file->strings);
    map_free(&file->string_numbers);
    map_free(&file->functions);
    map_free(&file->locations);
    free(file);
}
