/* The functions that must be left alone, known by name where nothing in their code shows it. */
#pragma once

#include "code/refusal.h"

#include <stdint.h>

enum special_flag {
    SPECIAL_NEVER_CALLED = 1 << 0,
    SPECIAL_TRAMPOLINE = 1 << 1,
    SPECIAL_THUNK = 1 << 2,
    SPECIAL_RETURNS_TWICE = 1 << 3,
    SPECIAL_SWITCHES_STACK = 1 << 4,
    SPECIAL_THREAD_ROOT = 1 << 5, /* safe to probe, but open for as long as its thread lives */
};

/* The flags of the function with this symbol: 0 for nearly all. */
uint32_t special_function(const char *symbol);

/* Why a function with these flags cannot be probed, or NULL. */
const struct refusal *special_refusal(uint32_t flags);
