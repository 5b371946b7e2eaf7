/* The words that the probe plan and the event stream share: what a scope is, and what one probe hit
 * means to it. Recordings store these numbers, so they only ever grow at the end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SCOPE_MAX_ARGS 6
#define SCOPE_MAX_FILTERS 8

enum scope_kind {
    SCOPE_MARKER, /* also a duration reported afterwards */
    SCOPE_FUNCTION,
    SCOPE_USDT,
    SCOPE_SPAN,
    SCOPE_ASYNC,
    SCOPE_INSTANT, /* also a USDT probe that has no partner */
    SCOPE_VALUE,
    SCOPE_KIND_COUNT,
};

enum role {
    ROLE_NONE, /* a hit that costs time and means nothing, such as an exit branch not taken */

    /* Functions. The frame is the canonical frame address: the same at entry and at each exit. */
    ROLE_ENTER,
    ROLE_LEAVE,
    ROLE_RETURNED, /* a tail callee's exit, or a site in a caller: ignored unless it ends a call */
    ROLE_REENTER,  /* a jump back to the entry: the next ROLE_ENTER of this frame is no new call */

    /* SCOPETOP_SCOPE. The frame is the stack pointer. The key is the address of its guard variable,
     * the same at both ends. */
    ROLE_BLOCK_BEGIN,
    ROLE_BLOCK_END,

    /* SCOPETOP_BEGIN. The end names no scope: it closes the thread's innermost one of this role. */
    ROLE_BEGIN,
    ROLE_END,

    /* USDT pairs and spans without a key. The frame is the stack pointer, and only a hint: such a
     * scope may outlive the function that began it. */
    ROLE_PAIR_BEGIN,
    ROLE_PAIR_END,

    /* Paired by process, scope name and key, across threads. */
    ROLE_ASYNC_BEGIN,
    ROLE_ASYNC_END,

    ROLE_INSTANT,
    ROLE_VALUE,    /* the value is the first argument */
    ROLE_DURATION, /* the frame holds how long ago it started (signed), and the key its length */

    /* Entry of a function whose return is a span's point and which leaves by a tail call. The
     * callee's exits are guarded: they count only for a frame armed here. */
    ROLE_ARM,

    /* On a caller's way to a call that may lead to other functions too. The frame is the
     * callee's: a call still open there was left, and the next return is not its own. */
    ROLE_CALLING,
    ROLE_COUNT,
};

/* What one hit costs the target. */
enum cost {
    COST_SHARED,   /* another site on the same instruction has paid for the trap */
    COST_BATCHED,  /* a marker appended to its thread's buffer */
    COST_NOP,      /* a marker's 10-byte nop, which newer kernels turn into a call */
    COST_EMULATED, /* a trap on an instruction that the kernel emulates */
    COST_STEPPED,  /* a trap, then a single step */
    /* Those two after a pause, in which the caches have forgotten the kernel's way. */
    COST_COLD_EMULATED,
    COST_COLD_STEPPED,
    COST_PATCHED, /* a trampoline appended to its thread's buffer */
    COST_COUNT,
};

#define COST_COLD_AFTER_NS 250000

static inline enum cost cost_when_cold(enum cost cost)
{
    return cost == COST_EMULATED  ? COST_COLD_EMULATED
           : cost == COST_STEPPED ? COST_COLD_STEPPED
                                  : cost;
}

enum scope_flag {
    SCOPE_HIDDEN = 1 << 0,       /* a SCOPETOP_BEGIN that was not selected; only its end needs it */
    SCOPE_DYNAMIC = 1 << 1,      /* each begin brings the name */
    SCOPE_NESTS = 1 << 2,        /* a pair that nests at one stack depth, as in an interpreter */
    SCOPE_GROUP_SQL = 1 << 3,    /* literals in the group's value become ? */
    SCOPE_NEEDS_RESULT = 1 << 4, /* a result was asked for, which only its own exits can read */
    SCOPE_GROUP_NULL = 1 << 5,   /* a group's value that cannot be read is called null */
};

enum comparison {
    COMPARE_EQUAL,
    COMPARE_UNEQUAL,
    COMPARE_LESS,
    COMPARE_AT_MOST,
    COMPARE_GREATER,
    COMPARE_AT_LEAST,
    COMPARE_GLOB,
    COMPARE_COUNT,
};

/* --where: only the calls count for which it holds. See stream/filter.h. */
struct scope_filter {
    uint32_t arg; /* its index */
    enum comparison comparison;
    const char *value; /* text starts with a double quote, and has no closing one */
};

/* Text is raw bytes from the target. Whatever is not known or does not apply is NULL or 0. */
struct scope_info {
    enum scope_kind kind;
    uint32_t flags;
    const char *name, *category;
    const char *source_file;
    uint32_t source_line;
    const char *note; /* a caveat on its numbers: "ends at an indirect tail call" */

    uint32_t arg_count;    /* the arguments that each begin carries, and then the results */
    uint32_t result_count; /* how many of them, the last, a function's end may carry */
    const char *arg_names[SCOPE_MAX_ARGS];
    uint32_t group_arg; /* --by: 1 + the argument's index */
    uint32_t filter_count;
    const struct scope_filter *filters;

    /* A tail callee is entered with its caller's frame, which otherwise means that the caller was
     * unwound. `code` identifies a function; `tail_codes` are all that it reaches by tail calls. */
    uint64_t code;
    const uint64_t *tail_codes;
    uint32_t tail_count;
};

const char *scope_kind_name(enum scope_kind kind);

/* A deep copy in one block, for free(). */
struct scope_info *scope_info_copy(const struct scope_info *info);
