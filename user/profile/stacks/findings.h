/* What stacks say, in figures and in plain words, for every view to share. */
#pragma once

#include "profile/profile.h"
#include "profile/stacks/stacks.h"

enum finding_kind {
    FINDING_DEADLOCK,
    FINDING_HOT,
    FINDING_WAIT,
    FINDING_RUNQUEUE,
    FINDING_IDLE,
};

struct finding {
    enum finding_kind kind;
    const char *heading;  /* "Hottest code" */
    char *text;           /* "62% of running time in parse (json.c:41) under serve" */
    const char *function; /* the one that it is about, or NULL */
    uint64_t time_ns;
};

struct findings {
    struct finding *items;
    size_t count, capacity;
};

/* Deadlocks first, then by time. Empty without stacks. */
struct findings findings_of(const struct profile *profile);
/* Whether the one finding is that the target is idle. */
bool findings_say_idle(const struct stack_profile *stacks);
void findings_free(struct findings *findings);
/* "deadlock", "hot", "wait", "runqueue", "idle". */
const char *finding_kind_name(enum finding_kind kind);

/* "38 of 40 ms in futex under save > lock, woken by flusher in write_batch", or NULL if the call
 * has no stack. The caller frees it. */
char *findings_explain_call(const struct profile *profile, const struct row *row,
                            const struct slow_call *call);
