#include "elf/notes/probe_notes.h"

#include "elf/relocations_private.h"

#include <string.h>

#define X86_PAGE_BYTES 4096

static const char nop10[] = "\x66\x2e\x0f\x1f\x84\0\0\0\0\0";

static bool has_code(const struct binary *binary, uint64_t vaddr, const char *code, size_t size)
{
    size_t room;
    const uint8_t *bytes = binary_bytes(binary, vaddr, &room);

    return binary_is_code(binary, vaddr) && room >= size && memcmp(bytes, code, size) == 0;
}

bool binary_is_on_long_nop(const struct binary *binary, const struct usdt_note *note)
{
    return binary->arch == ARCH_X86_64 && (has_code(binary, note->vaddr, "\x0f\x1f\x44\0\0", 5) ||
                                           has_code(binary, note->vaddr, nop10, sizeof nop10 - 1));
}

/* A note whose function the linker dropped is left with its offset in that function, which may
 * fall in a segment that holds both the file's headers and its code. */
static bool is_live(const struct binary *binary, const struct usdt_note *note)
{
    uint64_t vaddr = note->vaddr;
    GElf_Shdr header;

    if (binary->arch == ARCH_X86_64
            ? !has_code(binary, vaddr, "\x90", 1) && !binary_is_on_long_nop(binary, note)
            : vaddr % 4 || !has_code(binary, vaddr, "\x1f\x20\x03\xd5", 4))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) &&
            vaddr - header.sh_addr < header.sh_size)
            return true;
    return false;
}

const struct usdt_notes *binary_usdt_notes(struct binary *binary)
{
    struct usdt_notes *notes = &binary->notes;
    GElf_Shdr header;
    size_t kept = 0;

    if (binary->notes_loaded)
        return notes;
    binary->notes_loaded = true;
    uint64_t base_vaddr = file_section(binary->elf, ".stapsdt.base", &header) ? header.sh_addr : 0;
    const Elf_Data *data = file_section(binary->elf, ".note.stapsdt", NULL);
    if (data)
        usdt_parse_notes(data->d_buf, data->d_size, base_vaddr, notes);
    vec_each (note, &notes->all)
        if (is_live(binary, note))
            notes->all.items[kept++] = *note;
    notes->all.count = kept;
    return notes;
}

bool binary_has_long_nop(const struct binary *binary, const struct usdt_note *note)
{
    return binary->arch == ARCH_X86_64 &&
           (note->vaddr + 1) % X86_PAGE_BYTES + sizeof nop10 - 1 <= X86_PAGE_BYTES &&
           has_code(binary, note->vaddr + 1, nop10, sizeof nop10 - 1);
}

bool binary_semaphore_offset(const struct binary *binary, const struct usdt_note *note,
                             uint64_t *file_offset)
{
    const struct segment *segment = file_segment(binary, note->semaphore_vaddr);

    return segment && (segment->flags & PF_W) && note->semaphore_vaddr % 2 == 0 &&
           binary_offset_of(binary, note->semaphore_vaddr, file_offset);
}

bool binary_maps_twice(const struct binary *binary, uint64_t file_offset, uint64_t page_bytes)
{
    const struct segment *first = binary->segments.items;
    uint64_t vaddr;

    if (!binary_vaddr_of(binary, file_offset, &vaddr))
        return false;
    const struct segment *own = file_segment(binary, vaddr);
    uint32_t writable = own->flags & PF_W;
    /* The dynamic linker first maps all as it does the first segment. That stays in the gaps. */
    uint64_t spare_page = (file_offset - first->offset + first->vaddr) / page_bytes;

    for (const struct segment *before = first; before < own; before++) {
        if ((before->flags & PF_W) == writable &&
            (before->offset + before->size - 1) / page_bytes == file_offset / page_bytes)
            return true;
        if (!writable && spare_page > (before->vaddr + before->size - 1) / page_bytes &&
            spare_page < before[1].vaddr / page_bytes)
            return true;
    }
    return false;
}

static uint64_t read_pointer(void *context, uint64_t vaddr)
{
    return pointers_read(context, vaddr);
}

static const uint8_t *read_bytes(void *context, uint64_t vaddr, size_t *size)
{
    return binary_bytes(((const struct pointers *)context)->binary, vaddr, size);
}

struct markers binary_read_markers(struct binary *binary)
{
    const struct usdt_notes *notes = binary_usdt_notes(binary);
    struct markers markers = {0};
    bool any = false;

    vec_each (note, &notes->all)
        any |= usdt_is_marker(note);
    if (!any)
        return markers;

    AUTO(pointers_close) struct pointers pointers = pointers_open(binary);
    struct marker_source source = {&pointers, read_pointer, read_bytes};
    vec_each (segment, &binary->segments)
        if (segment->flags & PF_W)
            markers_scan(binary->image + segment->offset, segment->size, segment->vaddr, &source,
                         &markers);
    return markers;
}
