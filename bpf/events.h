/* Everything that crosses between the BPF programs and user space, besides bpf/probe.h. */
#pragma once

#include <linux/types.h>

#define MAX_RINGS 8
#define MAX_COUNTERS 12
#define MAX_PROCESSES 32768
#define MAX_POOLS 8 /* marker buffers that one thread may be using at a time */

/* A probe's cookie: its site, the row of the spec table, its file, and its link's generation. */
#define MAX_SITES (1 << 22)
#define MAX_SPECS (1 << 14)
#define MAX_FILES (1 << 12)
#define COOKIE(site, spec, file, generation)                                                       \
    ((__u64)(site) | (__u64)(spec) << 22 | (__u64)(file) << 36 | (__u64)(generation) << 48)
#define COOKIE_SITE(cookie) ((__u32)(cookie) & (MAX_SITES - 1))
#define COOKIE_SPEC(cookie) ((__u32)((cookie) >> 22) & (MAX_SPECS - 1))
#define COOKIE_FILE(cookie) ((__u32)((cookie) >> 36) & (MAX_FILES - 1))
#define COOKIE_GENERATION(cookie) ((__u16)((cookie) >> 48))

/* Each site's hits are counted in a word, which it shares with a far earlier or later site. */
#define HIT_COUNTERS (1 << 19)
#define HIT_COUNTER(site) ((site) & (HIT_COUNTERS - 1))

/* No marker buffer is appended to for this long after its last flush. */
#define LEASE_BOUND_NS 10000000

enum counter_kind {
    READ_NOTHING,
    READ_PERF,
    READ_FAULTS,
    READ_MINOR_FAULTS,
    READ_MAJOR_FAULTS,
    READ_SWITCHES,
};

/* Fixed at load, so that the verifier drops the code that a session does not need. */
struct settings {
    __u32 pid_namespace; /* its inode, or 0 for the first one */
    __u32 ring_count;
    __u64 wake_bytes;
    __u32 page_bytes;
    __u32 counter_count;
    __u8 counter_kinds[MAX_COUNTERS];
    __u8 stacks; /* the most that may be asked for, as an enum stack_mode */
    __u8 follow_children, thread_states, batch;
};

enum phase {
    PHASE_WARMING, /* marker buffers are followed, but nothing is sent */
    PHASE_ARMED,
    PHASE_DRAINING, /* only what marker buffers still hold is sent */
};

/* Shared memory. */
struct switches {
    __u32 phase;
    __u32 target_epoch; /* changes when a live process leaves the target */
    __u32 notices_lost;
    __u32 gaps_ended;
    __u32 unused;
    __u8 wake_sent[MAX_RINGS];   /* the reader clears it when it starts to read */
    __u64 homeless_losses;       /* hits lost where no thread could be charged */
    __u64 batched_events;        /* drained from marker buffers, whether or not they were lost */
    __u64 found_inode;           /* the answer of the program `identify` */
    __u16 generation[MAX_FILES]; /* links of a later one are still being planted, and do nothing */
    __u8 outsider_seen[MAX_FILES];
};

/* The value of the map of target processes. */
struct target {
    __u64 pools[MAX_POOLS];
    __u32 anchor_tid; /* a thread whose exit stops its links, or 0 */
    __u32 heard;      /* one of its threads has sent a record */
};

/* The value of the map of threads with losses that they have not been able to report yet. */
struct gap {
    __u64 lost;
    __u32 pid;
    __u8 open; /* even if no count is known */
    __u8 ended, process_ended;
};

/* ---- Records of the event rings. Sizes are multiples of 8. ---- */

enum record_type {
    RECORD_HIT,
    RECORD_MARKER,
    RECORD_BATCH,
    RECORD_MERGE, /* the RECORD_PART batches before it are complete */
    RECORD_OFF_CPU,
    RECORD_STACK_TAKEN, /* only a head */
    RECORD_LOSS,
    RECORD_THREAD,
    RECORD_THREAD_END,
};

enum record_flag {
    RECORD_MISSED = 1 << 0, /* the site's condition did not hold */
    RECORD_PART = 1 << 1,   /* one of several buffers, to be merged by time */
    RECORD_LAST = 1 << 2,   /* the process ends with this thread, or becomes another program */
};

struct record_head {
    __u16 type, flags;
    __u32 tid;
    __u64 time_ns;
};

struct reading {
    __u64 count, enabled_ns, running_ns;
};

/* Followed by the session's counters as struct reading. Then, for RECORD_HIT, a word for each
 * operand, where a string's is its size with the NUL, and its bytes follow, padded, and then
 * perhaps spare words; for RECORD_MARKER, the marker's record from word 3 on. */
struct hit_record {
    struct record_head head;
    __u32 site : 24;
    __u32 unread : 8; /* bit N: operand N could not be read */
    __s32 go_caller;  /* for Go, where `extra` is taken: the return address less the site's, or 0 */
    __u64 frame;      /* a marker's word 2 */
    __u64 extra;      /* the goroutine; the return address less the site's; a marker's word 1 */
};

/* Followed by marker records. */
struct batch_record {
    struct record_head head;
    __u32 words;
    __u32 events; /* appended since the last batch; any that are not here were lost */
};

struct off_cpu_record {
    struct record_head head;
    __u64 blocked_ns, runqueue_ns;
};

struct loss_record {
    struct record_head head;
    __u64 lost;
};

struct thread_record {
    struct record_head head;
    __u64 pid;
    __u64 signal_stack, signal_stack_size;
    char name[16], process_name[16];
};

#define MAX_RECORD_BYTES 16376

/* ---- Records of the notice ring, which wakes its reader each time. ---- */

enum notice_type {
    NOTICE_FORK, /* `tid` is the parent */
    NOTICE_EXIT,
    NOTICE_UNANCHORED, /* the thread that its links were tied to is gone */
    NOTICE_OUTSIDER,   /* a process outside the target hit a probe of `file` */
    NOTICE_HAZARD,     /* it is being debugged, or is under strict seccomp */
    NOTICE_CODE_MOVED, /* `tid` has put a copy of `file` at `base`, traps and all, and is stopping
                        */
};

/* Added to a notice's `base` that is the address of the file's first code, not of its start. */
#define BASE_IS_CODE 1

struct notice {
    __u32 type, pid, file, tid;
    __u64 base; /* the address of the file's first byte */
};

/* ---- What the iterator over the machine's uprobe_multi links writes for each. ---- */

struct listed_link {
    __u32 id, program_id;
    __u64 inode;
};
