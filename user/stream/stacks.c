#include "stream/stacks.h"

const char *frame_kind_name(enum frame_kind kind)
{
    static const char *const names[FRAME_KIND_COUNT] = {"native", "jit", "kernel"};

    return names[kind];
}

const char *thread_state_name(enum thread_state state)
{
    static const char *const names[THREAD_STATE_COUNT] = {"cpu", "runqueue", "blocked"};

    return names[state];
}
