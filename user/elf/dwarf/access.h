/* From a parameter and a path such as ->cmd->name to the loads that read it. */
#pragma once

#include "bpf/probe.h"
#include "elf/dwarf/signature.h"

/* One operand of bpf/probe.h, with the pointers that it follows. */
struct access {
    struct operand operand; /* its base may be REGISTER_FRAME */
    uint32_t hop_count;
    int32_t hops[PROBE_MAX_HOPS];
    uint16_t text_limit;
};

struct value_access {
    struct access value;
    struct access length;  /* of an OPERAND_SIZED_STRING */
    Dwarf_Die enumeration; /* its type if it is one, else all zeroes */
    bool constant_text;    /* text that the function may not change, so that it is no buffer */
};

enum access_wish {
    ACCESS_AS_DECLARED, /* text for `char *`, arrays of char and the known types of strings */
    ACCESS_NUMBER,
    ACCESS_TEXT,
};

struct access_step {
    const char *field; /* or NULL for an element */
    size_t length;     /* of `field` */
    uint64_t index;
};

/* Reads `.field`, `->field` or `[index]` and returns what follows it, or NULL if there is none. */
const char *access_next_step(const char *steps, struct access_step *step);

/* `steps` may be empty. A dot follows a pointer too. The error reads on from the function's name.
 */
int access_resolve(const struct parameter *root, const char *steps, enum access_wish wish,
                   struct value_access *out, struct error *err);

/* The number, as text, of one of an enumeration's names, which may be qualified as in State::Idle.
 * The caller frees it. NULL, with the names in `err`, if there is no such one. */
char *access_enumerator(Dwarf_Die *enumeration, const char *name, struct error *err);
