/* Feeds a struct stack_profile from the event stream. */
#pragma once

#include "profile/profile.h"
#include "profile/stacks/stacks.h"

/* `profile` must outlive it. Its slowest calls say which samples are worth keeping one by one. */
struct stack_profile *stack_profile_new(const struct profile *profile, enum profile_split split,
                                        uint64_t start_ns);
void stack_profile_free(struct stack_profile *stacks);

/* Takes every event but probe hits. `open` is the innermost open call of the event's thread, or
 * NULL. Returns the sum that a sample went to, or else NULL. */
const struct stack_sum *stack_profile_put(struct stack_profile *stacks, const struct event *event,
                                          const struct node *open);

/* Starts a new generation, which counts only time from `from_ns` to `to_ns` on the stream's clock.
 */
void stack_profile_reset(struct stack_profile *stacks, uint64_t from_ns, uint64_t to_ns);
