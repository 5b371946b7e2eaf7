/* Recordings in memory, and a seeded stream of every kind of event to put in them. */
#pragma once

#include "recording/writer.h"
#include "stream/stack_table.h"
#include "tests/unit/profile/scene.h"

#include <stdio.h>

/* Each event as a line of text, to compare streams by. */
struct transcript {
    FILE *file;
    char *text;
    size_t size;
    uint32_t counter_count;
    struct stack_table stacks;
};

/* `transcript` must not move afterwards. */
struct event_sink transcript_start(struct transcript *transcript);
const char *transcript_text(struct transcript *transcript);
void transcript_free(struct transcript *transcript);

struct tape {
    int fd;
    struct recording_writer *writer;
    struct event_sink sink;
    uint8_t *bytes; /* after tape_finish() */
    size_t size;
};

struct tape tape_new(void);
void tape_finish(struct tape *tape);
void tape_free(struct tape *tape);

/* Returns what recording_open() would. */
int tape_play(const void *bytes, size_t size, struct event_sink sink, struct error *err);
/* A profile of the bytes, which must open. */
struct scene tape_scene(const void *bytes, size_t size);

#define TRAFFIC_START_NS UINT64_C(8640000000000000)
#define TRAFFIC_ROUND_NS UINT64_C(100000000)
#define TRAFFIC_SLOW_NS 5000000
#define TRAFFIC_FAST_NS 100000

/* A run with a tick after each round. In a round, each of three threads serves four "request"s, a
 * goroutine makes a "go" call and a "job" crosses threads. In every third round one of each is
 * slow. Inside a request are two "step"s, an instant, a value, a hidden marker and a sleep. "main"
 * is open on another thread throughout, and "straddle" on a third from each round to the next. */
void traffic_play(struct event_sink sink, uint64_t seed, unsigned rounds);
