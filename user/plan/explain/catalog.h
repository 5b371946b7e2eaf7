/* What a file offers to trace, and why not: the planner's answers, one scope at a time. */
#pragma once

#include "code/refusal.h"
#include "plan/plan.h"

enum catalog_part {
    CATALOG_MARKERS,
    CATALOG_USDT,
    CATALOG_FUNCTIONS,
    CATALOG_PART_COUNT,
};

#define CATALOG_MAX_TEXTS 12

struct catalog_texts {
    const char *items[CATALOG_MAX_TEXTS];
    size_t count;
};

struct catalog_parameter {
    const char *name; /* or NULL */
    char *type;
};

/* Valid during the visit. Text is raw; what does not apply is NULL or 0. */
struct catalog_entry {
    enum catalog_part part;
    const struct scope_info *info;
    const struct refusal *reason; /* why it cannot be traced */
    const struct plan_site *sites;
    size_t site_count;

    const struct binary_function *function;
    bool patch_known;
    const struct refusal *unpatchable; /* why --patch would leave it some uprobes */
    bool file_unpatchable;             /* that holds for all of its file */
    struct catalog_texts aliases;
    bool has_signature; /* from debug information */
    VEC(struct catalog_parameter) parameters;
    char *result_type; /* or NULL */

    struct catalog_texts probes; /* of USDT: those that begin it, then those that end it */
    const char *operands;        /* of the first */
};

struct catalog_visitor {
    void *context;
    void (*visit)(void *context, const struct catalog_entry *entry);
    /* A very long list leaves out whether functions can be patched, which takes the most time. */
    bool hasty;
};

/* `pattern` is what -m, -u or -f would take, or NULL for everything. */
void catalog_visit(struct binary *binary, const char *pattern, struct catalog_visitor visitor);

/* Fails with near names, for a pattern that matched nothing in these files. */
int catalog_explain(const char *pattern, struct binary *const *binaries, size_t binary_count,
                    struct error *err);
