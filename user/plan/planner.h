/* What the parts of the planner share while they plan one file. Private to plan/. */
#pragma once

#include "base/map.h"
#include "code/code.h"
#include "elf/dwarf/access.h"
#include "elf/notes/probe_notes.h"
#include "elf/source.h"
#include "plan/lookahead.h"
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
    struct map planned;          /* functions by address, and USDT scopes by name */
    struct map file_verdicts;    /* see planner_is_file() */
    struct lookahead *lookahead; /* if not NULL, it has the code of the functions being planned */
    bool only_asked_values;
    bool offers_values; /* functions get parameters that were not asked for */
    size_t skips, unlisted_skips;
    struct error
        failure; /* the text of `refusal`, which lasts until the next function is planned */
    struct refusal refusal;
};

/* `options` may be NULL. */
struct planner planner_open(struct binary *binary, const struct plan_options *options,
                            struct plan *plan);
void planner_close(struct planner *planner);

/* As match_file(), which asks the file system. A thousand selectors may name the same file. */
bool planner_is_file(struct planner *planner, const char *file);

/* Copies `info`, with the group and the filters of `selector`, which may be NULL. If `info` names
 * no arguments, they are the selector's. Returns its index. */
uint32_t planner_add_scope(struct planner *planner, const struct scope_info *info,
                           const struct selector *selector);
/* Fills in the file offset. */
void planner_add_site(struct planner *planner, struct plan_site site);
void planner_skip(struct planner *planner, const char *name, const struct refusal *reason);

/* Finds a value, wherever the site keeps it. */
struct arg_reader {
    void *context;
    int (*read)(void *context, const struct selector_value *value, enum access_wish wish,
                struct value_access *out, struct error *err);
    bool sized_strings; /* text is a numbered pointer, and the next one is its length */
};

/* Appends one or two operands, or fails and changes nothing. */
int planner_add_access(struct probe_spec *spec, const struct value_access *access,
                       struct error *err);
/* The same for one of the selector's arguments, which must suit its filters, or for a key. */
int planner_add_arg(struct probe_spec *spec, const struct selector *selector,
                    const struct selector_arg *arg, const struct arg_reader *reader,
                    struct error *err);
/* Adds the key and all of the selector's arguments. Either may be NULL. */
int planner_add_args(struct probe_spec *spec, const struct selector_arg *key,
                     const struct selector *selector, const struct arg_reader *reader,
                     struct error *err);

/* Adds to a note, which is NULL or from malloc(). `more` may be NULL. */
void planner_add_note(char **note, const char *more);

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

void plan_functions(struct planner *planner, const struct selector *selector, uint32_t *found);
int plan_usdt(struct planner *planner, const struct selector *selector, uint32_t *found,
              struct error *err);
int plan_enable(struct planner *planner, const struct selector *selector, uint32_t *found,
                struct error *err);
int plan_span(struct planner *planner, const struct selector *selector, uint32_t *found,
              struct error *err);
/* All of the selection's -m at once; `found` has an item for each selector. */
void plan_markers(struct planner *planner, const struct selection *selection, uint32_t *found);
