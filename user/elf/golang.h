/* Go's table of functions (.gopclntab), which survives stripping. Reads bytes and opens nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum go_layout {
    GO_NONE,
    GO_1_2,
    GO_1_16,
    GO_1_18,
    GO_1_20,
};

struct go_table {
    const uint8_t *bytes;
    size_t size;
    enum go_layout layout;
    uint32_t count;
    uint8_t quantum;     /* the size of the smallest instruction */
    uint64_t text_vaddr; /* from Go 1.18, where entries count from; the caller sets it */
    uint64_t names, units, files, values, functions; /* offsets of its parts */
};

/* Offset of the header's pointer to the text, which may need relocating, and may be 0. */
#define GO_TEXT_POINTER 24

struct go_function {
    uint64_t vaddr;
    const char *name;
    bool assembly; /* known from Go 1.18 */
    uint32_t stack_table, file_table, line_table, unit;
};

bool go_table_open(const uint8_t *bytes, size_t size, struct go_table *table);

/* These fail for a damaged entry, and for a C function that was linked in. */
bool go_function_get(const struct go_table *table, uint32_t index, struct go_function *function);
bool go_function_find(const struct go_table *table, uint64_t vaddr, struct go_function *function);

/* Without padding. 0 if the table is damaged. */
uint64_t go_function_size(const struct go_table *table, const struct go_function *function);
/* How far the stack pointer is below its value at the entry. */
bool go_stack_depth(const struct go_table *table, const struct go_function *function,
                    uint64_t vaddr, int32_t *depth);
/* The file where the function starts, or NULL. */
const char *go_function_source(const struct go_table *table, const struct go_function *function,
                               uint32_t *line);

/* The same for any of its instructions. */
const char *go_source_at(const struct go_table *table, const struct go_function *function,
                         uint64_t vaddr, uint32_t *line);
