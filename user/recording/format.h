/* The numbers and layouts that the writer and the reader of recordings share. They are released:
 * docs/recording-format.md describes them, and a change needs a new RECORDING_VERSION. */
#pragma once

#include "base/map.h"
#include "base/mem.h"
#include "stream/event.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "headers are stored as they lie in memory");
_Static_assert(ROLE_COUNT <= 32 && COST_COUNT <= 8, "a role and a cost share one byte");

#define RECORDING_VERSION 2
#define RECORDING_MAGIC "scopetop\r\n\x1a\n"
#define RECORDING_CHUNK_MARKER UINT64_C(0x016b6e756863f389)

#define RECORDING_MAX_PAYLOAD (16U << 20)
#define RECORDING_MAX_FRAME (RECORDING_MAX_PAYLOAD + (RECORDING_MAX_PAYLOAD >> 6))
#define RECORDING_MAX_TEXT (256U << 10)
/* Among a scope's flags: its results and filters follow. */
#define RECORDING_SCOPE_CONDITIONS (1U << 13)
#define RECORDING_MAX_TAILS (1U << 18)
#define RECORDING_MAX_SCOPES (1U << 22)

struct recording_header {
    char magic[12];
    uint32_t version;
};

struct chunk_header {
    uint64_t marker;
    uint32_t frame_size;
    uint32_t history;     /* how many chunks of a rolling window precede this one in the file */
    uint64_t number;      /* counts up from 0 */
    uint64_t hits_before; /* probe hits in earlier chunks, lost ones too */
    uint64_t check;
};

static inline uint64_t chunk_header_check(const struct chunk_header *header)
{
    return map_hash(MAP_HASH_START, header, offsetof(struct chunk_header, check));
}

/* A record's first byte. Below these, it is an enum event_type. */
enum record_tag {
    RECORD_SWITCH = 0x40, /* what follows is of another thread */
    RECORD_RECAP_RUN,     /* recaps repeat descriptions, so that each chunk stands alone */
    RECORD_RECAP_COSTS,
    RECORD_RECAP_SCOPE,
    RECORD_RECAP_THREAD,
    RECORD_BEGAN, /* the next probe ends a call that began this many chunks ago */
    RECORD_CODE,  /* the code of the next warning or skip, by name */
    RECORD_FLAGS, /* the flags of the next event that is no probe */
    RECORD_PROBE = 0x80,
};

/* Added to RECORD_PROBE: which fields follow. */
enum probe_field {
    FIELD_FRAME = 1 << 0,
    FIELD_KEY = 1 << 1,
    FIELD_GOROUTINE = 1 << 2,
    FIELD_FLAGS = 1 << 3,
    FIELD_NAME = 1 << 4,
    FIELD_ARGS = 1 << 5,
    FIELD_COUNTERS = 1 << 6,
};

enum recap_state {
    RECAP_MOVED = 1 << 0,
    RECAP_DETACHED = 1 << 1,
    RECAP_PAUSED = 1 << 2,
    RECAP_PATCHED = 1 << 3,
};

/* The events that change a scope's state. Each has the scope's id as its one field. */
static const struct scope_change {
    enum event_type type;
    enum recap_state bit;
    bool sets;
} scope_changes[] = {
    {EVENT_SCOPE_MOVED, RECAP_MOVED, true},        {EVENT_SCOPE_PATCHED, RECAP_PATCHED, true},
    {EVENT_SCOPE_UNPATCHED, RECAP_PATCHED, false}, {EVENT_SCOPE_PAUSED, RECAP_PAUSED, true},
    {EVENT_SCOPE_RESUMED, RECAP_PAUSED, false},    {EVENT_SCOPE_DETACHED, RECAP_DETACHED, true},
};

static inline uint8_t recap_state_after(uint8_t state, enum event_type type)
{
    for (const struct scope_change *change = scope_changes;
         change < scope_changes + ARRAY_LEN(scope_changes); change++)
        if (change->type == type)
            state = change->sets ? state | change->bit : state & ~change->bit;
    return state;
}

/* What a thread's records are differences from. It starts at 0 in each chunk. */
struct thread_base {
    uint64_t time_ns, frame, key, goroutine;
    struct counter_reading counters[EVENT_MAX_COUNTERS];
};

static inline uint64_t zigzag(uint64_t difference)
{
    return (difference << 1) ^ (0 - (difference >> 63));
}

static inline uint64_t unzigzag(uint64_t stored)
{
    return (stored >> 1) ^ (0 - (stored & 1));
}
