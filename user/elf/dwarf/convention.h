/* The calling conventions: System V for x86-64, AAPCS64, Go's own, and the part of Rust's that
 * does not change between releases. */
#pragma once

#include "elf/dwarf/signature.h"

enum convention {
    CONVENTION_C,
    CONVENTION_GO,
    CONVENTION_RUST,
};

/* The nth register for integer arguments, or REGISTER_NONE if there are fewer. */
uint8_t convention_register(enum arch arch, bool go, size_t nth);
uint8_t convention_result_register(enum arch arch);

/* Locates the result and the parameters by their types, up to the first that leaves it unsure. */
void convention_place(enum arch arch, enum convention convention, struct signature *signature);
