#include "output/list/list.h"

#include "elf/notes/operand.h"
#include "output/table/grid.h"

#include <string.h>

enum table {
    TABLE_SKIPPED = CATALOG_PART_COUNT,
    TABLE_COUNT,
};

struct table_writer {
    FILE *out;
    struct view view;
    const struct binary *binary;
    bool any_file;
    char *unpatchable; /* why no function of the file can be patched, or NULL */
    struct grid grids[TABLE_COUNT];
};

static void *begin(FILE *out, const struct view *view)
{
    struct table_writer writer = {.out = out, .view = *view};

    return mem_copy(&writer, sizeof writer);
}

static void start_file(struct table_writer *writer, const struct binary *binary)
{
    static const struct {
        int table;
        const char *heading;
        bool left;
        uint32_t spare;
    } columns[] = {
        {CATALOG_MARKERS, "MARKER (-m)", true, 0},
        {CATALOG_MARKERS, "KIND", true, 0},
        {CATALOG_MARKERS, "SOURCE", true, 1},
        {CATALOG_MARKERS, "KEYS", true, 0},
        {CATALOG_USDT, "USDT (-u)", true, 0},
        {CATALOG_USDT, "ARGS", false, 0},
        {CATALOG_USDT, "PROBES", true, 0},
        {CATALOG_FUNCTIONS, "FUNCTION (-f)", true, 0},
        {CATALOG_FUNCTIONS, "BYTES", false, 2},
        {CATALOG_FUNCTIONS, "SITES", false, 3},
        {CATALOG_FUNCTIONS, "PATCH", true, 2},
        {CATALOG_FUNCTIONS, "SOURCE", true, 1},
        {CATALOG_FUNCTIONS, "PARAMETERS AND NOTE", true, 0},
        {TABLE_SKIPPED, "CANNOT BE TRACED", true, 0},
        {TABLE_SKIPPED, "SOURCE", true, 1},
        {TABLE_SKIPPED, "BECAUSE", true, 0},
    };
    AUTO_FREE char *path = text_clean(binary_path(binary));

    fprintf(writer->out, "%s%s%s%s\n", writer->any_file ? "\n" : "", GRID_BOLD(&writer->view), path,
            GRID_PLAIN(&writer->view));
    writer->any_file = true;
    writer->binary = binary;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        writer->grids[i] = (struct grid){.view = &writer->view};
    for (size_t i = 0; i < ARRAY_LEN(columns); i++)
        grid_add_column(&writer->grids[columns[i].table], columns[i].heading, columns[i].left,
                        columns[i].spare);
}

static void drop_empty_columns(struct grid *grid)
{
    for (size_t column = 1; column < grid->columns.count; column++) {
        bool empty = true;

        for (size_t at = column; empty && at < grid->cells.count; at += grid->columns.count)
            empty = !*grid->cells.items[at];
        grid->columns.items[column].dropped = empty;
    }
}

static void finish_file(struct table_writer *writer)
{
    for (size_t i = 0; writer->binary && i < TABLE_COUNT; i++) {
        drop_empty_columns(&writer->grids[i]);
        grid_write(&writer->grids[i], writer->out);
        grid_free(&writer->grids[i]);
        if (i == CATALOG_FUNCTIONS && writer->unpatchable)
            grid_write_note(&writer->view, writer->out, "None can be patched: %s.",
                            writer->unpatchable);
    }
    free(writer->unpatchable);
    writer->unpatchable = NULL;
}

/* Takes `raw` over. */
static void add_raw(struct grid *grid, char *raw)
{
    grid_take(grid, text_clean(raw));
    free(raw);
}

static char *join(const char *const *texts, size_t count)
{
    char *joined = mem_strdup("");

    for (size_t i = 0; i < count; i++) {
        char *longer = mem_printf("%s%s%s", joined, i ? ", " : "", texts[i]);

        free(joined);
        joined = longer;
    }
    return joined;
}

static char *source_of(const struct scope_info *info)
{
    if (!info->source_file)
        return mem_strdup("");
    return mem_printf("%s:%u", basename(info->source_file), info->source_line);
}

/* (int id, const char *path) -> int */
static void write_signature(FILE *out, const struct catalog_entry *entry)
{
    fputc('(', out);
    vec_each (parameter, &entry->parameters) {
        const char *type = parameter->type;
        bool apart = parameter->name && *type && !strchr("*&", type[strlen(type) - 1]);

        fprintf(out, "%s%s%s%s", parameter == entry->parameters.items ? "" : ", ", type,
                apart ? " " : "", parameter->name ? parameter->name : "");
    }
    fprintf(out, ")%s%s", entry->result_type ? " -> " : "",
            entry->result_type ? entry->result_type : "");
}

static char *function_note(const struct catalog_entry *entry)
{
    char *text = NULL;
    size_t size;

    if (!entry->has_signature && !entry->info->note && !entry->aliases.count)
        return mem_strdup("");
    FILE *out = open_memstream(&text, &size);
    if (!out)
        abort();
    if (entry->has_signature)
        write_signature(out, entry);
    if (entry->info->note)
        fprintf(out, "%s%s", ftell(out) ? "; " : "", entry->info->note);
    for (size_t i = 0; i < entry->aliases.count; i++)
        fprintf(out, "%s%s",
                i            ? ", "
                : ftell(out) ? "; also named "
                             : "also named ",
                entry->aliases.items[i]);
    fclose(out);
    return text;
}

static void add_entry(void *context, const struct binary *binary, const struct catalog_entry *entry)
{
    struct table_writer *writer = context;
    const struct scope_info *info = entry->info;

    if (binary != writer->binary) {
        finish_file(writer);
        start_file(writer, binary);
    }
    struct grid *grid = &writer->grids[entry->reason ? (int)TABLE_SKIPPED : (int)entry->part];
    add_raw(grid, mem_printf("%s%s%s", info->category ? info->category : "",
                             info->category ? ":" : "", info->name));
    if (entry->reason) {
        add_raw(grid, source_of(info));
        add_raw(grid, mem_strdup(entry->reason->text));
    } else if (entry->part == CATALOG_MARKERS) {
        grid_add(grid, info->kind == SCOPE_MARKER ? "scope" : scope_kind_name(info->kind));
        add_raw(grid, source_of(info));
        add_raw(grid, join(info->arg_names, info->arg_count));
    } else if (entry->part == CATALOG_USDT) {
        grid_add(grid, text_count(entry->operands ? operand_count(entry->operands) : 0).text);
        add_raw(grid, info->kind == SCOPE_INSTANT ? mem_strdup("no partner: counted, not timed")
                                                  : join(entry->probes.items, entry->probes.count));
    } else {
        grid_add(grid, entry->site_count ? text_count(entry->function->size).text : "-");
        grid_add(grid, entry->site_count ? text_count(entry->site_count).text : "-");
        if (entry->file_unpatchable && !writer->unpatchable)
            writer->unpatchable = text_clean(entry->unpatchable->text);
        grid_add(grid, entry->file_unpatchable ? "no"
                       : entry->unpatchable    ? entry->unpatchable->text
                       : entry->patch_known    ? "yes"
                                               : "-");
        add_raw(grid, source_of(info));
        add_raw(grid, function_note(entry));
    }
}

static void end(void *writer, const struct warning_list *warnings)
{
    (void)warnings;
    finish_file(writer);
    free(writer);
}

const struct list_format list_table_format = {begin, add_entry, end};
