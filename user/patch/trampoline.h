/* Builds the code that a patch leads to, and the patch's own bytes. Touches no process.
 *
 * A trampoline appends a record for each site on its instruction, if the area's gate is open, and
 * then carries out the instruction. It changes no register, no flag and nothing in the red zone,
 * and leaves no return address of its own for the program to meet. */
#pragma once

#include "base/vec.h"
#include "bpf/probe.h"
#include "code/patch/form.h"
#include "code/patch/relocate.h"

#define PATCH_MAX_BYTES 6
/* In place of a depth: the instruction has been carried out. */
#define DEPTH_PAST 0xff

struct trampoline_site {
    uint64_t id; /* word 1 of its records, without the low 16 bits */
    const struct probe_spec *spec;
};

struct trampoline_request {
    uint64_t address; /* of the instruction */
    const uint8_t *instruction;
    struct code_patch patch;
    const struct trampoline_site *sites; /* in the order of firing */
    size_t site_count;
    uint64_t area, at; /* the addresses of the area and of the trampoline */
};

/* All zeroes is empty. */
struct trampoline {
    VEC(uint8_t) code;
    VEC(uint8_t) depths; /* for each byte: how many words it has on the stack there */
};

/* Whether a trampoline can do what this spec asks. */
bool trampoline_takes(const struct probe_spec *spec);

/* False if something is out of a jump's reach. Free the trampoline either way. */
bool trampoline_build(const struct trampoline_request *request, struct trampoline *out);
void trampoline_free(struct trampoline *trampoline);

struct patch_bytes {
    uint8_t size;
    uint8_t site[PATCH_MAX_BYTES];
    uint8_t hop[JUMP_BYTES]; /* for PATCH_HOP */
};

/* How many bytes a patch changes at its instruction. */
uint8_t patch_size(struct code_patch patch);
/* The bytes that lead from the instruction at `address` to `trampoline`; false if none can. */
bool patch_encode(struct code_patch patch, uint64_t address, uint64_t trampoline,
                  struct patch_bytes *out);
