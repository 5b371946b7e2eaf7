/* Reads machine code to find where a function is entered and left. Opens nothing.
 *
 * Every site is at a decoded instruction boundary, on a kind of instruction that is safe to probe.
 * Each path through the function hits the entry once, and one exit whose condition holds. */
#pragma once

#include "base/arch.h"
#include "base/vec.h"
#include "bpf/probe.h"
#include "code/patch/form.h"
#include "code/refusal.h"
#include "stream/scope.h"

struct code_range {
    uint64_t vaddr, size;
};

static inline bool code_range_holds(struct code_range range, uint64_t vaddr)
{
    return vaddr - range.vaddr < range.size;
}

/* Remembers instructions, which pays over thousands of functions. One thread uses it. */
struct code_cache;

struct code_cache *code_cache_new(void);
void code_cache_free(struct code_cache *cache);

/* What the analysis may ask about the file. */
struct code_view {
    enum arch arch;
    /* The target may have a shadow stack, which many kernels forget when they carry out a probed
     * call. No site is then put on a call. */
    bool shadow_stack;
    struct code_cache *cache; /* or NULL */
    void *context;
    /* As binary_bytes(). */
    const uint8_t *(*bytes)(void *context, uint64_t vaddr, size_t *size);
    /* The piece of code that holds `vaddr`: by its symbol, else by the unwind tables. */
    bool (*extent)(void *context, uint64_t vaddr, struct code_range *range);
    /* The symbol that starts at `vaddr`, or NULL. */
    const char *(*symbol)(void *context, uint64_t vaddr);
    /* The symbol that the dynamic linker binds the slot at `vaddr` to, or NULL. */
    const char *(*import)(void *context, uint64_t vaddr);
    /* Whether `vaddr` is in a PLT section. */
    bool (*is_plt)(void *context, uint64_t vaddr);
    /* From the unwind tables: at `vaddr` the frame is register + offset (see bpf/probe.h). */
    bool (*frame)(void *context, uint64_t vaddr, uint8_t *reg, int64_t *offset);
    /* As unwind_table_row(). Only patches need it. */
    uint64_t (*unwind_row)(void *context, uint64_t vaddr, uint64_t *end);
};

struct code_request {
    uint64_t vaddr;
    uint64_t keep_registers; /* bit N: register N still holds its first value at the entry site */
    bool exact_entry;        /* do not slide the entry */
    bool exact_exits;        /* exits only where the return value is final */
    bool go;
    bool patch;        /* prefer instructions that can be patched */
    bool uprobe_entry; /* but not for the entry, whose operands only BPF can read */
    bool uprobe_exits;
    char *const *ends_at; /* globs of the symbols into which a tail call is not followed */
    size_t ends_at_count;
};

/* The lowest `size` bytes of what a function is about to return: a register plus a number, or what
 * its own frame holds there. */
struct code_result {
    int32_t offset;
    uint8_t base;       /* or REGISTER_NONE */
    uint8_t size;       /* 0 if it is yet to be worked out */
    uint16_t in_memory; /* wide, so that two can be compared as bytes */
};

struct code_site {
    uint64_t vaddr;
    enum role role;
    enum cost cost; /* COST_EMULATED or COST_STEPPED */
    uint8_t frame_register;
    int32_t frame_offset;
    struct condition condition;
    bool sees_result; /* an exit, or a site in a caller, at which the result's register has its
                         final value */
    struct code_result result; /* of an exit; known at more of them than `sees_result` */
    struct code_patch patch;
};

struct code_plan {
    VEC(struct code_site) sites; /* the entry first */
    VEC(uint64_t) tail_callees;  /* followed, at any depth: their exits are ROLE_RETURNED */
    const char *note;            /* static text for scope_info.note, or NULL */
};

/* Returns NULL, or why the function cannot be probed. Free the plan either way. */
const struct refusal *code_plan_function(const struct code_view *view,
                                         const struct code_request *request,
                                         struct code_plan *plan);
/* The ROLE_LEAVE sites that end a function at those of its jumps that code_plan_function() follows
 * into a tail callee. They replace all of its ROLE_RETURNED sites. False if one has no place. */
bool code_plan_tail_jumps(const struct code_view *view, const struct code_request *request,
                          struct code_plan *plan);
void code_plan_free(struct code_plan *plan);

/* A ROLE_RETURNED site in a caller that is hit when, and only when, the call before
 * `return_vaddr` has returned. Its frame is the callee's. Emulated if one is near, else stepped. */
bool code_plan_return(const struct code_view *view, uint64_t return_vaddr, struct code_site *site);

/* A function as its callers name it. `vaddr` is 0 for one in another file. */
struct code_callee {
    uint64_t vaddr;
    const char *symbol;
};

/* If that call can lead anywhere but to `callee`, adds an emulated ROLE_CALLING site to each way
 * there. False if one way has no place for it. */
bool code_plan_approach(const struct code_view *view, uint64_t return_vaddr,
                        struct code_callee callee, struct code_plan *plan);

struct code_call {
    uint64_t vaddr;        /* of the call or tail jump */
    uint64_t target_vaddr; /* direct: the callee, past any PLT stub; else 0 */
    uint64_t slot_vaddr;   /* through the GOT or a PLT stub: the slot; else 0 */
    struct operand target; /* neither: where the pointer is. The instruction is safe to probe. A
    slot may be a variable rather than in the GOT, so this is then set too if its size is not 0. */
};

struct code_calls {
    VEC(struct code_call) calls;
};

void code_find_calls(const struct code_view *view, uint64_t vaddr, struct code_calls *out);
