#include "recording/recording.h"

#include "base/text.h"
#include "base/vec.h"
#include "base/worker.h"
#include "recording/decode.h"
#include "recording/format.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <zstd.h>

#define READ_BYTES (64U << 10)
/* How far to look for a chunk in a file that does not start like a recording. */
#define FOREIGN_BYTES (16U << 20)
#define MAX_HOLE_WARNINGS 10

struct payload {
    uint8_t *items;
    size_t count, capacity; /* a count of 0 if the frame is damaged */
};

/* The next chunk, which another thread decompresses while this one is delivered. */
struct read_ahead {
    struct worker worker;
    uint64_t offset; /* of its header; 0 if there is none */
    VEC(uint8_t) frame;
    struct payload payload;
    ZSTD_DCtx *zstd;
};

struct recording {
    FILE *file;
    char *name;
    uint64_t file_size, offset; /* `offset` is that of input.items[taken] */
    int read_failure;
    VEC(uint8_t) input;
    size_t taken;
    struct payload payload;
    struct read_ahead ahead;
    struct chunk_decoder *decoder;
    const struct decoder_status *status;

    /* The chunk that is loaded. */
    struct chunk_header header;
    uint64_t begin_ns;

    uint64_t next_number, skipped_bytes, holes;
    bool loaded, started, stopped;
    bool malformed; /* the last chunk was delivered only in part */
};

/* Makes up to `wanted` bytes available, and returns how many there are, which may be more. */
static size_t fill(struct recording *in, size_t wanted)
{
    size_t have = in->input.count - in->taken;

    if (have >= wanted || feof(in->file) || in->read_failure)
        return have;
    /* Reading well ahead keeps a search through damage linear. */
    wanted = 2 * wanted > READ_BYTES ? 2 * wanted : READ_BYTES;
    vec_reserve(&in->input, wanted);
    memmove(in->input.items, in->input.items + in->taken, have);
    in->taken = 0;
    in->input.count = have + fread(in->input.items + have, 1, wanted - have, in->file);
    if (ferror(in->file))
        in->read_failure = errno;
    return in->input.count;
}

static void take(struct recording *in, size_t size)
{
    in->taken += size;
    in->offset += size;
}

static void decompress(void *context)
{
    struct read_ahead *ahead = context;
    unsigned long long size = ZSTD_getFrameContentSize(ahead->frame.items, ahead->frame.count);

    ahead->payload.count = 0;
    if (!size || size > RECORDING_MAX_PAYLOAD) /* zstd's error values are above it too */
        return;
    vec_reserve(&ahead->payload, size);
    if (ZSTD_decompressDCtx(ahead->zstd, ahead->payload.items, size, ahead->frame.items,
                            ahead->frame.count) == size)
        ahead->payload.count = size;
}

/* Reads the header at the front of the input. True if it is sound, and its frame is there too. */
static bool find_frame(struct recording *in, struct chunk_header *header)
{
    if (fill(in, sizeof *header) < sizeof *header)
        return false;
    memcpy(header, in->input.items + in->taken, sizeof *header);
    return header->marker == RECORDING_CHUNK_MARKER &&
           header->check == chunk_header_check(header) && header->frame_size &&
           header->frame_size <= RECORDING_MAX_FRAME && header->number >= in->next_number &&
           fill(in, sizeof *header + header->frame_size) >= sizeof *header + header->frame_size;
}

static void copy_frame(struct recording *in, const struct chunk_header *header)
{
    vec_reserve(&in->ahead.frame, header->frame_size);
    in->ahead.frame.count = header->frame_size;
    memcpy(in->ahead.frame.items, in->input.items + in->taken + sizeof *header, header->frame_size);
}

/* Not from a pipe, where the next chunk may be long in coming. */
static void read_ahead(struct recording *in)
{
    struct chunk_header header;

    if (!in->file_size || !find_frame(in, &header))
        return;
    copy_frame(in, &header);
    in->ahead.offset = in->offset;
    worker_start(&in->ahead.worker, decompress, &in->ahead);
}

/* Loads the chunk at the front of the input, if an intact one is there. */
static bool load_here(struct recording *in)
{
    struct read_ahead *ahead = &in->ahead;

    if (!find_frame(in, &in->header))
        return false;
    worker_wait(&ahead->worker);
    if (!ahead->offset || ahead->offset != in->offset) {
        copy_frame(in, &in->header);
        decompress(ahead);
    }
    struct payload spare = in->payload;

    in->payload = ahead->payload;
    ahead->payload = spare;
    ahead->offset = 0;
    if (!in->payload.count || !chunk_decoder_load(in->decoder, in->payload.items, in->payload.count,
                                                  in->header.history, &in->begin_ns))
        return false;
    take(in, sizeof in->header + in->header.frame_size);
    return true;
}

/* Bytes may be missing as well as wrong, so no size in a bad chunk tells where the next one is. */
static bool load_next(struct recording *in, uint64_t last_offset)
{
    static const uint64_t marker = RECORDING_CHUNK_MARKER;

    while (fill(in, sizeof in->header) >= sizeof in->header && in->offset <= last_offset) {
        if (load_here(in))
            return true;

        const uint8_t *from = in->input.items + in->taken;
        size_t have = in->input.count - in->taken;
        const uint8_t *found = memmem(from + 1, have - 1, &marker, sizeof marker);
        size_t skipped = found ? (size_t)(found - from) : have - (sizeof marker - 1);

        take(in, skipped);
        in->skipped_bytes += skipped;
    }
    return false;
}

__attribute__((format(printf, 3, 4))) static void warn(struct event_sink sink, enum diagnostic code,
                                                       const char *format, ...)
{
    char text[sizeof(struct error)];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    event_put(&sink, &(struct event){.type = EVENT_WARNING, .code = code, .text = text});
}

static struct short_text since_start(const struct recording *in, uint64_t time_ns)
{
    uint64_t start_ns = in->status->start->time_ns;

    return text_duration(time_ns > start_ns ? (double)(time_ns - start_ns) : 0);
}

static void report_damage(struct recording *in, struct event_sink sink)
{
    uint64_t chunks = in->header.number - in->next_number + in->malformed;
    uint64_t before = in->header.hits_before;
    uint64_t hits = before > in->status->hits ? before - in->status->hits : 0;

    if (!chunks && !in->skipped_bytes)
        return;
    if (chunks)
        chunk_decoder_hole(in->decoder, hits, sink);
    if (++in->holes > MAX_HOLE_WARNINGS)
        return;
    if (chunks)
        warn(sink, DIAG_RECORDING_DAMAGED,
             "%s is damaged: %s events in %s chunk%s are missing, from %s to %s into the run, with "
             "any warnings among them; calls open across the hole are untimed",
             in->name, text_count(hits).text, text_count(chunks).text, chunks == 1 ? "" : "s",
             since_start(in, in->status->latest_ns).text, since_start(in, in->begin_ns).text);
    else
        warn(sink, DIAG_RECORDING_DAMAGED,
             "%s is damaged: %s bytes were skipped, but no event is missing there", in->name,
             text_count(in->skipped_bytes).text);
}

static void finish(struct recording *in, struct event_sink sink)
{
    struct event stop = {.type = EVENT_STOP, .time_ns = in->status->latest_ns};

    if (in->holes > MAX_HOLE_WARNINGS)
        warn(sink, DIAG_RECORDING_DAMAGED, "%s is damaged in %s more places", in->name,
             text_count(in->holes - MAX_HOLE_WARNINGS).text);
    if (in->status->stop) {
        stop = *in->status->stop;
        if (fill(in, 1))
            warn(sink, DIAG_RECORDING_TRAILING_BYTES,
                 "%s has more bytes after its end, which were ignored; to merge recordings, "
                 "name each file",
                 in->name);
    } else {
        warn(sink, DIAG_RECORDING_CUT_SHORT,
             "%s is cut short (%s): whatever came after %s into the run is missing", in->name,
             in->read_failure ? strerror(in->read_failure)
                              : "its recorder was killed or still runs, or its end is damaged",
             since_start(in, stop.time_ns).text);
    }
    in->stopped = true;
    event_put(&sink, &stop);
}

bool recording_step(struct recording *recording, struct event_sink sink)
{
    if (recording->stopped)
        return false;
    if (!recording->started)
        event_put(&sink, recording->status->start);
    recording->started = true;

    if (recording->loaded || load_next(recording, UINT64_MAX)) {
        read_ahead(recording);
        report_damage(recording, sink);
        recording->malformed = !chunk_decoder_run(recording->decoder, sink);
        recording->next_number = recording->header.number + 1;
        recording->skipped_bytes = 0;
        recording->loaded = false;
        if (!recording->status->stop)
            return true;
    }
    finish(recording, sink);
    return false;
}

static int load_first(struct recording *in, struct error *err)
{
    struct recording_header header = {0};
    size_t size = fill(in, sizeof header);

    if (size >= sizeof header)
        memcpy(&header, in->input.items, sizeof header);
    bool ours = !memcmp(header.magic, RECORDING_MAGIC, sizeof header.magic);
    if (ours && header.version > RECORDING_VERSION)
        return error_set(err, -ENOTSUP,
                         "%s has format version %u, and this scopetop reads up to %d; use a newer "
                         "scopetop",
                         in->name, header.version, RECORDING_VERSION);
    if (ours)
        take(in, sizeof header);
    in->loaded = load_next(in, ours ? UINT64_MAX : FOREIGN_BYTES);
    if (in->loaded)
        return 0;
    if (in->read_failure)
        return error_set(err, -in->read_failure, "cannot read %s: %s", in->name,
                         strerror(in->read_failure));
    if (ours)
        return error_set(err, -EBADMSG,
                         "%s is a recording, but is cut or damaged and holds no intact chunk; copy "
                         "or record it again",
                         in->name);
    return error_set(err, -EINVAL, "%s is %s a scopetop recording; make one with 'scopetop record'",
                     in->name, size ? "not" : "empty, not");
}

int recording_open_stream(FILE *file, const char *name, struct recording **out, struct error *err)
{
    struct recording *recording = mem_alloc(1, sizeof *recording);
    struct stat status;

    recording->file = file;
    recording->name = mem_strdup(name);
    recording->decoder = chunk_decoder_new();
    recording->status = chunk_decoder_status(recording->decoder);
    recording->ahead.zstd = ZSTD_createDCtx();
    if (!recording->ahead.zstd)
        abort();
    if (!fstat(fileno(file), &status) && S_ISREG(status.st_mode))
        recording->file_size = (uint64_t)status.st_size;

    int failure = load_first(recording, err);
    if (failure)
        recording_close(recording);
    else
        *out = recording;
    return failure;
}

int recording_open(const char *path, struct recording **out, struct error *err)
{
    FILE *file = fopen(path, "rbe");

    if (!file)
        return error_set(err, -errno, "cannot open %s: %s", path, strerror(errno));
    return recording_open_stream(file, path, out, err);
}

const struct event *recording_start(const struct recording *recording)
{
    return recording->status->start;
}

double recording_progress(const struct recording *recording)
{
    if (recording->offset >= recording->file_size)
        return recording->file_size ? 1 : 0;
    return (double)recording->offset / (double)recording->file_size;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    worker_free(&recording->ahead.worker);
    vec_free(&recording->ahead.frame);
    vec_free(&recording->ahead.payload);
    fclose(recording->file);
    ZSTD_freeDCtx(recording->ahead.zstd);
    chunk_decoder_free(recording->decoder);
    vec_free(&recording->input);
    vec_free(&recording->payload);
    free(recording->name);
    free(recording);
}

int recording_replay(const char *path, struct event_sink sink, struct error *err)
{
    struct recording *recording = NULL;
    int failure = recording_open(path, &recording, err);

    while (recording && recording_step(recording, sink))
        continue;
    recording_close(recording);
    return failure;
}
