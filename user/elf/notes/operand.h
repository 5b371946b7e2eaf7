/* The operands of a USDT note: assembler text such as "-4@%eax 8@40+state(%rip)". Opens nothing. */
#pragma once

#include "bpf/probe.h"
#include "elf/binary.h"

struct operand_context {
    enum arch arch;
    uint64_t site_vaddr; /* where the probe goes; symbols are found from there */
    uint64_t tls_size;
    void *context;
    bool (*symbol)(void *context, const char *name, uint64_t *value);
};

size_t operand_count(const char *operands);

/* Parses only operand number `index`, so that no other can fail it. Returns 0 or -EINVAL. */
int operand_parse(const char *operands, size_t index, const struct operand_context *context,
                  struct operand *out, struct error *err);
