/* Writes the event stream to a recording, as it goes.
 *
 * After a write fails nothing more is written, and the file is readable up to its last chunk. */
#pragma once

#include "base/error.h"
#include "recording/encode.h"

struct recording_writer;

/* Does not own `fd`; `name` is for errors. With -1, it holds everything until it is given one. */
struct recording_writer *recording_writer_new(int fd, const char *name);
void recording_writer_free(struct recording_writer *writer);

void recording_writer_attach(struct recording_writer *writer, int fd);

/* The file is complete once this has had EVENT_STOP. */
struct event_sink recording_writer_sink(struct recording_writer *writer);

/* Writes out the events so far. */
void recording_writer_flush(struct recording_writer *writer);

/* Appends the next chunk of a rolling window, after the events so far. */
void recording_writer_splice(struct recording_writer *writer, const struct chunk *chunk);

/* 0, or why a write failed. */
int recording_writer_check(const struct recording_writer *writer, struct error *err);

struct recording_size {
    uint64_t bytes;
    uint64_t hits, lost; /* the first includes the second */
    uint64_t samples;    /* of stacks */
};

/* What has reached the file. */
struct recording_size recording_writer_size(const struct recording_writer *writer);
