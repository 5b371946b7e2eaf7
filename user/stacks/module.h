/* A file of code that the target has mapped. It is opened when a stack first passes through it. */
#pragma once

#include "linux/maps.h"
#include "stacks/ids.h"
#include "stacks/witnesses.h"
#include "unwind/unwind.h"

struct module;

/* What is at one address of a module. */
struct place {
    uint64_t function_vaddr; /* of the named function, or 0 */
    bool is_probe;           /* the code of a marker follows the frames */
    uint32_t count;
    uint32_t frames[]; /* ids, outermost first */
};

struct module *module_new(const struct mapping *mapping);
/* This process's vDSO, which is that of every 64-bit process. */
struct module *module_new_vdso(void);
void module_free(struct module *module);

const struct mapping *module_identity(const struct module *module);
/* It has been mapped anew: forgets a file that has changed, or could not be opened. */
void module_refresh(struct module *module);

/* `mapping` is where the process has it.
 * Returns 0 once it is open, and the cause of a failure only the first time; 1 after that. */
int module_open(struct module *module, const struct mapping *mapping,
                const pid_t pids[WITNESS_COUNT], struct error *err);
/* Fills in the rules and the address, if the module is open and has code at `file_offset`. */
void module_locate(struct module *module, uint64_t file_offset, struct unwind_code *code);
/* For what module_locate() has found. Valid until the next call. */
const struct place *module_place(struct module *module, uint64_t vaddr, struct ids *ids);
