/* Makes and undoes the patches of one area in one process. It goes by the bytes that it finds
 * there, and leaves alone any that are neither the file's nor a logged patch's. The area must be
 * locked. */
#pragma once

#include "base/map.h"
#include "linux/maps.h"
#include "patch/area.h"

struct editor {
    struct area *area;
    const struct maps *maps;
    int memory;
    int code_fd;       /* the patched file; not owned */
    struct map *pages; /* copies of those that have been read, or NULL to keep none */
};

/* False if the process has gone, or runs another program now. Close the editor either way. */
bool editor_open(struct editor *editor, struct area *area, const struct maps *maps, int code_fd);
/* The same question, later. */
bool editor_is_current(const struct editor *editor);
void editor_close(struct editor *editor);

enum instruction_state {
    INSTRUCTION_INTACT,
    INSTRUCTION_PROBED, /* a breakpoint, and otherwise the file's bytes */
    INSTRUCTION_PATCHED,
    INSTRUCTION_ALTERED,
};

/* Sets `*entry` for INSTRUCTION_PATCHED. */
enum instruction_state editor_inspect(const struct editor *editor, uint64_t address, uint8_t size,
                                      uint32_t *entry);

/* In a copy of some code, gives each patch and hop the file's bytes. Needs no lock. */
void editor_hide_patches(const struct editor *editor, uint64_t address, uint8_t *bytes,
                         size_t size);

/* Mends a patch whose first byte a uprobe has replaced. Not for a process under a debugger. */
void editor_uncover(const struct editor *editor, uint64_t address);

/* Puts the entry's patch over an instruction that is not INSTRUCTION_ALTERED. A breakpoint there
 * must be a uprobe of the caller's. False if its padding is taken, or breakpoints hem it in. */
bool editor_plant(const struct editor *editor, uint32_t entry);
/* For an entry that is in place. Leaves its hop, where a thread may be. */
bool editor_withdraw(const struct editor *editor, uint32_t entry);

struct sweep {
    size_t restored, erased_hops;
    size_t held;  /* left for another tracer, which is using them */
    size_t stuck; /* left because of a breakpoint */
    size_t hops;  /* left in padding, where a thread may yet come */
};

/* Undoes every patch that no other tracer holds, and adds to `sweep`. `parks_handlers` tells
 * whether a signal's frame may lie on a stack that no thread is on. */
void editor_sweep(const struct editor *editor, pid_t pid,
                  bool (*parks_handlers)(const struct maps *maps), struct sweep *sweep);
