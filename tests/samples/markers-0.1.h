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

/* The semaphores are this file's own; they start a page, because the kernel raises the wrong copy
 * of a page that is mapped twice. The pool is shared with the libraries that link to this file. */
__asm__(".ifndef scopetop_semaphores_1_\n"
        ".pushsection .probes,\"awG\",%progbits,scopetop_semaphores_1_,comdat\n"
        ".balign 4096\n"
        ".weak scopetop_semaphores_1_\n"
        ".hidden scopetop_semaphores_1_\n"
        ".type scopetop_semaphores_1_,%object\n"
        ".size scopetop_semaphores_1_,8\n"
        "scopetop_semaphores_1_: .zero 8\n"
        ".popsection\n"
        ".pushsection .bss.scopetop_pool_1_,\"awG\",%nobits,scopetop_pool_1_,comdat\n"
        ".balign 64\n"
        ".weak scopetop_pool_1_\n"
        ".type scopetop_pool_1_,%object\n"
        ".size scopetop_pool_1_,4179968\n"
        "scopetop_pool_1_: .zero 4179968\n"
        ".popsection\n"
        ".endif\n");
typedef char scopetop_pool_size_[sizeof(struct scopetop_pool_) == 4179968 ? 1 : -1];

union scopetop_semaphores_ {
    scopetop_u32_ any;
    struct {
        unsigned short trap, batch, unloading;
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
extern struct scopetop_pool_ scopetop_pool_1_ __attribute__((visibility("default")));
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
        scopetop_u64_ tag = record[1], key = record[2];                                            \
        SCOPETOP_IN_(word1, "rdx", "x2", tag);                                                     \
        SCOPETOP_IN_(word2, "rcx", "x3", key);                                                     \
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

/* The thread's buffer, marked busy; or none. One that a dead thread left is simply carried on. */
SCOPETOP_INLINE_ struct scopetop_buffer_ *scopetop_take_(int claim)
{
    struct scopetop_pool_ *pool = &scopetop_pool_1_;
    scopetop_u64_ thread = scopetop_thread_(), home = SCOPETOP_HOME_(thread);

    for (scopetop_u64_ at = home; at < home + SCOPETOP_PROBES_; at++) {
        struct scopetop_buffer_ *buffer = &pool->buffers[at];
        scopetop_u64_ owner = __atomic_load_n(&pool->owners[at], __ATOMIC_RELAXED);

        if (claim && !owner &&
            __atomic_compare_exchange_n(&pool->owners[at], &owner, thread, 0, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            owner = thread;
        if (__builtin_expect(owner == thread, 1)) {
            /* Or the compiler works the address out again for each field. */
            __asm__("" : "+r"(buffer));
            if (__builtin_expect(buffer->busy != 0, 0))
                break;
            buffer->busy = 1;
            SCOPETOP_BARRIER_();
            return buffer;
        }
    }
    return SCOPETOP_NULL_;
}

SCOPETOP_INLINE_ int scopetop_fits_(const struct scopetop_buffer_ *buffer, scopetop_u64_ words,
                                    scopetop_u64_ now)
{
    return __builtin_expect((buffer->state & 0xffff) + words <= SCOPETOP_BUFFER_WORDS_, 1) &&
           __builtin_expect(now - buffer->flushed < buffer->lease, 1);
}

SCOPETOP_INLINE_ void scopetop_commit_(struct scopetop_buffer_ *buffer, scopetop_u64_ words)
{
    SCOPETOP_BARRIER_();
    __atomic_store_n(&buffer->state, buffer->state + (1UL << 32) + words, __ATOMIC_RELAXED);
    SCOPETOP_BARRIER_();
    buffer->busy = 0;
}

SCOPETOP_INLINE_ void scopetop_batch_(const scopetop_u64_ *record, scopetop_u64_ words, int ends)
{
    struct scopetop_buffer_ *buffer = scopetop_take_(1);
    scopetop_u64_ now = scopetop_ticks_(), *to;

    if (!buffer) {
        const char *category = "", *name = "";

        SCOPETOP_FIRE_("event", "2");
        return;
    }
    if (!scopetop_fits_(buffer, words, now)) {
        scopetop_u64_ state = buffer->state;

        if (!buffer->birth) {
            buffer->birth = now;
            buffer->pool = (scopetop_u64_)&scopetop_pool_1_;
            buffer->lease = scopetop_lease_();
        }
        buffer->flushed = now;
        SCOPETOP_PASS_("flush", buffer);
        state = (state >> 32 << 32) | (((state | 0xffff) + 1) & 0xffffffff);
        __atomic_store_n(&buffer->state, state, __ATOMIC_RELAXED);
        SCOPETOP_BARRIER_();
        /* Either way, the flush falls outside the scope. */
        if (!ends)
            now = scopetop_ticks_();
    }
    to = &buffer->words[buffer->state & 0xffff];
    to[0] = now;
    for (scopetop_u64_ i = 1; i < words; i++)
        to[i] = record[i];
    scopetop_commit_(buffer, words);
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

SCOPETOP_OUTLINE_ void scopetop_emit_1_(struct scopetop_site_ *site, scopetop_u64_ op,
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
    if (scopetop_semaphores_1_.each.batch)
        scopetop_batch_(record, words, op == SCOPETOP_OP_BLOCK_END_ || op == SCOPETOP_OP_END_);
}

/* The common case: no values, batch mode, and room in the buffer. */
SCOPETOP_OUTLINE_ void scopetop_mark_1_(struct scopetop_site_ *site, scopetop_u64_ op,
                                        scopetop_u64_ key)
{
    scopetop_u64_ id = site ? __atomic_load_n(&site->id, __ATOMIC_RELAXED) : 0;
    struct scopetop_buffer_ *buffer;

    if (__builtin_expect((id || !site) && !scopetop_semaphores_1_.each.trap, 1) &&
        (buffer = scopetop_take_(0))) {
        scopetop_u64_ now = scopetop_ticks_();

        if (scopetop_fits_(buffer, SCOPETOP_HEAD_WORDS_, now)) {
            scopetop_u64_ *to = &buffer->words[buffer->state & 0xffff];

            to[0] = now;
            to[1] = id | SCOPETOP_HEAD_WORDS_ << 4 | op;
            to[2] = key;
            scopetop_commit_(buffer, SCOPETOP_HEAD_WORDS_);
            return;
        }
        buffer->busy = 0;
    }
    scopetop_emit_1_(site, op, key, SCOPETOP_NULL_);
}

SCOPETOP_INLINE_ void scopetop_hit_(struct scopetop_site_ *site, scopetop_u64_ op,
                                    scopetop_u64_ key, const struct scopetop_value_ *values)
{
    if (values && values[0].type)
        scopetop_emit_1_(site, op, key, values);
    else
        scopetop_mark_1_(site, op, key);
}

SCOPETOP_INLINE_ void scopetop_leave_(struct scopetop_site_ *const *guard)
{
    if (SCOPETOP_ENABLED())
        scopetop_mark_1_(*guard, SCOPETOP_OP_BLOCK_END_, scopetop_place_((scopetop_u64_)guard));
}

#if defined(__PIC__) && !defined(__PIE__)
/* dlclose is about to unmap the buffers, and other threads may have records in them. */
static __attribute__((destructor(101))) void scopetop_unload_(void)
{
    if (!scopetop_semaphores_1_.each.batch || scopetop_semaphores_1_.each.unloading)
        return;
    scopetop_semaphores_1_.each.unloading = 1;
    for (int i = 0; i < SCOPETOP_BUFFERS_; i++)
        if (__atomic_load_n(&scopetop_pool_1_.owners[i], __ATOMIC_RELAXED))
            SCOPETOP_PASS_("retire", &scopetop_pool_1_.buffers[i]);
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
    struct scopetop_site_ *const guard /* NOLINT(bugprone-macro-parentheses): a name */            \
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
    (SCOPETOP_ENABLED() ? scopetop_mark_1_(SCOPETOP_NULL_, SCOPETOP_OP_END_, 0) : (void)0)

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
