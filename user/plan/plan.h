/* The probe plan of one file: plain data that `list` prints and the session carries out. */
#pragma once

#include "bpf/probe.h"
#include "code/patch/form.h"
#include "elf/binary.h"
#include "plan/selector.h"
#include "stream/diagnostic.h"
#include "stream/scope.h"

#define PLAN_NO_SCOPE UINT32_MAX

struct plan_scope {
    struct scope_info *info;
    uint64_t vaddr;       /* of a function, else 0 */
    uint64_t marker_id;   /* of a marker, else 0. Markers share their file's sites. */
    bool needs_own_exits; /* a site in a caller would not see the same end, or the same result */
};

enum plan_site_flag {
    PLAN_GUARDED = 1 << 0,      /* see ROLE_ARM */
    PLAN_RETURN_PROBE = 1 << 1, /* the kernel's return probe, for --returns fast */
    PLAN_SEES_RESULT = 1 << 2,  /* the result's register holds what the function returns */
};

struct plan_site {
    uint64_t vaddr, file_offset;
    uint64_t semaphore_offset; /* in the file; 0 for none */
    uint32_t scope;            /* index, or PLAN_NO_SCOPE for a marker site or --enable */
    enum role role;
    enum cost cost;
    uint32_t flags;
    struct code_patch patch; /* how a jump could take the place of its uprobe */
    struct probe_spec spec;
};

struct plan_skip {
    char *name, *reason;
    enum diagnostic code;
};

/* All zeroes is empty. */
struct plan {
    VEC(struct plan_scope) scopes;
    VEC(struct plan_site) sites;
    VEC(struct plan_skip) skipped;
};

struct plan_options {
    bool batch_markers;
    bool fast_returns;
    bool patch;             /* put the sites of functions on instructions that can be patched */
    bool only_asked_values; /* else functions also show the parameters that cost no dearer site */
    /* Where an IFUNC leads in the target, as an address in this file. May be NULL or fail. */
    bool (*resolve_ifunc)(void *context, struct binary *binary, uint64_t resolver_vaddr,
                          uint64_t *vaddr);
    void *context;
    /* If that fails for an IFUNC named exactly, trace each implementation that its resolver refers
     * to, with a note. A static program, or a lazy binding, resolves only after it is planned. */
    bool unbound_ifuncs;
};

/* Per selector, what it has found in all the files planned so far, as bits that only the planner
 * reads. All zeroes is empty; free it with vec_free(&matches.found). */
struct plan_matches {
    VEC(uint32_t) found;
};

/* Adds what `selection` matches in `binary`. A FILE that is a path is compared by device and inode,
 * and by name. Fails only for a request that cannot be met, such as an argument that a probe lacks.
 */
int plan_file(struct binary *binary, const struct selection *selection,
              const struct plan_options *options, struct plan *plan, struct plan_matches *matches,
              struct error *err);

/* Fails, with near names or the reasons for skipping, if a selector has found nothing to probe in
 * these files. An empty selection never fails. */
int plan_check_matches(const struct selection *selection, const struct plan_matches *matches,
                       struct binary *const *binaries, size_t binary_count, struct error *err);

/* Adds the one function that starts at `vaddr`, or the reason for skipping it. */
void plan_function_at(struct binary *binary, uint64_t vaddr, const struct plan_options *options,
                      struct plan *plan);

/* Whether a function of this name is on every stack of its thread, and never seen to end. */
bool plan_is_thread_root(const char *symbol);

/* Adds the sites that show, in a caller, when a function of `callee_binary` returns to
 * `return_vaddr`. False if there is no place for one. See code_plan_return(). */
bool plan_caller_sites(struct binary *binary, uint64_t return_vaddr, struct binary *callee_binary,
                       uint64_t callee_vaddr, struct plan *plan);

/* Adds the ROLE_LEAVE sites that end the function at `vaddr` where it jumps to its tail callees.
 * They stand in for its ROLE_RETURNED sites, which lie in those callees and cost their other
 * callers too. False if there is no place for one. */
bool plan_tail_jumps(struct binary *binary, uint64_t vaddr, bool patch, struct plan *plan);

struct plan_callees {
    VEC(uint64_t) direct;           /* functions of this file */
    VEC(const char *) imported;     /* symbols of other files; the binary owns the text */
    VEC(struct plan_site) indirect; /* PROBE_KEYED sites whose key is the address being called */
};

void plan_find_callees(struct binary *binary, uint64_t vaddr, struct plan_callees *out);
void plan_callees_free(struct plan_callees *callees);

void plan_free(struct plan *plan);
