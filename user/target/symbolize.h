/* Function names, for the thread that reads the rings: by a sample's address, and by a search. */
#pragma once

#include "session/control.h"

/* All zeroes, but for `control`. */
struct names {
    struct control *control;
    struct map known; /* by file and function */
};

/* For decode_options.sample. */
const char *names_of_sample(void *context, uint32_t pid, uint64_t address,
                            const struct sampled_stack *stack);

/* See session_search(). */
size_t names_search(struct control *control, const char *text, char **found, size_t most);

void names_free(struct names *names);
