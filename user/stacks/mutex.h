/* Who holds the pthread mutex that a thread waits for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The first words of glibc's pthread_mutex_t, on both architectures. */
struct mutex_words {
    uint32_t lock, count, owner, users, kind;
};

/* Whether a futex call with these arguments could be a wait for a mutex. */
bool mutex_may_wait(uint64_t operation, uint64_t value);
/* The holder's id in its own pid namespace; 0 if it has none, or the words are not a mutex's. */
uint32_t mutex_holder(uint64_t operation, const struct mutex_words *words);
