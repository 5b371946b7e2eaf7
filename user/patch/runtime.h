/* The routine that every trampoline calls to append a record. It is copied to AREA_RUNTIME.
 *
 * It takes word 1 in rcx, word 2 in rsi, and further words above its return address. It changes no
 * register and no flag, makes no system call, and keeps its own values in the red zone, so its
 * return address is always on top of the stack. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct runtime {
    const uint8_t *code;
    size_t size;           /* 0 on another architecture */
    uint32_t flush, event; /* offsets of the nops for PROBE_FLUSH and PROBE_MARKER */
};

struct runtime runtime_get(void);
