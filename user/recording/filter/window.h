/* --last: keeps the latest stretch of the stream in memory, compressed, and writes it on request.
 *
 * A call that began before the window and ended in it is left out whole: it is neither a call nor
 * an unmatched end. One that is still open is written, with its true age. */
#pragma once

#include "recording/writer.h"

struct window;

/* Past `max_bytes` the window is shorter than asked, and what is written says so. */
struct window *window_new(uint64_t length_ns, size_t max_bytes);
void window_free(struct window *window);

struct event_sink window_sink(struct window *window);

/* Writes a whole recording to a new `writer`, while the stream runs or after EVENT_STOP. */
void window_write(struct window *window, struct recording_writer *writer);
