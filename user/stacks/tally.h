/* Counts in how many samples each function was on the stack. One thread adds,
 * while another reads the counts. */
#pragma once

#include "base/map.h"
#include "linux/maps.h"
#include "stream/hot_functions.h"

#include <pthread.h>

struct function_tally {
    pthread_mutex_t lock;
    uint64_t samples;
    struct map functions;
};

void function_tally_init(struct function_tally *tally);
void function_tally_free(struct function_tally *tally);

void function_tally_begin_sample(struct function_tally *tally);
void function_tally_add(struct function_tally *tally, const struct mapping *file, uint64_t vaddr);

void function_tally_read(struct function_tally *tally, struct hot_functions *hot);
