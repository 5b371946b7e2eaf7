/* A call's values: those of its two ends together, and whether one meets a condition of --where. */
#pragma once

#include "stream/event.h"

/* A struct scope_filter with its value read. It refers to that one's text. */
struct filter {
    uint32_t arg;
    enum comparison comparison;
    bool is_null, is_number;
    long double number; /* holds every 64-bit integer on both architectures */
    const char *text;   /* a number's too, for an argument that is text */
};

struct filter filter_compile(const struct scope_filter *source);

/* An argument that is missing, or a pointer that is 0, equals null. A missing one meets no other
 * condition, and nor does a number that is compared with text. */
bool filter_holds(const struct filter *filter, const struct arg *arg);

/* Puts a begin's arguments and then an end's results in `all`, which has room for SCOPE_MAX_ARGS,
 * and returns how many there are. A result that was asked for and did not come is missing. Text is
 * not copied. */
uint32_t scope_join_args(const struct scope_info *info, const struct arg *args, uint32_t arg_count,
                         const struct arg *results, uint32_t result_count, struct arg *all);
