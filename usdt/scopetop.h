/* scopetop.h: markers for the scopetop tracer. SPDX-License-Identifier: MIT
 *
 * C99 or C++11 and later, gcc or clang; nothing to link. Category, name and keys are string
 * literals. `...` is up to four key and value pairs: integers, pointers, doubles or C strings.
 *
 *   SCOPETOP_SCOPE("db", "query", ...);      until the block ends, however it is left
 *   SCOPETOP_FUNCTION("db", ...);            the same, named after the function
 *   SCOPETOP_BEGIN("db", "flush", ...);      until this thread's SCOPETOP_END(), anywhere
 *   SCOPETOP_SCOPE_DYN("cmd", name, ...);    named at run time; also _BEGIN_DYN, _VALUE_DYN
 *   SCOPETOP_ASYNC_BEGIN("net", "request", id, ...);   may overlap, and end on another thread
 *   SCOPETOP_ASYNC_END("net", "request", id);
 *   SCOPETOP_INSTANT("gc", "triggered", ...);
 *   SCOPETOP_VALUE("queue", "depth", n);
 *   SCOPETOP_DURATION("load", "model", start_ns, length_ns, ...);   its clock is SCOPETOP_NOW()
 *   if (SCOPETOP_ENABLED()) { ... }
 *
 * Until a tracer listens, a marker is one load and a branch, and its arguments are not evaluated.
 * Markers make no system call, take no lock and allocate nothing, so signal handlers may use them.
 * -DSCOPETOP_DISABLE compiles them away, as does any system but Linux on x86-64 or arm64.
 * -DSCOPETOP_POOLS=1 to 8 (the default) sets aside 4 MB of address space for each 256 busy threads.
 * Names that end with an underscore are private. */
#ifndef SCOPETOP_H
#define SCOPETOP_H

/* ---- Layout 1: what a program and a tracer agree on. A released layout never changes. ---- */

typedef __UINT64_TYPE__ scopetop_u64_;
typedef __UINT32_TYPE__ scopetop_u32_;

#define SCOPETOP_LAYOUT_ 1
#define SCOPETOP_MAGIC_ 0xd1e75c09e709b3a5UL

enum {
    SCOPETOP_OP_BLOCK_BEGIN_ = 1,
    SCOPETOP_OP_BLOCK_END_,
    SCOPETOP_OP_BEGIN_,
    SCOPETOP_OP_END_,
    SCOPETOP_OP_ASYNC_BEGIN_,
    SCOPETOP_OP_ASYNC_END_,
    SCOPETOP_OP_INSTANT_,
    SCOPETOP_OP_VALUE_,
    SCOPETOP_OP_DURATION_
};

enum {
    SCOPETOP_SIGNED_ = 1,
    SCOPETOP_UNSIGNED_,
    SCOPETOP_POINTER_,
    SCOPETOP_DOUBLE_,
    SCOPETOP_STRING_
};

/* A visible static of an inline function would keep its library from ever being unloaded. */
#ifdef __cplusplus
#define SCOPETOP_LOCAL_ __attribute__((visibility("hidden")))
#else
#define SCOPETOP_LOCAL_
#endif

/* One for each marker, in writable data, where a tracer finds it in the file by its magic. That
 * needs no section of its own, which templates, LTO and linkers would each mistreat. */
struct SCOPETOP_LOCAL_ scopetop_site_ {
    scopetop_u64_ magic;
    scopetop_u32_ layout, op;
    const char *category, *name, *file; /* no name if it is chosen at run time */
    const char *keys[4];
    scopetop_u64_ line;
    scopetop_u64_ id; /* scopetop_site_id_(), once the marker has been hit */
};

/* A record is 64-bit words:
 *   0   the cycle counter, or 0 if the record is delivered by a trap of its own
 *   1   id | length in words << 4 | op
 *   2   a block's guard address | its distance in words from the stack pointer << 48; an async id
 *   3   if there are values: their types, four bits each, lowest first
 *   4.. the values: a word each, or text padded with at least one NUL. A run-time name comes first,
 *       then a value's number or a duration's age and length, then the arguments. */
#define SCOPETOP_HEAD_WORDS_ 3
#define SCOPETOP_STRING_WORDS_ 32
#define SCOPETOP_RECORD_WORDS_ (SCOPETOP_HEAD_WORDS_ + 1 + 5 * SCOPETOP_STRING_WORDS_)
#define SCOPETOP_FAR_ 0xffffUL /* the distance is not known */

/* In batch mode a thread appends records to its buffer, and BPF reads them from there. */
#define SCOPETOP_BUFFER_WORDS_ 2034
#define SCOPETOP_BUFFERS_ 256
#define SCOPETOP_PROBES_ 16 /* a thread's buffer is this near its home, or the thread has none */

struct scopetop_buffer_ {
    /* Records ever << 32 | times emptied << 16 | words in use. One store commits a record. */
    scopetop_u64_ state;
    scopetop_u64_ birth; /* tells it from a later buffer at the same address */
    scopetop_u64_ pool;
    /* A thread appends only within a lease (a few milliseconds) of its last flush, so a tracer that
     * has been attached for longer knows every buffer in use. */
    scopetop_u64_ flushed, lease;
    scopetop_u64_ busy; /* a signal handler must keep out */
    scopetop_u64_ words[SCOPETOP_BUFFER_WORDS_];
};

/* Buffers are found by thread pointer: thread-local storage could allocate, or make dlopen fail. */
struct scopetop_pool_ {
    scopetop_u64_ owners[SCOPETOP_BUFFERS_];
    struct scopetop_buffer_ buffers[SCOPETOP_BUFFERS_];
};

#define SCOPETOP_HOME_(thread)                                                                     \
    ((((thread)*0x9e3779b97f4a7c15UL) >> 32) * (SCOPETOP_BUFFERS_ - SCOPETOP_PROBES_ + 1) >> 32)

/* A program has a row of pools, and a thread tries each place near its home in all of them in turn.
 * What follows a pool tells a tracer of the others. A pool may also stand alone.
 *
 * In a row, a buffer whose owner has left it idle for SCOPETOP_IDLE_LEASES_ may pass to another
 * thread. Its birth then grows by 1, and its last word, which holds no record, keeps its state. */
struct scopetop_shelf_ {
    struct scopetop_pool_ pool;
    scopetop_u64_ magic, first, count, unused[5];
};

#define SCOPETOP_MOST_POOLS_ 8
#define SCOPETOP_IDLE_LEASES_ 128

#define SCOPETOP_INLINE_ static __inline__ __attribute__((always_inline, unused))

#ifdef __cplusplus
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
#define SCOPETOP_NULL_ nullptr
#else
#define SCOPETOP_NULL_ 0
#endif

/* Names a marker by its content, so it needs no address to be understood. The low 16 bits are 0. */
SCOPETOP_INLINE_ scopetop_u64_ scopetop_site_id_(const struct scopetop_site_ *site)
{
    const char *texts[] = {site->category, site->name,    site->file,   site->keys[0],
                           site->keys[1],  site->keys[2], site->keys[3]};
    scopetop_u64_ hash = 0xcbf29ce484222325UL ^ (site->line << 8 | site->op);

    for (int i = 0; i < 7; i++) {
        hash *= 0x100000001b3UL;
        for (const char *at = texts[i]; at && *at; at++)
            hash = (hash ^ (unsigned char)*at) * 0x100000001b3UL;
    }
    return ((hash ^ hash >> 32) * 0xd6e8feb86659fd93UL | 1UL << 16) >> 16 << 16;
}

#if defined(SCOPETOP_LAYOUT_ONLY_)
/* The tracer itself. */
#elif defined(SCOPETOP_DISABLE) || !defined(__linux__) || !defined(__LP64__) ||                    \
    !(defined(__x86_64__) || defined(__aarch64__))

/* ---- Compiled away. Arguments still count as used. ---- */

SCOPETOP_INLINE_ scopetop_u64_ scopetop_now_(void)
{
    return 0;
}

#define SCOPETOP_ENABLED() 0
#define SCOPETOP_ARG_(value) (void)(value)
#define SCOPETOP_NUMBER_(value) (void)(value)
#define SCOPETOP_SINCE_(value) (void)(value)
#define SCOPETOP_TEXT_(value) (void)(value)
#define SCOPETOP_LIST_(...) (__VA_ARGS__(void) 0)
#define SCOPETOP_NO_LIST_ (void)0
#define SCOPETOP_KEY_(id) (id)
#define SCOPETOP_POINT_(op, category, name, keys, key, values) (0 ? ((void)(key), values) : (void)0)
#define SCOPETOP_BLOCK_(category, name, keys, values) (0 ? values : (void)0)
#define SCOPETOP_END() ((void)0)

#else

/* ---- The probes. ---- */

#ifndef SCOPETOP_POOLS
#define SCOPETOP_POOLS 8
#endif
#define SCOPETOP_QUOTE_(text) #text
#define SCOPETOP_SPELL_(macro) SCOPETOP_QUOTE_(macro)
#define SCOPETOP_ROW_ "scopetop_pools_" SCOPETOP_SPELL_(SCOPETOP_POOLS) "_"
#define SCOPETOP_ROW_BYTES_ "4180032*" SCOPETOP_SPELL_(SCOPETOP_POOLS)

/* The semaphores are this file's own; they start a page, because the kernel raises the wrong copy
 * of a page that is mapped twice. The pools are shared with the libraries that link to this file.
 */
__asm__(".ifndef scopetop_semaphores_1_\n"
        ".pushsection .probes,\"awG\",%progbits,scopetop_semaphores_1_,comdat\n"
        ".balign 4096\n"
        ".weak scopetop_semaphores_1_\n"
        ".hidden scopetop_semaphores_1_\n"
        ".type scopetop_semaphores_1_,%object\n"
        ".size scopetop_semaphores_1_,8\n"
        "scopetop_semaphores_1_: .zero 8\n"
        ".popsection\n"
        ".endif\n"
        ".ifndef " SCOPETOP_ROW_ "\n"
        ".pushsection .bss." SCOPETOP_ROW_ ",\"awG\",%nobits," SCOPETOP_ROW_ ",comdat\n"
        ".balign 64\n"
        ".weak " SCOPETOP_ROW_ "\n"
        ".type " SCOPETOP_ROW_ ",%object\n"
        ".size " SCOPETOP_ROW_ "," SCOPETOP_ROW_BYTES_ "\n" SCOPETOP_ROW_
        ": .zero " SCOPETOP_ROW_BYTES_ "\n"
        ".popsection\n"
        ".endif\n");
typedef char scopetop_shelf_size_[sizeof(struct scopetop_shelf_) == 4180032 ? 1 : -1];
typedef char scopetop_pools_is_1_to_8_[SCOPETOP_POOLS - 1U < SCOPETOP_MOST_POOLS_ ? 1 : -1];

union scopetop_semaphores_ {
    scopetop_u32_ any;
    struct {
        unsigned short trap, batch, pool_unloading, row_unloading;
    } each;
};

struct scopetop_value_ {
    scopetop_u64_ type, bits;
};

#ifdef __cplusplus
extern "C" {
#endif
extern volatile union scopetop_semaphores_ scopetop_semaphores_1_
    __attribute__((visibility("hidden")));
extern struct scopetop_shelf_ scopetop_row_[SCOPETOP_POOLS] __asm__(SCOPETOP_ROW_)
    __attribute__((visibility("default")));
/* Strict C99 does not declare it. */
extern int scopetop_clock_gettime_(int, void *) __asm__("clock_gettime")
    __attribute__((visibility("default")));
#ifdef __cplusplus
}
#endif

#define SCOPETOP_ENABLED() __builtin_expect(scopetop_semaphores_1_.any != 0, 0)
#define SCOPETOP_BARRIER_() __asm__ __volatile__("" ::: "memory")

/* Any tool can probe the first nop. A kernel that can turn the second into a call spares the trap.
 */
#ifdef __x86_64__
#define SCOPETOP_NOPS_ "nop\n.byte 0x66,0x2e,0x0f,0x1f,0x84,0,0,0,0,0\n"
#else
#define SCOPETOP_NOPS_ "nop\n"
#endif

/* A standard USDT note. "?" puts it in its function's group, so that both go or stay together. */
#define SCOPETOP_NOTE_(probe, semaphore, operands, ...)                                            \
    __asm__ __volatile__("990: " SCOPETOP_NOPS_ ".pushsection .note.stapsdt,\"?\",\"note\"\n"      \
                         ".balign 4\n"                                                             \
                         ".4byte 8, 992f-991f, 3\n"                                                \
                         ".asciz \"stapsdt\"\n"                                                    \
                         "991: .8byte 990b, _.stapsdt.base, scopetop_semaphores_1_+" semaphore     \
                         "\n"                                                                      \
                         ".asciz \"scopetop\", \"" probe "\", \"" operands "\"\n"                  \
                         "992: .balign 4\n"                                                        \
                         ".popsection\n"                                                           \
                         ".ifndef _.stapsdt.base\n"                                                \
                         ".pushsection .stapsdt.base,\"aG\",\"progbits\",.stapsdt.base,comdat\n"   \
                         ".weak _.stapsdt.base\n"                                                  \
                         ".hidden _.stapsdt.base\n"                                                \
                         "_.stapsdt.base: .space 1\n"                                              \
                         ".size _.stapsdt.base,1\n"                                                \
                         ".popsection\n"                                                           \
                         ".endif\n" ::__VA_ARGS__                                                  \
                         : "memory")

/* The last operands are in fixed registers, which spares the tracer some reads: a record's words 1
 * and 2 in rdx and rcx (x2 and x3), and the address of a record or a buffer in rax (x4). */
#ifdef __x86_64__
#define SCOPETOP_IN_(name, x86, arm64, value) register scopetop_u64_ name __asm__(x86) = (value)
#else
#define SCOPETOP_IN_(name, x86, arm64, value) register scopetop_u64_ name __asm__(arm64) = (value)
#endif

/* Trap mode has begin, end, async_begin, async_end, instant, value and duration. Batch mode has
 * event, for a record that no buffer could take. */
#define SCOPETOP_FIRE_(probe, semaphore)                                                           \
    do {                                                                                           \
        scopetop_u64_ tag = record[1], third = record[2];                                          \
        SCOPETOP_IN_(word1, "rdx", "x2", tag);                                                     \
        SCOPETOP_IN_(word2, "rcx", "x3", third);                                                   \
        SCOPETOP_IN_(address, "rax", "x4", (scopetop_u64_)record);                                 \
        SCOPETOP_NOTE_(probe, semaphore, "8@%0 8@%1 8@%2 8@%3 8@%4", "r"(category), "r"(name),     \
                       "r"(word1), "r"(word2), "r"(address));                                      \
    } while (0)
#define SCOPETOP_TRAP_(probe) SCOPETOP_FIRE_(probe, "0")

/* Batch mode's flush and retire. */
#define SCOPETOP_PASS_(probe, buffer)                                                              \
    do {                                                                                           \
        SCOPETOP_IN_(address, "rax", "x4", (scopetop_u64_)(buffer));                               \
        SCOPETOP_NOTE_(probe, "2", "8@%0", "r"(address));                                          \
    } while (0)

#ifdef __x86_64__
#define SCOPETOP_READ_THREAD_ "mov {%%fs:0, %0|%0, qword ptr fs:0}"
#define SCOPETOP_READ_SP_ "mov {%%rsp, %0|%0, rsp}"
#else
#define SCOPETOP_READ_THREAD_ "mrs %0, tpidr_el0"
#define SCOPETOP_READ_SP_ "mov %0, sp"
#endif

SCOPETOP_INLINE_ scopetop_u64_ scopetop_ticks_(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    scopetop_u64_ ticks;

    __asm__ __volatile__("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

SCOPETOP_INLINE_ scopetop_u64_ scopetop_lease_(void)
{
#ifdef __x86_64__
    return 1UL << 22;
#else
    scopetop_u64_ hertz;

    __asm__ __volatile__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return hertz >> 9;
#endif
}

SCOPETOP_INLINE_ scopetop_u64_ scopetop_thread_(void)
{
    scopetop_u64_ thread;

    __asm__ __volatile__(SCOPETOP_READ_THREAD_ : "=r"(thread));
    return thread;
}

SCOPETOP_INLINE_ scopetop_u64_ scopetop_now_(void)
{
    long now[2] = {0, 0};

    scopetop_clock_gettime_(1 /* CLOCK_MONOTONIC */, now);
    return (scopetop_u64_)(now[0] * 1000000000 + now[1]);
}

/* Word 2 of a block's records. The tracer uses it to notice blocks that were left by longjmp. */
SCOPETOP_INLINE_ scopetop_u64_ scopetop_place_(scopetop_u64_ guard)
{
    scopetop_u64_ sp, distance;

    __asm__ __volatile__(SCOPETOP_READ_SP_ : "=r"(sp));
    distance = (guard - sp) / 8;
    return guard | (distance < SCOPETOP_FAR_ ? distance : SCOPETOP_FAR_) << 48;
}

#define SCOPETOP_LOAD_(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define SCOPETOP_SWAP_(word, old, value)                                                           \
    __atomic_compare_exchange_n(word, old, value, 0, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)
#define SCOPETOP_ROOM_ (SCOPETOP_BUFFER_WORDS_ - 1)
#define SCOPETOP_PLACES_ (SCOPETOP_POOLS * SCOPETOP_PROBES_)
#define SCOPETOP_PASSING_ (~0UL) /* as `flushed`: the buffer is changing hands */

/* One of the places where a thread's buffer may be. */
struct scopetop_seat_ {
    struct scopetop_shelf_ *shelf;
    scopetop_u64_ *owner;
    struct scopetop_buffer_ *buffer;
};

SCOPETOP_INLINE_ struct scopetop_seat_ scopetop_seat_at_(scopetop_u64_ thread, unsigned place)
{
    struct scopetop_shelf_ *shelf = &scopetop_row_[place % SCOPETOP_POOLS];
    scopetop_u64_ at = SCOPETOP_HOME_(thread) + place / SCOPETOP_POOLS;
    struct scopetop_seat_ seat = {shelf, &shelf->pool.owners[at], &shelf->pool.buffers[at]};

    return seat;
}

/* Whoever changes `flushed` first has the buffer: its owner to renew the lease, or another thread.
 */
SCOPETOP_INLINE_ int scopetop_take_over_(struct scopetop_seat_ seat, scopetop_u64_ thread)
{
    struct scopetop_buffer_ *buffer = seat.buffer;
    scopetop_u64_ flushed = SCOPETOP_LOAD_(&buffer->flushed), now = scopetop_ticks_();

    if (!flushed || flushed > now || now - flushed < SCOPETOP_IDLE_LEASES_ * scopetop_lease_() ||
        SCOPETOP_LOAD_(&buffer->busy) ||
        !SCOPETOP_SWAP_(&buffer->flushed, &flushed, SCOPETOP_PASSING_))
        return 0;
    buffer->words[SCOPETOP_ROOM_] = buffer->state;
    __atomic_store_n(&buffer->birth, buffer->birth + 1, __ATOMIC_RELEASE);
    __atomic_store_n(seat.owner, thread, __ATOMIC_RELEASE);
    __atomic_store_n(&buffer->flushed, now - buffer->lease, __ATOMIC_RELEASE);
    return 1;
}

/* The place of the thread's buffer, or else of a free or idle one; SCOPETOP_PLACES_ if there is
 * none. One that a dead thread with the same thread pointer left is simply carried on. */
SCOPETOP_INLINE_ unsigned scopetop_claim_(scopetop_u64_ thread)
{
    unsigned place;

    for (place = 0; place < SCOPETOP_PLACES_; place++) {
        scopetop_u64_ *word = scopetop_seat_at_(thread, place).owner, owner = SCOPETOP_LOAD_(word);

        if (owner == thread || (!owner && SCOPETOP_SWAP_(word, &owner, thread)))
            return place;
    }
    for (place = 0; place < SCOPETOP_PLACES_; place++)
        if (scopetop_take_over_(scopetop_seat_at_(thread, place), thread))
            break;
    return place;
}

/* False if this thread is in the middle of a record already, and so in a signal handler. */
SCOPETOP_INLINE_ int scopetop_enter_(struct scopetop_buffer_ *buffer)
{
    if (__builtin_expect(__atomic_load_n(&buffer->busy, __ATOMIC_RELAXED) != 0, 0))
        return 0;
    __atomic_store_n(&buffer->busy, 1, __ATOMIC_RELAXED);
    SCOPETOP_BARRIER_();
    return 1;
}

SCOPETOP_INLINE_ void scopetop_exit_(struct scopetop_buffer_ *buffer)
{
    SCOPETOP_BARRIER_();
    __atomic_store_n(&buffer->busy, 0, __ATOMIC_RELAXED);
}

/* The owner comes last: a lease that is running may be a new owner's. */
SCOPETOP_INLINE_ int scopetop_fits_(struct scopetop_seat_ seat, scopetop_u64_ thread,
                                    scopetop_u64_ state, scopetop_u64_ words, scopetop_u64_ now)
{
    return __builtin_expect((state & 0xffff) + words <= SCOPETOP_ROOM_, 1) &&
           __builtin_expect(now - SCOPETOP_LOAD_(&seat.buffer->flushed) < seat.buffer->lease, 1) &&
           __builtin_expect(__atomic_load_n(seat.owner, __ATOMIC_RELAXED) == thread, 1);
}

SCOPETOP_INLINE_ void scopetop_commit_(struct scopetop_buffer_ *buffer, scopetop_u64_ state,
                                       scopetop_u64_ words)
{
    SCOPETOP_BARRIER_();
    __atomic_store_n(&buffer->state, state + (1UL << 32) + words, __ATOMIC_RELAXED);
    scopetop_exit_(buffer);
}

/* Starts a new lease with an empty buffer. False if the buffer has passed to another thread. */
SCOPETOP_INLINE_ int scopetop_flush_(struct scopetop_seat_ seat, scopetop_u64_ thread,
                                     scopetop_u64_ now)
{
    struct scopetop_buffer_ *buffer = seat.buffer;
    scopetop_u64_ flushed = SCOPETOP_LOAD_(&buffer->flushed), state;

    if (flushed == SCOPETOP_PASSING_ || SCOPETOP_LOAD_(seat.owner) != thread ||
        !SCOPETOP_SWAP_(&buffer->flushed, &flushed, now))
        return 0;
    if (!buffer->birth) {
        __atomic_store_n(&seat.shelf->first, (scopetop_u64_)scopetop_row_, __ATOMIC_RELAXED);
        __atomic_store_n(&seat.shelf->count, SCOPETOP_POOLS, __ATOMIC_RELAXED);
        __atomic_store_n(&seat.shelf->magic, ~SCOPETOP_MAGIC_, __ATOMIC_RELEASE);
        buffer->birth = now;
        buffer->pool = (scopetop_u64_)seat.shelf;
        buffer->lease = scopetop_lease_();
    }
    SCOPETOP_PASS_("flush", buffer);
    state = buffer->state;
    __atomic_store_n(&buffer->state, (state >> 32 << 32) | (((state | 0xffff) + 1) & 0xffffffff),
                     __ATOMIC_RELAXED);
    SCOPETOP_BARRIER_();
    return 1;
}

/* False if no buffer can take the record. */
SCOPETOP_INLINE_ int scopetop_append_(const scopetop_u64_ *record, scopetop_u64_ words, int ends)
{
    scopetop_u64_ thread = scopetop_thread_(), now, state, *to;
    unsigned place = scopetop_claim_(thread);
    struct scopetop_seat_ seat = scopetop_seat_at_(thread, place % SCOPETOP_PLACES_);

    if (place == SCOPETOP_PLACES_ || !scopetop_enter_(seat.buffer))
        return 0;
    now = scopetop_ticks_();
    state = __atomic_load_n(&seat.buffer->state, __ATOMIC_RELAXED);
    if (!scopetop_fits_(seat, thread, state, words, now)) {
        if (!scopetop_flush_(seat, thread, now)) {
            scopetop_exit_(seat.buffer);
            return 0;
        }
        state = seat.buffer->state >> 16 << 16;
        /* Either way, the flush falls outside the scope. */
        if (!ends)
            now = scopetop_ticks_();
    }
    to = &seat.buffer->words[state & 0xffff];
    to[0] = now;
    for (scopetop_u64_ i = 1; i < words; i++)
        to[i] = record[i];
    scopetop_commit_(seat.buffer, state, words);
    return 1;
}

SCOPETOP_INLINE_ void scopetop_trap_(const struct scopetop_site_ *site, scopetop_u64_ op,
                                     const scopetop_u64_ *record)
{
    const char *category = site ? site->category : "", *name = site ? site->name : "";

    if (!name)
        name = op == SCOPETOP_OP_BLOCK_END_ ? "" : (const char *)&record[SCOPETOP_HEAD_WORDS_ + 1];
    /* NOLINTBEGIN(bugprone-branch-clone): the notes differ */
    if (op == SCOPETOP_OP_BLOCK_BEGIN_ || op == SCOPETOP_OP_BEGIN_)
        SCOPETOP_TRAP_("begin");
    else if (op == SCOPETOP_OP_BLOCK_END_ || op == SCOPETOP_OP_END_)
        SCOPETOP_TRAP_("end");
    else if (op == SCOPETOP_OP_ASYNC_BEGIN_)
        SCOPETOP_TRAP_("async_begin");
    else if (op == SCOPETOP_OP_ASYNC_END_)
        SCOPETOP_TRAP_("async_end");
    else if (op == SCOPETOP_OP_INSTANT_)
        SCOPETOP_TRAP_("instant");
    else if (op == SCOPETOP_OP_VALUE_)
        SCOPETOP_TRAP_("value");
    else
        SCOPETOP_TRAP_("duration");
    /* NOLINTEND(bugprone-branch-clone) */
}

/* Returns the record's length in words. */
SCOPETOP_INLINE_ scopetop_u64_ scopetop_pack_(scopetop_u64_ *record,
                                              const struct scopetop_value_ *values)
{
    scopetop_u64_ words = SCOPETOP_HEAD_WORDS_ + 1, types = 0;

    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): it misreads scopetop_list_() */
    for (unsigned i = 0; values[i].type; i++) {
        types |= values[i].type << 4 * i;
        if (values[i].type == SCOPETOP_STRING_) {
            const char *text = values[i].bits ? (const char *)values[i].bits : "(null)";
            char *to = (char *)&record[words];
            unsigned length = 0;

            for (; length < 8 * SCOPETOP_STRING_WORDS_ - 1 && text[length]; length++)
                to[length] = text[length];
            do
                to[length++] = 0;
            while (length % 8);
            words += length / 8;
        } else {
            record[words++] = values[i].bits;
        }
    }
    record[SCOPETOP_HEAD_WORDS_] = types;
    return words;
}

/* Out of line, so that a marker adds little code to its function, and a file has few probes. */
#ifdef __cplusplus
#define SCOPETOP_OUTLINE_ inline __attribute__((noinline, visibility("hidden")))
#else
#define SCOPETOP_OUTLINE_ static __attribute__((noinline, unused))
#endif

SCOPETOP_OUTLINE_ void scopetop_emit_2_(struct scopetop_site_ *site, scopetop_u64_ op,
                                        scopetop_u64_ key, const struct scopetop_value_ *values)
{
    scopetop_u64_ record[SCOPETOP_RECORD_WORDS_];
    scopetop_u64_ words = values ? scopetop_pack_(record, values) : SCOPETOP_HEAD_WORDS_;
    scopetop_u64_ id = site ? __atomic_load_n(&site->id, __ATOMIC_RELAXED) : 0;

    if (site && !id) {
        id = scopetop_site_id_(site);
        __atomic_store_n(&site->id, id, __ATOMIC_RELAXED);
    }
    record[0] = 0;
    record[1] = id | words << 4 | op;
    record[2] = key;
    if (scopetop_semaphores_1_.each.trap)
        scopetop_trap_(site, op, record);
    if (scopetop_semaphores_1_.each.batch &&
        !scopetop_append_(record, words, op == SCOPETOP_OP_BLOCK_END_ || op == SCOPETOP_OP_END_)) {
        const char *category = "", *name = "";

        SCOPETOP_FIRE_("event", "2");
    }
}

/* The common case: no values, batch mode, and room in the buffer. */
SCOPETOP_OUTLINE_ void scopetop_mark_2_(struct scopetop_site_ *site, scopetop_u64_ op,
                                        scopetop_u64_ key)
{
    scopetop_u64_ id = site ? __atomic_load_n(&site->id, __ATOMIC_RELAXED) : 0;
    scopetop_u64_ thread = scopetop_thread_();
    struct scopetop_seat_ seat = scopetop_seat_at_(thread, 0);

    for (unsigned place = 1;
         __builtin_expect(__atomic_load_n(seat.owner, __ATOMIC_RELAXED) != thread, 0); place++) {
        if (place == SCOPETOP_PLACES_ || !__atomic_load_n(seat.owner, __ATOMIC_RELAXED)) {
            scopetop_emit_2_(site, op, key, SCOPETOP_NULL_);
            return;
        }
        seat = scopetop_seat_at_(thread, place);
    }
    /* Or the compiler works the address out again for each field. */
    __asm__("" : "+r"(seat.buffer));
    if (__builtin_expect((id || !site) && !scopetop_semaphores_1_.each.trap, 1) &&
        scopetop_enter_(seat.buffer)) {
        scopetop_u64_ now = scopetop_ticks_();
        scopetop_u64_ state = __atomic_load_n(&seat.buffer->state, __ATOMIC_RELAXED);

        if (scopetop_fits_(seat, thread, state, SCOPETOP_HEAD_WORDS_, now)) {
            scopetop_u64_ *to = &seat.buffer->words[state & 0xffff];

            to[0] = now;
            to[1] = id | SCOPETOP_HEAD_WORDS_ << 4 | op;
            to[2] = key;
            scopetop_commit_(seat.buffer, state, SCOPETOP_HEAD_WORDS_);
            return;
        }
        scopetop_exit_(seat.buffer);
    }
    scopetop_emit_2_(site, op, key, SCOPETOP_NULL_);
}

SCOPETOP_INLINE_ void scopetop_hit_(struct scopetop_site_ *site, scopetop_u64_ op,
                                    scopetop_u64_ key, const struct scopetop_value_ *values)
{
    if (values && values[0].type)
        scopetop_emit_2_(site, op, key, values);
    else
        scopetop_mark_2_(site, op, key);
}

/* A guard may be a member of a coroutine's frame, so its type must not be a hidden one. */
SCOPETOP_INLINE_ void scopetop_leave_(void *const *guard)
{
    if (SCOPETOP_ENABLED())
        scopetop_mark_2_((struct scopetop_site_ *)*guard, SCOPETOP_OP_BLOCK_END_,
                         scopetop_place_((scopetop_u64_)guard));
}

#if defined(__PIC__) && !defined(__PIE__)
/* dlclose is about to unmap the buffers, and other threads may have records in them. */
static __attribute__((destructor(101))) void scopetop_unload_(void)
{
    if (!scopetop_semaphores_1_.each.batch || scopetop_semaphores_1_.each.row_unloading)
        return;
    scopetop_semaphores_1_.each.row_unloading = 1;
    for (int shelf = 0; shelf < SCOPETOP_POOLS; shelf++)
        for (int i = 0; i < SCOPETOP_BUFFERS_; i++)
            if (__atomic_load_n(&scopetop_row_[shelf].pool.owners[i], __ATOMIC_RELAXED))
                SCOPETOP_PASS_("retire", &scopetop_row_[shelf].pool.buffers[i]);
}
#endif

/* ---- Arguments of any type. ---- */

#define SCOPETOP_MAKER_(function, parameter, type, bits)                                           \
    SCOPETOP_INLINE_ struct scopetop_value_ function(parameter value)                              \
    {                                                                                              \
        struct scopetop_value_ made = {type, bits};                                                \
        return made;                                                                               \
    }

SCOPETOP_INLINE_ scopetop_u64_ scopetop_bits_(double value)
{
    scopetop_u64_ bits;

    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

SCOPETOP_MAKER_(scopetop_signed_, long long, SCOPETOP_SIGNED_, (scopetop_u64_)value)
SCOPETOP_MAKER_(scopetop_unsigned_, scopetop_u64_, SCOPETOP_UNSIGNED_, value)
SCOPETOP_MAKER_(scopetop_pointer_, const volatile void *, SCOPETOP_POINTER_, (scopetop_u64_)value)
SCOPETOP_MAKER_(scopetop_double_, double, SCOPETOP_DOUBLE_, scopetop_bits_(value))
SCOPETOP_MAKER_(scopetop_long_double_, long double, SCOPETOP_DOUBLE_, scopetop_bits_((double)value))
SCOPETOP_MAKER_(scopetop_string_, const char *, SCOPETOP_STRING_, (scopetop_u64_)value)

#ifdef __cplusplus
extern "C++" {
#define SCOPETOP_OVERLOAD_(parameter, maker)                                                       \
    SCOPETOP_INLINE_ scopetop_value_ scopetop_arg_(parameter value)                                \
    {                                                                                              \
        return maker(value);                                                                       \
    }
SCOPETOP_OVERLOAD_(int, scopetop_signed_)
SCOPETOP_OVERLOAD_(long, scopetop_signed_)
SCOPETOP_OVERLOAD_(long long, scopetop_signed_)
SCOPETOP_OVERLOAD_(unsigned, scopetop_unsigned_)
SCOPETOP_OVERLOAD_(unsigned long, scopetop_unsigned_)
SCOPETOP_OVERLOAD_(unsigned long long, scopetop_unsigned_)
SCOPETOP_OVERLOAD_(double, scopetop_double_)
SCOPETOP_OVERLOAD_(long double, scopetop_long_double_)
SCOPETOP_OVERLOAD_(const char *, scopetop_string_)
SCOPETOP_OVERLOAD_(const volatile void *, scopetop_pointer_)
SCOPETOP_OVERLOAD_(decltype(nullptr), scopetop_pointer_)

template <bool> struct scopetop_if_ {
};
template <> struct scopetop_if_<true> {
    typedef int type;
};

template <typename Enum, typename scopetop_if_<__is_enum(Enum)>::type = 0>
SCOPETOP_INLINE_ scopetop_value_ scopetop_arg_(Enum value)
{
    return scopetop_arg_(static_cast<__underlying_type(Enum)>(value));
}

template <unsigned Count>
SCOPETOP_INLINE_ const scopetop_value_ *scopetop_list_(const scopetop_value_ (&values)[Count])
{
    return values;
}

template <typename Value> SCOPETOP_INLINE_ scopetop_u64_ scopetop_word_(Value value)
{
    return (scopetop_u64_)value;
}
}
#define SCOPETOP_ARG_(value) scopetop_arg_(value)
#define SCOPETOP_WORD_(value) scopetop_word_(value)
/* One expression with the call, so that a temporary's c_str() lives long enough. */
#define SCOPETOP_LIST_(...) scopetop_list_({__VA_ARGS__ scopetop_value_()})
#else
/* clang-format off */
#define SCOPETOP_ARG_(value)                                                                       \
    (__extension__ _Generic((value),                                                               \
        char *: scopetop_string_, const char *: scopetop_string_,                                  \
        float: scopetop_double_, double: scopetop_double_, long double: scopetop_long_double_,     \
        unsigned: scopetop_unsigned_, unsigned long: scopetop_unsigned_,                           \
        unsigned long long: scopetop_unsigned_,                                                    \
        default: __builtin_choose_expr(__builtin_classify_type(value) == 5 /* a pointer */,        \
                                       scopetop_pointer_, scopetop_signed_)))(value)
/* clang-format on */
#define SCOPETOP_WORD_(value) ((scopetop_u64_)(value))
#define SCOPETOP_LIST_(...) ((const struct scopetop_value_[]){__VA_ARGS__{0, 0}})
#endif

#define SCOPETOP_NO_LIST_ SCOPETOP_NULL_
#define SCOPETOP_KEY_(id) SCOPETOP_WORD_(id)
#define SCOPETOP_TEXT_(value) scopetop_string_(value)
#define SCOPETOP_NUMBER_(value) scopetop_unsigned_(SCOPETOP_WORD_(value))
/* An age means the same in every time namespace. */
#define SCOPETOP_SINCE_(value) scopetop_unsigned_(scopetop_now_() - SCOPETOP_WORD_(value))

/* ---- One marker. ---- */

#define SCOPETOP_UNWRAP_(...) __VA_ARGS__

/* The site's name is fixed: one made with __COUNTER__ would differ between the files that share an
 * inline function, and the linker would then take one marker for another. */
#define SCOPETOP_SITE_(op, category, name, keys)                                                   \
    static struct scopetop_site_ scopetop_here_ = {                                                \
        SCOPETOP_MAGIC_,         SCOPETOP_LAYOUT_, op, "" category, name, __FILE__,                \
        {SCOPETOP_UNWRAP_ keys}, __LINE__,         0}

#define SCOPETOP_POINT_(op, category, name, keys, key, values)                                     \
    do {                                                                                           \
        SCOPETOP_SITE_(op, category, name, keys);                                                  \
        if (SCOPETOP_ENABLED())                                                                    \
            scopetop_hit_(&scopetop_here_, op, key, values);                                       \
    } while (0)

#define SCOPETOP_GUARDED_(guard, category, name, keys, values)                                     \
    void *const guard /* NOLINT(bugprone-macro-parentheses): a name */                             \
        __attribute__((cleanup(scopetop_leave_), unused)) = __extension__({                        \
            SCOPETOP_SITE_(SCOPETOP_OP_BLOCK_BEGIN_, category, name, keys);                        \
            if (SCOPETOP_ENABLED())                                                                \
                scopetop_hit_(&scopetop_here_, SCOPETOP_OP_BLOCK_BEGIN_,                           \
                              scopetop_place_(SCOPETOP_WORD_(&(guard))), values);                  \
            &scopetop_here_;                                                                       \
        })

#define SCOPETOP_BLOCK_(category, name, keys, values)                                              \
    SCOPETOP_GUARDED_(SCOPETOP_JOIN_(scopetop_guard_, __COUNTER__), category, name, keys, values)

#define SCOPETOP_END()                                                                             \
    (SCOPETOP_ENABLED() ? scopetop_mark_2_(SCOPETOP_NULL_, SCOPETOP_OP_END_, 0) : (void)0)

#endif

#ifdef __cplusplus
#pragma GCC diagnostic pop
#endif

/* ---- Key and value pairs. Each list starts with one other item, since C99 and C++11 do not allow
 * a macro's `...` to be empty. ---- */

#define SCOPETOP_PASTE_(a, b) a##b
#define SCOPETOP_JOIN_(a, b) SCOPETOP_PASTE_(a, b)
#define SCOPETOP_HEAD_(first, ...) first
#define SCOPETOP_FIRST_(...) SCOPETOP_HEAD_(__VA_ARGS__, 0)
#define SCOPETOP_14TH_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, ...) n
#define SCOPETOP_PAIRS_(prefix, ...)                                                               \
    SCOPETOP_JOIN_(prefix, SCOPETOP_14TH_(__VA_ARGS__, X_, X_, X_, X_, 4_, X_, 3_, X_, 2_, X_, 1_, \
                                          X_, 0_, 0))                                              \
    (__VA_ARGS__)

#define SCOPETOP_KEYS_(...) SCOPETOP_PAIRS_(SCOPETOP_KEYS_, __VA_ARGS__)
#define SCOPETOP_KEYS_0_(x) (SCOPETOP_NULL_)
#define SCOPETOP_KEYS_1_(x, k, v) (k)
#define SCOPETOP_KEYS_2_(x, k, v, l, w) (k, l)
#define SCOPETOP_KEYS_3_(x, k, v, l, w, m, y) (k, l, m)
#define SCOPETOP_KEYS_4_(x, k, v, l, w, m, y, n, z) (k, l, m, n)
#define SCOPETOP_KEYS_X_(...) (SCOPETOP_NULL_)

#define SCOPETOP_ARGS_(...) SCOPETOP_PAIRS_(SCOPETOP_ARGS_, __VA_ARGS__)
#define SCOPETOP_ARGS_0_(x)
#define SCOPETOP_ARGS_1_(x, k, v) SCOPETOP_ARG_(v),
#define SCOPETOP_ARGS_2_(x, k, v, l, w) SCOPETOP_ARG_(v), SCOPETOP_ARG_(w),
#define SCOPETOP_ARGS_3_(x, k, v, l, w, m, y) SCOPETOP_ARG_(v), SCOPETOP_ARG_(w), SCOPETOP_ARG_(y),
#define SCOPETOP_ARGS_4_(x, k, v, l, w, m, y, n, z)                                                \
    SCOPETOP_ARG_(v), SCOPETOP_ARG_(w), SCOPETOP_ARG_(y), SCOPETOP_ARG_(z),
#define SCOPETOP_ARGS_X_(...) scopetop_markers_take_up_to_four_pairs_of_key_and_value,

#define SCOPETOP_PLAIN_(...) SCOPETOP_LIST_(SCOPETOP_ARGS_(__VA_ARGS__))
#define SCOPETOP_NAMED_(...)                                                                       \
    SCOPETOP_LIST_(SCOPETOP_TEXT_(SCOPETOP_FIRST_(__VA_ARGS__)), SCOPETOP_ARGS_(__VA_ARGS__))
#define SCOPETOP_STATIC_(op, category, ...)                                                        \
    SCOPETOP_POINT_(op, category, "" SCOPETOP_FIRST_(__VA_ARGS__), SCOPETOP_KEYS_(__VA_ARGS__), 0, \
                    SCOPETOP_PLAIN_(__VA_ARGS__))

/* ---- The markers. ---- */

#define SCOPETOP_NOW() scopetop_now_()

#define SCOPETOP_SCOPE(category, ...)                                                              \
    SCOPETOP_BLOCK_(category, "" SCOPETOP_FIRST_(__VA_ARGS__), SCOPETOP_KEYS_(__VA_ARGS__),        \
                    SCOPETOP_PLAIN_(__VA_ARGS__))

#define SCOPETOP_FUNCTION(...)                                                                     \
    SCOPETOP_BLOCK_(SCOPETOP_FIRST_(__VA_ARGS__), __func__, SCOPETOP_KEYS_(__VA_ARGS__),           \
                    SCOPETOP_PLAIN_(__VA_ARGS__))

#define SCOPETOP_SCOPE_DYN(category, ...)                                                          \
    SCOPETOP_BLOCK_(category, SCOPETOP_NULL_, SCOPETOP_KEYS_(__VA_ARGS__),                         \
                    SCOPETOP_NAMED_(__VA_ARGS__))

#define SCOPETOP_BEGIN(category, ...) SCOPETOP_STATIC_(SCOPETOP_OP_BEGIN_, category, __VA_ARGS__)

#define SCOPETOP_BEGIN_DYN(category, ...)                                                          \
    SCOPETOP_POINT_(SCOPETOP_OP_BEGIN_, category, SCOPETOP_NULL_, SCOPETOP_KEYS_(__VA_ARGS__), 0,  \
                    SCOPETOP_NAMED_(__VA_ARGS__))

#define SCOPETOP_ASYNC_BEGIN(category, name, ...)                                                  \
    SCOPETOP_POINT_(SCOPETOP_OP_ASYNC_BEGIN_, category, "" name, SCOPETOP_KEYS_(__VA_ARGS__),      \
                    SCOPETOP_KEY_(SCOPETOP_FIRST_(__VA_ARGS__)), SCOPETOP_PLAIN_(__VA_ARGS__))

#define SCOPETOP_ASYNC_END(category, name, id)                                                     \
    SCOPETOP_POINT_(SCOPETOP_OP_ASYNC_END_, category, "" name, (SCOPETOP_NULL_),                   \
                    SCOPETOP_KEY_(id), SCOPETOP_NO_LIST_)

#define SCOPETOP_INSTANT(category, ...)                                                            \
    SCOPETOP_STATIC_(SCOPETOP_OP_INSTANT_, category, __VA_ARGS__)

#define SCOPETOP_VALUE(category, name, number)                                                     \
    SCOPETOP_POINT_(SCOPETOP_OP_VALUE_, category, "" name, (SCOPETOP_NULL_), 0,                    \
                    SCOPETOP_LIST_(SCOPETOP_ARG_(number), ))

#define SCOPETOP_VALUE_DYN(category, name, number)                                                 \
    SCOPETOP_POINT_(SCOPETOP_OP_VALUE_, category, SCOPETOP_NULL_, (SCOPETOP_NULL_), 0,             \
                    SCOPETOP_LIST_(SCOPETOP_TEXT_(name), SCOPETOP_ARG_(number), ))

#define SCOPETOP_DURATION(category, name, start_ns, ...)                                           \
    SCOPETOP_POINT_(SCOPETOP_OP_DURATION_, category, "" name, SCOPETOP_KEYS_(__VA_ARGS__), 0,      \
                    SCOPETOP_LIST_(SCOPETOP_SINCE_(start_ns),                                      \
                                   SCOPETOP_NUMBER_(SCOPETOP_FIRST_(__VA_ARGS__)),                 \
                                   SCOPETOP_ARGS_(__VA_ARGS__)))

#endif
