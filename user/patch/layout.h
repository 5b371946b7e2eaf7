/* An area is a memory file that a process maps near the code that is patched. Its children share
 * the file, and other runs of scopetop read it, so this layout changes only with AREA_MAGIC. */
#pragma once

#include <stdint.h>

#define AREA_NAME "scopetop-patches"
#define AREA_PATH "/memfd:" AREA_NAME
#define AREA_MAGIC UINT64_C(0x3168637461707473) /* "stpatch1" */

/* Mapped. The gate is a uprobe's semaphore, on a private page; the rest is code. */
#define AREA_GATE 8
#define AREA_HEADER 0x1000
#define AREA_RUNTIME 0x1040
#define AREA_TRAMPOLINES 0x2000
#define AREA_MAX_BYTES (16 << 20)

/* Not mapped: a byte for each byte of code, which says how deep the stack is there; and the log. */
#define AREA_DEPTHS AREA_MAX_BYTES
#define AREA_LOG (2 * AREA_MAX_BYTES)

/* Written last, and never changed. */
struct area_header {
    uint64_t magic;
    uint64_t address, size; /* of the mapping */
    uint64_t pool;          /* a struct scopetop_pool_, which all areas of a process share */
    uint64_t device, inode; /* of the file that is patched */
    uint32_t flush, event;  /* where in the area the two probes go */
};
