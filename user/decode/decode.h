/* Turns the records of the BPF rings (bpf/events.h) into the event stream. */
#pragma once

#include "bpf/events.h"
#include "bpf/probe.h"
#include "decode/patch_ids.h"
#include "decode/ticks.h"
#include "stream/event.h"

#include <stdatomic.h>

/* The stream's first scopes stand for what has none. */
enum {
    DECODE_HIDDEN_SCOPE,
    DECODE_END_SCOPE, /* SCOPETOP_END() */
    DECODE_FIRST_SCOPE,
};

#define MAX_SEEN_ADDRESSES 64

/* The distinct addresses seen at a site: an entry's return addresses, less the site's own, or an
 * indirect call's targets. The decoder appends while another thread reads. */
struct seen_addresses {
    _Atomic uint32_t count;
    _Atomic bool overflowed;
    _Atomic bool all_covered;  /* the function's own exits are back for good */
    _Atomic uint64_t blind_ns; /* since when they have been gone, or 0 */
    struct seen_address {
        uint64_t address;
        uint32_t pid;
        _Atomic uint64_t covered_ns; /* since when a site in this caller sees the return, or 0 */
    } items[MAX_SEEN_ADDRESSES];
};

/* Filled in before the site is attached. */
struct decode_site {
    uint32_t scope;
    uint8_t role, event_flags;
    _Atomic uint8_t cost;
    const struct probe_spec *_Atomic spec;         /* set last: it publishes the fields above */
    struct seen_addresses *_Atomic seen_addresses; /* NULL until somebody wants to know */
};

struct decode_options {
    struct decode_site *sites;   /* MAX_SITES of them */
    struct patch_ids *patch_ids; /* or NULL */
    const struct tick_clock *clock;
    uint32_t counter_count;
};

struct decoder;

struct decoder *decode_new(const struct decode_options *options, struct event_sink sink);
void decode_free(struct decoder *decoder);

/* What happened outside the window is dropped. */
void decode_set_window(struct decoder *decoder, uint64_t start_ns, uint64_t stop_ns);

/* Describes the scopes below DECODE_FIRST_SCOPE. */
void decode_describe_own_scopes(struct decoder *decoder);
void decode_add_marker(struct decoder *decoder, uint64_t marker_id, uint32_t scope, bool dynamic);

/* `record` is aligned to 8 bytes. `lane` is that of the caller, who holds its lock, or NULL. */
void decode_record(struct decoder *decoder, const struct reader_lane *lane, const void *record,
                   size_t size);

struct decode_totals {
    uint64_t received, lost; /* probe hits */
};

struct decode_totals decode_totals(const struct decoder *decoder);

/* Accounts for a thread that could not send its last loss, or its end. */
void decode_gap(struct decoder *decoder, uint32_t tid, const struct gap *gap, uint64_t now_ns);

/* Delivers whatever is still held back. */
void decode_finish(struct decoder *decoder);
