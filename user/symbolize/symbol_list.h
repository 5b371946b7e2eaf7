/* Names by address, from the lines of a JIT's perf map or of /proc/kallsyms. Lines that make no
 * sense are passed over. Where ranges overlap, the later line wins. All zeroes is empty. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

#define SYMBOL_LIST_MAX_COUNT 500000
#define SYMBOL_LIST_MAX_TEXT (32 << 20)
#define SYMBOL_LIST_MAX_NAME 255 /* longer ones are cut */

enum symbol_format {
    SYMBOLS_PERF_MAP, /* START SIZE NAME */
    SYMBOLS_KERNEL,   /* START TYPE NAME [MODULE] */
};

struct listed_symbol {
    uint64_t start;
    uint32_t size; /* 0 for the kernel's, which reach to the next one */
    uint32_t name; /* in `text`, which is in the order of the lines */
};

struct symbol_list {
    VEC(struct listed_symbol) symbols;
    size_t sorted; /* how many are */
    VEC(char) text;
    bool full; /* lines were left out */
};

/* Adds the whole lines, and returns how many bytes they take. */
size_t symbol_list_add(struct symbol_list *list, enum symbol_format format, const char *text,
                       size_t size);
/* NULL if there is none. Valid until the next addition. */
const char *symbol_list_find(struct symbol_list *list, uint64_t address);
void symbol_list_free(struct symbol_list *list);
