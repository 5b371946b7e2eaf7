/* What the parts of the planner share while they plan one file. Private to plan/. */
#pragma once

#include "base/map.h"
#include "code/code.h"
#include "elf/probe_notes.h"
#include "elf/source.h"
#include "plan/plan.h"

/* In plan_matches.found. A span has instead one bit for each of its points. */
enum found_flag {
    FOUND_ANY = 1 << 0,
    FOUND_FIRST_ARG = 1 << 1, /* of markers; one bit for each of the selector's arguments */
};

struct planner {
    struct binary *binary;
    const struct plan_options *options;
    struct plan *plan;
    struct map planned; /* functions by address, and USDT scopes by name */
    size_t skips, unlisted_skips;
};

/* `options` may be NULL. */
struct planner planner_open(struct binary *binary, const struct plan_options *options,
                            struct plan *plan);
void planner_close(struct planner *planner);

/* Copies `info`, with the names of the selector's arguments if there is one. Returns its index. */
uint32_t planner_add_scope(struct planner *planner, struct scope_info *info,
                           const struct selector *selector);
/* Fills in the file offset. */
void planner_add_site(struct planner *planner, struct plan_site site);
void planner_skip(struct planner *planner, const char *name, const struct refusal *reason);

/* Reads argument `index`, wherever the site keeps it. */
struct arg_reader {
    void *context;
    int (*read)(void *context, size_t index, struct operand *out, struct error *err);
    bool sized_strings; /* text is a pointer and then its length */
};

/* Adds to `spec` the key and the selector's arguments. Either may be NULL. */
int planner_add_args(struct probe_spec *spec, const struct selector_arg *key,
                     const struct selector *selector, const struct arg_reader *reader,
                     struct error *err);

/* ---- Functions ---- */

/* One function, decoded. Free `code` whatever the outcome. */
struct decoded_function {
    uint64_t vaddr; /* past any IFUNC */
    bool go;
    struct code_plan code;
};

/* `request` needs neither `vaddr` nor `go`. Returns NULL, or why it cannot be probed. */
const struct refusal *planner_decode(struct planner *planner,
                                     const struct binary_function *function,
                                     struct code_request request, struct decoded_function *out);
struct plan_site planner_code_site(const struct code_site *site, uint32_t scope, bool go);
/* The registers that hold these arguments at the entry, for code_request.keep_registers. */
uint64_t planner_arg_registers(const struct planner *planner,
                               const struct binary_function *function,
                               const struct selector_arg *key, const struct selector *selector);
/* As planner_add_args(), at a function's entry or exit. */
int planner_function_args(const struct planner *planner, struct plan_site *site,
                          const struct selector_arg *key, const struct selector *selector,
                          struct error *err);
/* Plans one function, unless it is planned already. `selector` may be NULL. Returns NULL, or why it
 * cannot be probed. */
const struct refusal *planner_add_function(struct planner *planner,
                                           const struct binary_function *function,
                                           const struct selector *selector, struct source *source);
/* Adds to `out->direct` the functions whose address the code at `vaddr` takes. */
void planner_find_references(struct binary *binary, uint64_t vaddr, struct plan_callees *out);
/* The name for a function that is skipped. The caller frees it. */
char *planner_skipped_name(const struct binary *binary, const struct binary_function *function);

/* ---- USDT ---- */

/* A site with its address, semaphore, cost and frame. Returns NULL, or why it cannot be probed. */
const struct refusal *planner_note_site(const struct planner *planner, const struct usdt_note *note,
                                        struct plan_site *site);
/* As planner_add_args(). */
int planner_note_args(struct planner *planner, const struct usdt_note *note, struct plan_site *site,
                      const struct selector_arg *key, const struct selector *selector,
                      struct error *err);

/* ---- One selector each. They add to `*found`. ---- */

int plan_functions(struct planner *planner, const struct selector *selector, uint32_t *found,
                   struct error *err);
int plan_usdt(struct planner *planner, const struct selector *selector, uint32_t *found,
              struct error *err);
int plan_enable(struct planner *planner, const struct selector *selector, uint32_t *found,
                struct error *err);
int plan_span(struct planner *planner, const struct selector *selector, uint32_t *found,
              struct error *err);
/* All of the selection's -m at once; `found` has an item for each selector. */
void plan_markers(struct planner *planner, const struct selection *selection, uint32_t *found);
