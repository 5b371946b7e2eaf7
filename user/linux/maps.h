/* The files that a process has mapped for execution. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* How the names begin of the pages where the kernel runs probed instructions. */
#define MAPS_PROBES "[uprobes"

struct mapping {
    uint64_t start, end, file_offset;
    uint64_t device, inode; /* together they identify the file */
    char *path;             /* as the process sees it, without " (deleted)" */
    bool writable;
};

/* All zeroes is empty. */
struct maps {
    VEC(struct mapping) mappings; /* by address; a file may have several */
    VEC(struct mapping) special;  /* code without a file, with paths such as "[vdso]" or "" */
    pid_t tid;                    /* the live thread through which they were read */
    char root[32];                /* the way to its root directory: "/proc/12/root" */
};

/* Parses the text of /proc/PID/maps. Lines that make no sense are passed over. */
void maps_parse(const char *text, size_t size, struct maps *maps);

/* A copy without " (deleted)". */
char *maps_copy_path(const char *path);

/* Works after the main thread has exited too. -ESRCH if the process is gone or has no memory. */
int maps_read(pid_t pid, struct maps *maps, struct error *err);

/* Reads every private mapping of the file that `code`, one of `maps`, is of: its data too, and
 * without paths. There are none if the file is no longer there. */
void maps_read_parts(const struct maps *maps, const struct mapping *code, struct maps *parts);

void maps_free(struct maps *maps);

const struct mapping *maps_find_address(const struct maps *maps, uint64_t address);
/* The first mapping of that file, or NULL. */
const struct mapping *maps_find_file(const struct maps *maps, uint64_t device, uint64_t inode);
/* Where a byte of that file's code is in memory, or 0. */
uint64_t maps_address_of(const struct maps *maps, uint64_t device, uint64_t inode,
                         uint64_t file_offset);

/* A descriptor for `path` if that is the file of `mapping`, or -1. */
int maps_open_if_same(const char *path, const struct mapping *mapping);

/* Opens the very file that is mapped, even if it was deleted or replaced, or is in another mount
 * namespace. Returns a descriptor. */
int maps_open_file(const struct maps *maps, const struct mapping *mapping, struct error *err);
