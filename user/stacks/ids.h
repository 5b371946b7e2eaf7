/* Gives each distinct frame and stack an id, and describes it in the stream when it is new. */
#pragma once

#include "base/map.h"
#include "stacks/timed_queue.h"

/* All zeroes but for `queue` is empty. */
struct ids {
    struct timed_queue *queue;
    struct map frames, stacks;
    uint32_t generation; /* whoever remembers an id keeps this with it */
};

/* These return 0 if the ids have run out. */
uint32_t ids_frame(struct ids *ids, const struct frame_info *frame);
uint32_t ids_stack(struct ids *ids, const struct stack_info *stack);

/* Starts a new generation if there are too many to keep. Call it while no id is in hand. */
void ids_trim(struct ids *ids);
void ids_free(struct ids *ids);
