/* A function's parameters as they are at its first instruction, and its result as it returns.
 *
 * The calling convention says where they are, unless the compiler was free to depart from it and
 * the locations in DWARF show that it may have. Then only those locations count. */
#pragma once

#include "elf/binary.h"

#include <elfutils/libdw.h>

#define SIGNATURE_MAX_PARAMETERS 32
#define SIGNATURE_MAX_PIECES 16

enum piece_kind {
    PIECE_REGISTER, /* `where` is numbered as in bpf/probe.h */
    PIECE_STACK,    /* `where` is the distance above the canonical frame address */
    PIECE_CONSTANT, /* `where` is the value */
};

/* Some bytes of a value. Those in floating-point registers have no piece. */
struct value_piece {
    enum piece_kind kind;
    uint32_t offset, size;
    int64_t where;
};

struct parameter {
    const char *name; /* or NULL */
    Dwarf_Die entry;  /* has its type */
    bool located;     /* else it is optimised away, or nothing says where it is */
    bool indirect;    /* the one piece holds its address */
    uint32_t piece_count;
    struct value_piece pieces[SIGNATURE_MAX_PIECES];
};

struct signature {
    size_t count;
    struct parameter parameters[SIGNATURE_MAX_PARAMETERS];
    bool has_result;
    bool result_doubtful;    /* the compiler may have dropped it, as no caller uses it */
    struct parameter result; /* only what is in the first register for results */
};

/* `entry` describes the code of `function`. The text lives as long as the entry. */
void signature_read(Dwarf_Die *entry, enum arch arch, const struct binary_function *function,
                    struct signature *out);

/* Whether the symbol is that of a copy for which the compiler may have changed the parameters. */
bool signature_is_of_clone(const struct binary_function *function);

/* Calls `visit` with each parameter's name (or NULL) and type. Returns the result's type, which the
 * caller frees, or NULL if there is no result. */
char *signature_describe(Dwarf_Die *entry,
                         void (*visit)(void *context, const char *name, const char *type),
                         void *context);
