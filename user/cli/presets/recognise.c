#include "cli/presets/recognise.h"

#include "cli/naming/in_path.h"
#include "elf/notes/probe_notes.h"
#include "linux/maps.h"
#include "linux/process_table.h"
#include "plan/explain/catalog.h"

#include <fcntl.h>
#include <string.h>

static void note_traceable(void *context, const struct catalog_entry *entry)
{
    *(bool *)context |= !entry->reason;
}

/* A build may lack the USDT probes, and then the run would fail. */
static bool fits(const struct preset *preset, struct binary *binary)
{
    uint64_t value;

    vec_each (symbol, &preset->symbols)
        if (!binary_find_symbol(binary, *symbol, &value))
            return false;
    vec_each (selector, &preset->selection.selectors) {
        bool found = selector->kind != SELECT_USDT;

        if (!found)
            catalog_visit(binary, selector->text,
                          (struct catalog_visitor){&found, note_traceable, .hasty = true});
        if (!found)
            return false;
    }
    return preset->symbols.count > 0;
}

static bool has_markers(struct binary *binary)
{
    struct markers markers = binary_read_markers(binary);
    bool any = markers.sites.count > 0;

    vec_free(&markers.sites);
    return any;
}

static int open_mapped(const struct maps *maps, const struct mapping *mapping, struct binary **out,
                       struct error *err)
{
    int fd = maps_open_file(maps, mapping, err);

    return fd < 0 ? fd : binary_open(fd, mapping->path, maps->root, out, err);
}

static bool fits_library(const struct preset *preset, const struct maps *maps)
{
    vec_each (mapping, &maps->mappings) {
        struct binary *binary;
        struct error err;

        if (!preset->library ||
            strncmp(basename(mapping->path), preset->library, strlen(preset->library)) != 0)
            continue;
        if (open_mapped(maps, mapping, &binary, &err) < 0)
            continue;
        bool found = fits(preset, binary);
        binary_free(binary);
        if (found)
            return true;
    }
    return false;
}

/* Frees `program`. */
static struct preset *recognise(const struct preset_shelf *shelf, struct binary *program,
                                const struct maps *maps)
{
    struct preset *found = NULL;

    vec_each (preset, &shelf->presets)
        if (!found && (fits(preset, program) || fits_library(preset, maps)))
            found = preset;
    if (found && has_markers(program))
        found = NULL;
    binary_free(program);
    return found;
}

struct preset *recognise_process(const struct preset_shelf *shelf, pid_t pid)
{
    AUTO(maps_free) struct maps maps = {0};
    AUTO_FREE char *path = process_program(pid);
    struct binary *program;
    struct error err;

    if (maps_read(pid, &maps, &err) < 0)
        return NULL;
    vec_each (mapping, &maps.mappings)
        if (strcmp(mapping->path, path) == 0 && open_mapped(&maps, mapping, &program, &err) == 0)
            return recognise(shelf, program, &maps);
    return NULL;
}

struct preset *recognise_command(const struct preset_shelf *shelf, const char *command)
{
    AUTO_FREE char *path = strchr(command, '/') ? realpath(command, NULL) : in_path_find(command);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    struct binary *program;
    struct error err;

    if (fd < 0 || binary_open(fd, path, "", &program, &err) < 0)
        return NULL;
    return recognise(shelf, program, &(struct maps){0});
}
