#include "elf/golang.h"

#include <string.h>

#define FLAG_ASSEMBLY 4

/* Little-endian, and 0 past the end: no offset in a damaged table can lead outside it. */
static uint64_t number_at(const struct go_table *table, uint64_t offset, size_t size)
{
    uint64_t number = 0;

    if (offset < table->size && size <= table->size - offset)
        memcpy(&number, table->bytes + offset, size);
    return number;
}

static const char *text_at(const struct go_table *table, uint64_t offset)
{
    if (offset >= table->size || !memchr(table->bytes + offset, 0, table->size - offset))
        return NULL;
    return (const char *)table->bytes + offset;
}

/* Of an address, and of an offset in the list of functions. */
static size_t entry_size(const struct go_table *table)
{
    return table->layout >= GO_1_18 ? 4 : 8;
}

bool go_table_open(const uint8_t *bytes, size_t size, struct go_table *table)
{
    static const uint32_t magics[] = {[GO_1_2] = 0xfffffffb,
                                      [GO_1_16] = 0xfffffffa,
                                      [GO_1_18] = 0xfffffff0,
                                      [GO_1_20] = 0xfffffff1};
    struct go_table found = {.bytes = bytes, .size = size};

    for (enum go_layout layout = GO_1_2; layout <= GO_1_20; layout++)
        if (number_at(&found, 0, 6) == magics[layout])
            found.layout = layout;
    found.quantum = (uint8_t)number_at(&found, 6, 1);
    if (!found.layout || (found.quantum != 1 && found.quantum != 4) || number_at(&found, 7, 1) != 8)
        return false;

    found.functions = 16;
    if (found.layout >= GO_1_16) {
        uint64_t *parts[] = {&found.names, &found.units, &found.files, &found.values,
                             &found.functions};

        for (size_t i = 0; i < 5; i++)
            if ((*parts[i] = number_at(&found, (found.layout >= GO_1_18 ? 32 : 24) + 8 * i, 8)) >=
                size)
                return false;
    }
    uint64_t count = number_at(&found, 8, 8);
    if (!count || count > UINT32_MAX || found.functions >= size ||
        count > (size - found.functions) / (2 * entry_size(&found)))
        return false;
    found.count = (uint32_t)count;
    *table = found;
    return true;
}

static uint64_t entry_vaddr(const struct go_table *table, uint32_t index)
{
    size_t size = entry_size(table);

    return number_at(table, table->functions + 2 * size * index, size) +
           (table->layout >= GO_1_18 ? table->text_vaddr : 0);
}

bool go_function_get(const struct go_table *table, uint32_t index, struct go_function *function)
{
    size_t size = entry_size(table);
    uint64_t record = number_at(table, table->functions + 2 * size * index + size, size);
    uint64_t fields = record + (table->layout >= GO_1_16 ? table->functions : 0) + size;

    *function = (struct go_function){
        .vaddr = entry_vaddr(table, index),
        .name = text_at(table, table->names + number_at(table, fields, 4)),
        .stack_table = (uint32_t)number_at(table, fields + 12, 4),
        .file_table = (uint32_t)number_at(table, fields + 16, 4),
        .line_table = (uint32_t)number_at(table, fields + 20, 4),
        .unit = (uint32_t)number_at(table, fields + 28, 4),
    };
    if (table->layout >= GO_1_18)
        function->assembly =
            number_at(table, fields + (table->layout >= GO_1_20 ? 37 : 33), 1) & FLAG_ASSEMBLY;
    return index < table->count && function->name && *function->name && function->stack_table;
}

bool go_function_find(const struct go_table *table, uint64_t vaddr, struct go_function *function)
{
    uint32_t low = 0, high = table->count;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;

        if (entry_vaddr(table, middle) <= vaddr)
            low = middle + 1;
        else
            high = middle;
    }
    return low && go_function_get(table, low - 1, function);
}

static uint32_t read_varint(const struct go_table *table, uint64_t *offset)
{
    uint32_t number = 0;

    for (unsigned shift = 0; shift < 32; shift += 7) {
        uint32_t byte = (uint32_t)number_at(table, (*offset)++, 1);

        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* A table of values by address is pairs of steps: a zigzag one for the value, then one for the
 * address. Finds the value `distance` bytes into the function; `*end` is where the walk stopped. */
static bool value_at(const struct go_table *table, uint32_t start, uint64_t distance,
                     int32_t *value, uint64_t *end)
{
    uint64_t offset = table->values + start;
    uint32_t sum = UINT32_MAX;

    for (*end = 0; start && *end <= distance;) {
        uint32_t step = read_varint(table, &offset);

        if (!step && *end)
            return false;
        sum += (step >> 1) ^ -(step & 1);
        *end += (uint64_t)read_varint(table, &offset) * table->quantum;
        if (offset > table->size)
            return false;
    }
    *value = (int32_t)sum;
    return start;
}

uint64_t go_function_size(const struct go_table *table, const struct go_function *function)
{
    int32_t value;
    uint64_t size;

    return value_at(table, function->stack_table, INT32_MAX, &value, &size) ? 0 : size;
}

bool go_stack_depth(const struct go_table *table, const struct go_function *function,
                    uint64_t vaddr, int32_t *depth)
{
    uint64_t end;

    return value_at(table, function->stack_table, vaddr - function->vaddr, depth, &end) &&
           *depth >= 0;
}

const char *go_function_source(const struct go_table *table, const struct go_function *function,
                               uint32_t *line)
{
    return go_source_at(table, function, function->vaddr, line);
}

const char *go_source_at(const struct go_table *table, const struct go_function *function,
                         uint64_t vaddr, uint32_t *line)
{
    uint64_t distance = vaddr - function->vaddr;
    int32_t file, number;
    uint64_t end;

    if (table->layout < GO_1_16 || !value_at(table, function->file_table, distance, &file, &end) ||
        !value_at(table, function->line_table, distance, &number, &end) || file < 0 || number < 0)
        return NULL;
    *line = (uint32_t)number;
    uint64_t index = (uint64_t)function->unit + (uint64_t)file;
    return text_at(table, table->files + number_at(table, table->units + 4 * index, 4));
}
