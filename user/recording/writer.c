#include "recording/writer.h"

#include "base/clock.h"
#include "base/vec.h"
#include "recording/format.h"

#include <errno.h>

/* With the delay of the rings and of the next tick, a killed recorder loses under a second. */
#define FLUSH_NS (400 * NS_PER_MS)

struct recording_writer {
    struct encoder *encoder;
    int fd, failure;
    char *name;
    uint64_t chunks;
    uint32_t spliced;
    struct recording_size size;
    VEC(char) held; /* while there is no file */
};

static void write_all(struct recording_writer *writer, const void *bytes, size_t size)
{
    if (writer->fd < 0 && size) {
        vec_reserve(&writer->held, writer->held.count + size);
        memcpy(writer->held.items + writer->held.count, bytes, size);
        writer->held.count += size;
        return;
    }
    for (size_t done = 0; done < size && !writer->failure;) {
        ssize_t written = write(writer->fd, (const char *)bytes + done, size - done);

        if (written > 0)
            done += (size_t)written;
        else if (!written || errno != EINTR)
            writer->failure = written ? errno : EIO;
    }
}

static void write_chunk(void *context, const struct chunk *chunk)
{
    static const struct recording_header file_header = {RECORDING_MAGIC, RECORDING_VERSION};
    struct recording_writer *writer = context;
    size_t lead = writer->chunks ? 0 : sizeof file_header;
    struct chunk_header header = {.marker = RECORDING_CHUNK_MARKER,
                                  .frame_size = (uint32_t)chunk->size,
                                  .history = writer->spliced,
                                  .number = writer->chunks++,
                                  .hits_before = writer->size.hits};

    header.check = chunk_header_check(&header);
    write_all(writer, &file_header, lead);
    write_all(writer, &header, sizeof header);
    write_all(writer, chunk->frame, chunk->size);
    if (!writer->failure) {
        writer->size.bytes += lead + sizeof header + chunk->size;
        writer->size.hits += chunk->hits;
        writer->size.lost += chunk->lost;
        writer->size.samples += chunk->samples;
    }
}

struct recording_writer *recording_writer_new(int fd, const char *name)
{
    struct recording_writer *writer = mem_alloc(1, sizeof *writer);

    writer->encoder = encoder_new((struct chunk_sink){write_chunk, writer}, FLUSH_NS);
    writer->fd = fd;
    writer->name = mem_strdup(name);
    return writer;
}

void recording_writer_free(struct recording_writer *writer)
{
    if (!writer)
        return;
    encoder_free(writer->encoder);
    vec_free(&writer->held);
    free(writer->name);
    free(writer);
}

void recording_writer_attach(struct recording_writer *writer, int fd)
{
    writer->fd = fd;
    write_all(writer, writer->held.items, writer->held.count);
    vec_free(&writer->held);
}

struct event_sink recording_writer_sink(struct recording_writer *writer)
{
    return encoder_sink(writer->encoder);
}

void recording_writer_flush(struct recording_writer *writer)
{
    encoder_flush(writer->encoder);
}

void recording_writer_splice(struct recording_writer *writer, const struct chunk *chunk)
{
    encoder_flush(writer->encoder);
    write_chunk(writer, chunk);
    writer->spliced++;
}

int recording_writer_check(const struct recording_writer *writer, struct error *err)
{
    bool full = writer->failure == ENOSPC || writer->failure == EDQUOT || writer->failure == EFBIG;

    if (!writer->failure)
        return 0;
    return error_set(err, -writer->failure, "cannot write %s: %s%s", writer->name,
                     strerror(writer->failure),
                     full ? "; free some space, or keep less with --slower-than or --last" : "");
}

struct recording_size recording_writer_size(const struct recording_writer *writer)
{
    return writer->size;
}
