/* The types of DWARF, as far as reading a value needs them. A type is its entry; void has none. */
#pragma once

#include "base/vec.h"
#include "bpf/probe.h"

#include <elfutils/libdw.h>
#include <stdbool.h>

/* The type of a variable, a member or a function's result, or what a pointer or an array holds.
 * Without typedefs and qualifiers. False for void. */
bool type_of(Dwarf_Die *owner, Dwarf_Die *type);
/* The same as it was declared: "const char *". The caller frees it. */
char *type_name_of(Dwarf_Die *owner);
/* Whether the owner's type is qualified so, under any typedefs. */
bool type_is_const(Dwarf_Die *owner);

bool type_is_pointer(Dwarf_Die *type); /* or a reference */
bool type_is_record(Dwarf_Die *type);  /* a struct, class or union */
bool type_is_char(Dwarf_Die *type);
bool type_size(Dwarf_Die *type, uint64_t *size);
/* Sets the size and format. False for anything but one number or pointer of up to 8 bytes. */
bool type_scalar(Dwarf_Die *type, struct operand *operand);

/* Replaces a record that is only declared here by its definition in another unit. False if there is
 * none. */
bool type_complete(Dwarf_Die *type);

struct type_member {
    const char *name;
    Dwarf_Die entry;
    uint64_t offset;
    uint8_t shift, bits; /* of a bit-field, within the byte at `offset` and those after it */
};

struct type_members {
    VEC(struct type_member) all;
};

/* Adds a record's own members, then those of its bases. Anonymous members are opened up. False if
 * some could not be placed, as in a virtual base. */
bool type_list_members(Dwarf_Die *record, struct type_members *out);
void type_members_free(struct type_members *members);

/* An attribute that is a number, also where the entry only refers to one that has it. */
uint64_t entry_number(Dwarf_Die *entry, unsigned attribute, uint64_t otherwise);
/* The entry's own DW_AT_const_value, if that is a number. */
bool entry_constant(Dwarf_Die *entry, int64_t *value);
/* The entry that an inlined or out-of-line copy is a copy of, or the entry itself. */
Dwarf_Die entry_origin(Dwarf_Die entry);

/* NOLINTBEGIN(bugprone-macro-parentheses): `child` is declared */
#define entry_each_child(child, parent)                                                            \
    for (Dwarf_Die child, *more_##child = dwarf_child(parent, &child) ? NULL : &child;             \
         more_##child; more_##child = dwarf_siblingof(&child, &child) ? NULL : &child)
/* NOLINTEND(bugprone-macro-parentheses) */
