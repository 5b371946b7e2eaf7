/* A stream with everything that version 2 of the format added. tests/samples/version-2.scopetop is
 * a recording of SAMPLED_SAMPLE_ROUNDS of it, so it must not change. */
#pragma once

#include "base/clock.h"
#include "stream/event.h"

#define SAMPLED_SAMPLE_ROUNDS 6
#define SAMPLED_ROUND_NS (100 * NS_PER_MS)

/* In each round, thread "saver" makes one patched call of "save". It runs 2 ms in "encode", and in
 * every third round then waits 38 ms for a lock, until "flusher" wakes it. "pool" is idle
 * throughout. The scope "hot" is paused from round 1 to round 5. At the end the first two threads
 * wait for each other. */
void sampled_run_play(struct event_sink sink, unsigned rounds);
