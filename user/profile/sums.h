/* The figures of some calls: the part of a struct row that can be added and subtracted. All zeroes
 * is empty. */
#pragma once

#include "profile/profile.h"

struct sums {
    uint64_t calls, unwound, untimed, unmatched_ends;
    uint64_t sum_ns, self_ns;
    struct measures total;
    struct histogram durations; /* empty for a path of the tree */
};

/* These share the source's histogram, and are not to be freed. */
struct sums sums_of_row(const struct row *row);
struct sums sums_of_node(const struct node *node);

/* `call` has ended. */
void sums_add_call(struct sums *sums, const struct call *call, uint32_t counter_count);
void sums_add_repeats(struct sums *sums, const struct call *call, const struct call_times *calls,
                      uint32_t count);
void sums_add(struct sums *sums, const struct sums *more);
/* `all` is an earlier copy of `now`. Brings it up to date, and makes `fresh` the difference. */
void sums_catch_up(struct sums *all, const struct sums *now, struct sums *fresh);
/* Leaves it empty. */
void sums_free(struct sums *sums);

bool sums_any(const struct sums *sums);

/* For the functions that take a row: `like`, with these figures. Shares their memory. */
void sums_as_row(const struct sums *sums, const struct row *like, struct row *out);
