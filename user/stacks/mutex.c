#include "stacks/mutex.h"

#include <linux/futex.h>

#define CONTENDED 2
/* Its type, and whether it is robust, has a priority protocol, is shared or is elided. */
#define KIND_BITS 0x3f3u
#define KIND_ROBUST 0x10u
#define FUTEX_LOCK_PI_MONOTONIC 13

static bool inherits_priority(uint64_t operation)
{
    uint32_t command = (uint32_t)operation & (uint32_t)FUTEX_CMD_MASK;

    return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI_MONOTONIC;
}

bool mutex_may_wait(uint64_t operation, uint64_t value)
{
    uint32_t command = (uint32_t)operation & (uint32_t)FUTEX_CMD_MASK;

    return inherits_priority(operation) ||
           ((command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
            ((uint32_t)value == CONTENDED || value & FUTEX_WAITERS));
}

uint32_t mutex_holder(uint64_t operation, const struct mutex_words *words)
{
    if (inherits_priority(operation))
        return words->lock & FUTEX_TID_MASK;
    if (!words->users || words->kind & ~KIND_BITS)
        return 0;
    if (words->kind & KIND_ROBUST)
        return words->owner == (words->lock & FUTEX_TID_MASK) ? words->owner : 0;
    return words->lock == CONTENDED ? words->owner : 0;
}
