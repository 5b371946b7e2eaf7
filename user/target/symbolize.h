/* Function names, for the thread that reads the rings: by a sample's address, and by a search. */
#pragma once

#include "stream/hot_functions.h"
#include "target/unwind.h"

/* All zeroes, but for `target`. */
struct names {
    struct target_set *target;
    struct map known; /* by file and function */
    bool wanted;
    VEC(struct stack_sample) samples;
};

/* For decode_options.sample. */
const char *names_of_sample(void *context, uint32_t pid, uint64_t address,
                            const struct sampled_stack *stack);

/* See session_search(). */
size_t names_search(struct target_set *target, const char *text, char **found, size_t most);

void names_hot_functions(struct names *names, struct hot_functions *hot);
bool names_are_loaded(const struct target_set *target);

void names_free(struct names *names);
