/* USDT notes (.note.stapsdt), and how their names pair. Reads bytes and opens nothing. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

/* The text points into the section. */
struct usdt_note {
    const char *provider, *name, *operands;
    uint64_t vaddr, semaphore_vaddr; /* 0 for no semaphore */
};

struct usdt_notes {
    VEC(struct usdt_note) all;
};

/* Adds the intact notes, in order of provider, name and address, each once. `base_vaddr` is where
 * .stapsdt.base is, or 0; a file that was moved after linking has its addresses corrected by it. */
void usdt_parse_notes(const uint8_t *bytes, size_t size, uint64_t base_vaddr,
                      struct usdt_notes *out);

/* What one note is to the scope that it belongs to. */
struct usdt_role {
    size_t stem_length; /* of x in x__start, or the whole name if it has no such ending */
    bool begins, ends;  /* neither, if it has no partner */
    bool nests;
};

struct usdt_role usdt_role_of(const struct usdt_notes *notes, const struct usdt_note *note);

/* Whether <scopetop.h> made it. */
bool usdt_is_marker(const struct usdt_note *note);

/* What -u calls its scope: provider:stem. The caller frees it. */
char *usdt_scope_name(const struct usdt_note *note, const struct usdt_role *role);
