/* The kernel's part of a stack. */
#pragma once

#include "bpf/sample.h"
#include "stacks/ids.h"
#include "symbolize/kernel.h"
#include "symbolize/symbol_list.h"

/* All zeroes knows no names. */
struct kernel_frames {
    struct symbol_list symbols;
    struct map known; /* by address */
};

void kernel_frames_load(struct kernel_frames *frames);
/* False if the kernel keeps its addresses from this user. */
bool kernel_frames_have_names(const struct kernel_frames *frames);
void kernel_frames_free(struct kernel_frames *frames);

/* Without names it has no frames, and says nothing. */
struct kernel_path kernel_frames_path(struct kernel_frames *frames, const struct capture *capture);
uint32_t kernel_frames_id(struct kernel_frames *frames, uint64_t address, struct ids *ids);
