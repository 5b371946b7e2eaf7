/* What is read of one function's calls: the values that its selector asks for, and as many of its
 * other parameters, and its result, as the sites that it has anyway can see. Private to plan/. */
#pragma once

#include "plan/planner.h"

/* Of each spec only the operands are set. Those on the stack count from REGISTER_FRAME. */
struct call_values {
    struct binary *binary;
    const struct binary_function *function;
    struct signature *signature; /* NULL without debug information */
    const char *missing_part;    /* a .dwo file that would have it, or NULL */
    struct probe_spec entry, exit;
    const char *entry_names[SCOPE_MAX_ARGS], *exit_names[SCOPE_MAX_ARGS];
    uint32_t entry_count, exit_count;
    bool needs_result;
    /* What was asked for, with numbers in place of enumerations' names. It owns only those. */
    struct selector selector;
    struct selector_filter filters[SCOPE_MAX_FILTERS];
    char *numbers[SCOPE_MAX_FILTERS];
    char *note; /* what is in doubt about the values, or NULL */
};

/* Debug information for so many functions of this selector, which may be NULL. `offers` is
 * whether they will show values that were not asked for. */
struct source *call_values_source(struct binary *binary, const struct selector *selector,
                                  size_t function_count, bool offers);

/* `source` may be NULL, and must outlive the values. */
struct call_values call_values_open(struct binary *binary, const struct binary_function *function,
                                    struct source *source);
void call_values_close(struct call_values *values);

/* For -f: sorts the selector's arguments into `entry` and `exit`. */
int call_values_ask(struct call_values *values, const struct selector *selector, struct error *err);
/* For a point of a span: the key and the arguments all go into `entry`. Either may be NULL. */
int call_values_ask_point(struct call_values *values, const struct selector_arg *key,
                          const struct selector *selector, struct error *err);
/* Adds what was not asked for, as far as the sites of `decoded` can see it. */
void call_values_offer(struct call_values *values, const struct decoded_function *decoded);

/* The registers that `operands` reads, for code_request.keep_registers. */
uint64_t call_values_registers(const struct probe_spec *operands);
void call_values_apply(const struct probe_spec *operands, struct plan_site *site);
/* As much of `exit` as this site can see. */
void call_values_apply_exit(const struct call_values *values, const struct code_site *exit,
                            struct plan_site *site);
/* Sets the names of the arguments and results. */
void call_values_describe(const struct call_values *values, struct scope_info *info);
