#include "elf/dwarf/sections.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

/* ELFCOMPRESS_ZSTD of the generic ABI. libdw knows it from 0.189, and only if it was built to. */
#define COMPRESSED_BY_ZSTD 2

static void unpack_zstd(struct dwarf_sections *sections, Elf_Scn *section)
{
    GElf_Shdr header;
    GElf_Chdr compression;

    if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED) ||
        !gelf_getchdr(section, &compression) || compression.ch_type != COMPRESSED_BY_ZSTD ||
        compression.ch_size > UINT32_MAX)
        return;
    Elf_Data *data = elf_getdata(section, NULL);
    void *bytes = mem_resize(NULL, compression.ch_size + 1, 1);

    vec_push(&sections->unpacked, bytes);
    if (ZSTD_decompress(bytes, compression.ch_size, (const char *)data->d_buf + sizeof compression,
                        data->d_size - sizeof compression) != compression.ch_size)
        return;
    data->d_buf = bytes;
    data->d_size = compression.ch_size;
    data->d_type = ELF_T_BYTE;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    gelf_update_shdr(section, &header);
}

static bool is_packed(Elf *elf)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_COMPRESSED))
            return true;
    return false;
}

/* libdw unpacks every section that it finds. */
static void hide_sections(Elf *elf, const char *prefix)
{
    GElf_Shdr header;
    size_t names;

    if (elf_getshdrstrndx(elf, &names))
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;

        if (name && !strncmp(name, prefix, strlen(prefix))) {
            header.sh_type = SHT_NOBITS;
            header.sh_flags = 0;
            gelf_update_shdr(section, &header);
        }
    }
}

/* ---- The files that DWARF names. libdw opens them by itself, whatever they are. ---- */

/* Takes over `path`. */
static bool is_special(char *path)
{
    struct stat status;
    bool special = !stat(path, &status) && !S_ISREG(status.st_mode);

    free(path);
    return special;
}

/* Each place where libdw may look. */
static bool leads_to_special(const char *folder, const char *directory, const char *name)
{
    if (*name == '/')
        return is_special(mem_strdup(name));
    return is_special(mem_printf("%s/%s", folder, name)) ||
           (directory &&
            is_special(mem_printf("%s/%s/%s", *directory == '/' ? "" : folder, directory, name)));
}

static const char *text_of(Dwarf_Die *unit, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr(unit, name, &attribute));
}

/* With no `folder`, whether it names a .dwo at all. */
static bool names_special_dwo(Dwarf *dwarf, const char *folder)
{
    Dwarf_Die unit;
    uint8_t type;

    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, NULL) == 0;) {
        if (type != DW_UT_skeleton || !unit.addr)
            continue;
        const char *name = text_of(&unit, DW_AT_dwo_name) ?: text_of(&unit, DW_AT_GNU_dwo_name);
        if (!folder || (name && leads_to_special(folder, text_of(&unit, DW_AT_comp_dir), name)))
            return true;
    }
    return false;
}

const char *dwarf_sections_shared_file(Dwarf *dwarf)
{
    const char *name;
    const void *build_id;

    return dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &build_id) > 0 ? name : NULL;
}

static bool names_special_file(Dwarf *dwarf, int fd)
{
    AUTO_FREE char *link = mem_printf("/proc/self/fd/%d", fd);
    AUTO_FREE char *path = realpath(link, NULL);
    const char *folder = path ? dirname(path) : "", *shared = dwarf_sections_shared_file(dwarf);

    if (shared && leads_to_special(folder, NULL, shared))
        return true;
    /* A file of dwz names no others. */
    Dwarf *other = shared ? dwarf_getalt(dwarf) : NULL;
    return (other && (dwarf_sections_shared_file(other) || names_special_dwo(other, NULL))) ||
           names_special_dwo(dwarf, folder);
}

struct dwarf_sections dwarf_sections_open(int fd, bool with_locations)
{
    struct dwarf_sections sections = {.elf = elf_begin(fd, ELF_C_READ_MMAP, NULL)};

    /* Packed bytes that are mapped would stay in memory, and could not be replaced. */
    if (sections.elf && is_packed(sections.elf)) {
        elf_end(sections.elf);
        sections.elf = elf_begin(fd, ELF_C_READ, NULL);
    }
    if (!sections.elf)
        return sections;
    if (!with_locations)
        hide_sections(sections.elf, ".debug_loc");
    for (Elf_Scn *section = NULL; (section = elf_nextscn(sections.elf, section));)
        unpack_zstd(&sections, section);
    sections.dwarf = dwarf_begin_elf(sections.elf, DWARF_C_READ, NULL);
    if (sections.dwarf && names_special_file(sections.dwarf, fd)) {
        dwarf_end(sections.dwarf);
        sections.dwarf = NULL;
    }
    return sections;
}

void dwarf_sections_close(struct dwarf_sections *sections)
{
    dwarf_end(sections->dwarf);
    elf_end(sections->elf);
    vec_each (bytes, &sections->unpacked)
        free(*bytes);
    vec_free(&sections->unpacked);
}
