/* Reads a recording back as the event stream that was written to it (docs/recording-format.md).
 *
 * Whatever the file holds, the sink gets well-formed events, from EVENT_START
 * to EVENT_STOP. Damage is no error: every intact chunk is delivered, an EVENT_LOSS for each thread
 * marks the hole, and an EVENT_WARNING says what is missing. Memory does not grow with length. */
#pragma once

#include "base/error.h"
#include "stream/event.h"

#include <stdio.h>

struct recording;

/* Fails, before any event, for a file that is unreadable, foreign, too new or has no intact chunk.
 */
int recording_open(const char *path, struct recording **out, struct error *err);
/* The same for a stream, which need not be seekable. Takes `file` over, on failure too. */
int recording_open_stream(FILE *file, const char *name, struct recording **out, struct error *err);

/* The EVENT_START that the stream will begin with. Valid until recording_close(). */
const struct event *recording_start(const struct recording *recording);

/* Delivers one chunk, a few milliseconds of work. Returns false once EVENT_STOP was delivered. */
bool recording_step(struct recording *recording, struct event_sink sink);

/* How much of the file has been read, from 0 to 1; 0 for a pipe. */
double recording_progress(const struct recording *recording);

/* Safe on NULL. */
void recording_close(struct recording *recording);

/* Opens, delivers everything and closes. */
int recording_replay(const char *path, struct event_sink sink, struct error *err);
