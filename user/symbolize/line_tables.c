#include "symbolize/line_tables.h"

#include "base/macros.h"
#include "base/vec.h"
#include "elf/dwarf/types.h"

#include <dwarf.h>
#include <string.h>

#define MOST_READER_ROWS 15000

/* Holds up to the next row. */
struct line_row {
    uint64_t vaddr;
    uint32_t line;
    uint32_t file; /* 1 + its number; 0 where there is no code */
};

struct line_table {
    VEC(const char *) files;
    size_t count;
    struct line_row *rows;
};

static const char *keep_name(struct line_tables *lines, const char *name)
{
    if (!name)
        return NULL;
    size_t length = strlen(name);
    uint64_t hash = map_hash(MAP_HASH_START, name, length);

    if (!map_get(&lines->files, hash, length))
        map_put(&lines->files, hash, length, mem_strdup(name));
    return map_get(&lines->files, hash, length);
}

static void copy_rows(struct line_table *table, Dwarf_Lines *rows, size_t count)
{
    table->rows = mem_alloc(count + 1, sizeof *table->rows);
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        Dwarf_Files *files;
        Dwarf_Addr vaddr;
        size_t file;
        bool ends;
        int line;

        if (dwarf_lineaddr(row, &vaddr) || dwarf_lineno(row, &line) ||
            dwarf_lineendsequence(row, &ends) || dwarf_line_file(row, &files, &file))
            continue;
        struct line_row new = {vaddr, (uint32_t)line, ends ? 0 : (uint32_t)file + 1};

        /* Of the rows for one address the last holds, and one that changes nothing is needless. */
        if (table->count && table->rows[table->count - 1].vaddr == new.vaddr)
            table->count--;
        const struct line_row *last = table->count ? &table->rows[table->count - 1] : NULL;
        if (!last || last->line != new.line || last->file != new.file)
            table->rows[table->count++] = new;
    }
    table->rows = mem_resize(table->rows, table->count + 1, sizeof *table->rows);
}

static struct line_table *read_table(struct line_tables *lines, Dwarf_Die *unit)
{
    struct line_table *table = mem_alloc(1, sizeof *table);
    Dwarf_Files *files;
    Dwarf_Lines *rows;
    size_t file_count, count;

    if (!lines->reader || lines->reader_rows > MOST_READER_ROWS) {
        dwarf_end(lines->reader);
        lines->reader =
            dwarf_begin_elf(dwarf_getelf(dwarf_cu_getdwarf(unit->cu)), DWARF_C_READ, NULL);
        lines->reader_rows = 0;
    }
    Dwarf_Off offset = entry_number(unit, DW_AT_stmt_list, UINT64_MAX), next;
    if (offset == UINT64_MAX || dwarf_next_lines(lines->reader, offset, &next, &(Dwarf_CU *){NULL},
                                                 &files, &file_count, &rows, &count))
        return table;
    for (size_t i = 0; i < file_count; i++)
        vec_push(&table->files, keep_name(lines, dwarf_filesrc(files, i, NULL, NULL)));
    copy_rows(table, rows, count);
    lines->reader_rows += count;
    return table;
}

static const struct line_table *table_of(struct line_tables *lines, Dwarf_Die *unit)
{
    if (!map_get(&lines->tables, (uintptr_t)unit->addr, 0))
        map_put(&lines->tables, (uintptr_t)unit->addr, 0, read_table(lines, unit));
    return map_get(&lines->tables, (uintptr_t)unit->addr, 0);
}

const char *line_tables_file(struct line_tables *lines, Dwarf_Die *unit, uint64_t number)
{
    const struct line_table *table = table_of(lines, unit);

    return number < table->files.count ? table->files.items[number] : NULL;
}

const char *line_tables_find(struct line_tables *lines, Dwarf_Die *unit, uint64_t vaddr,
                             uint32_t *line)
{
    const struct line_table *table = table_of(lines, unit);
    size_t low = 0, high = table->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (table->rows[middle].vaddr <= vaddr)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low || !table->rows[low - 1].file)
        return NULL;
    *line = table->rows[low - 1].line;
    return line_tables_file(lines, unit, table->rows[low - 1].file - 1);
}

void line_tables_free(struct line_tables *lines)
{
    map_each (entry, &lines->tables) {
        struct line_table *table = entry->value;

        vec_free(&table->files);
        free(table->rows);
    }
    map_free_values(&lines->tables);
    map_free_values(&lines->files);
    dwarf_end(lines->reader);
    *lines = (struct line_tables){0};
}
