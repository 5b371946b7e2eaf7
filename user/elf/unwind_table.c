#include "elf/unwind_table.h"

#include "base/map.h"
#include "bpf/probe.h"
#include "elf/binary_private.h"

#include <dwarf.h>
#include <string.h>

/* The size of a pointer in .eh_frame, or 0 for an encoding that no toolchain uses for code. */
static size_t encoded_size(uint8_t encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_udata4:
    case DW_EH_PE_sdata4:
        return 4;
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return 8;
    default:
        return 0;
    }
}

static uint64_t read_encoded(const uint8_t *bytes, uint8_t encoding)
{
    uint64_t value = 0;

    memcpy(&value, bytes, encoded_size(encoding));
    return (encoding & 0x0f) == DW_EH_PE_sdata4 ? (uint64_t)(int64_t)(int32_t)value : value;
}

struct common_entry {
    uint8_t encoding;
    bool signal_frame;
};

static struct common_entry *read_common_entry(const Dwarf_CIE *cie)
{
    struct common_entry entry = {DW_EH_PE_absptr, strchr(cie->augmentation, 'S')};
    size_t at = 0;

    for (const char *letter = cie->augmentation; *letter && at < cie->augmentation_data_size;
         letter++) {
        if (*letter == 'R')
            entry.encoding = cie->augmentation_data[at];
        if (*letter == 'P')
            at += encoded_size(cie->augmentation_data[at]);
        if (strchr("RPL", *letter))
            at++;
    }
    return mem_copy(&entry, sizeof entry);
}

/* `vaddr` is that of the entry's first field. */
static void add_range(struct binary *binary, const Dwarf_FDE *fde, uint64_t vaddr,
                      const struct common_entry *common)
{
    size_t size = common ? encoded_size(common->encoding) : 0;

    if (!size || fde->end - fde->start < (ptrdiff_t)(2 * size))
        return;
    uint64_t start = read_encoded(fde->start, common->encoding);
    uint64_t length = read_encoded(fde->start + size, common->encoding);
    if ((common->encoding & 0x70) == DW_EH_PE_pcrel)
        start += vaddr;
    if (length && length <= INT32_MAX && binary_is_code(binary, start))
        vec_push(&binary->unwind_ranges,
                 (struct unwind_range){start, (uint32_t)length, common->signal_frame});
}

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct unwind_range *)a)->vaddr,
                   ((const struct unwind_range *)b)->vaddr);
}

/* libdw gives the rule at an address, but not the bounds of the function that it belongs to. */
static void load_ranges(struct binary *binary)
{
    GElf_Shdr header;
    struct map commons = {0};
    Dwarf_CFI_Entry entry;

    if (binary->unwind_loaded)
        return;
    binary->unwind_loaded = true;
    Elf_Data *data = file_section(binary->elf, ".eh_frame", &header);
    for (Dwarf_Off at = 0, next;
         data && dwarf_next_cfi(binary->image, data, true, at, &next, &entry) == 0 && next > at;
         at = next) {
        if (dwarf_cfi_cie_p(&entry))
            map_put(&commons, at, 0, read_common_entry(&entry.cie));
        else
            add_range(binary, &entry.fde,
                      header.sh_addr + (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf),
                      map_get(&commons, entry.fde.CIE_pointer, 0));
    }
    map_free_values(&commons);
    vec_sort(&binary->unwind_ranges, compare_ranges);
}

static int compare_holding(const void *key, const void *item)
{
    const struct unwind_range *range = item;
    uint64_t vaddr = *(const uint64_t *)key;

    return vaddr < range->vaddr ? -1 : vaddr - range->vaddr >= range->size;
}

const struct unwind_range *unwind_table_range(struct binary *binary, uint64_t vaddr)
{
    load_ranges(binary);
    if (!binary->unwind_ranges.count)
        return NULL;
    return bsearch(&vaddr, binary->unwind_ranges.items, binary->unwind_ranges.count,
                   sizeof(struct unwind_range), compare_holding);
}

static bool is_padding(const struct binary *binary, uint64_t vaddr, uint64_t size)
{
    /* Longer nops have prefixes that the kernel refuses, or are ones that it turns into calls. */
    static const char *const x86_nops[] = {"", "\x90", "\x66\x90", "\x0f\x1f\x00",
                                           "\x0f\x1f\x40\x00"};
    size_t room;
    const uint8_t *bytes = binary_bytes(binary, vaddr, &room);

    if (!size || size > room || binary_function_at(binary, vaddr))
        return false;
    if (binary->arch == ARCH_ARM64)
        return size >= 4 && size < 16 && memcmp(bytes, "\x1f\x20\x03\xd5", 4) == 0;
    return size < ARRAY_LEN(x86_nops) && memcmp(bytes, x86_nops[size], size) == 0;
}

uint64_t unwind_table_padding(struct binary *binary, size_t nth)
{
    binary_load_functions(binary);
    load_ranges(binary);
    for (size_t i = 1; i < binary->unwind_ranges.count; i++) {
        const struct unwind_range *after = &binary->unwind_ranges.items[i], *before = after - 1;
        uint64_t end = before->vaddr + before->size;

        if (end < after->vaddr && is_padding(binary, end, after->vaddr - end) && nth-- == 0)
            return end;
    }
    return 0;
}

static bool go_frame(const struct binary *binary, uint64_t vaddr, uint8_t *reg, int64_t *offset)
{
    struct go_function function;
    int32_t depth;
    bool x86 = binary->arch == ARCH_X86_64;

    if (!go_function_find(&binary->go, vaddr, &function) ||
        !go_stack_depth(&binary->go, &function, vaddr, &depth))
        return false;
    *reg = x86 ? X86_RSP : ARM64_SP;
    *offset = (int64_t)depth + (x86 ? 8 : 0);
    return true;
}

uint8_t unwind_table_register(enum arch arch, uint64_t dwarf_number)
{
    static const uint8_t x86[] = {X86_RAX, X86_RDX, X86_RCX, X86_RBX, X86_RSI, X86_RDI,
                                  X86_RBP, X86_RSP, X86_R8,  X86_R9,  X86_R10, X86_R11,
                                  X86_R12, X86_R13, X86_R14, X86_R15};

    if (arch == ARCH_ARM64)
        return dwarf_number <= ARM64_SP ? (uint8_t)dwarf_number : REGISTER_NONE;
    return dwarf_number < ARRAY_LEN(x86) ? x86[dwarf_number] : REGISTER_NONE;
}

Dwarf_CFI *unwind_table_eh_frame(struct binary *binary)
{
    if (!binary->cfi)
        binary->cfi = dwarf_getcfi_elf(binary->elf);
    return binary->cfi;
}

Dwarf_CFI *unwind_table_debug_frame(struct binary *binary)
{
    bool own = file_section(binary->elf, ".debug_frame", NULL);

    if (!binary->frame_dwarf_tried &&
        (own || file_section(binary->debug_elf, ".debug_frame", NULL)))
        binary->frame_dwarf = dwarf_begin(own ? binary->fd : binary->debug_fd, DWARF_C_READ);
    binary->frame_dwarf_tried = true;
    return dwarf_getcfi(binary->frame_dwarf);
}

Dwarf_CFI *unwind_table_for_thread(struct binary *binary)
{
    binary_load_functions(binary);
    load_ranges(binary);
    return dwarf_getcfi_elf(binary->elf);
}

bool unwind_table_frame(struct binary *binary, uint64_t vaddr, uint8_t *reg, int64_t *offset)
{
    return unwind_table_frame_in(binary, unwind_table_eh_frame(binary), vaddr, reg, offset);
}

bool unwind_table_frame_in(const struct binary *binary, Dwarf_CFI *cfi, uint64_t vaddr,
                           uint8_t *reg, int64_t *offset)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *ops;
    size_t count;

    if (go_frame(binary, vaddr, reg, offset))
        return true;
    if (!cfi || dwarf_cfi_addrframe(cfi, vaddr, &frame) || dwarf_frame_cfa(frame, &ops, &count) ||
        count != 1 || ops->atom != DW_OP_bregx)
        return false;
    *reg = unwind_table_register(binary->arch, ops->number);
    *offset = (int64_t)ops->number2;
    return *reg != REGISTER_NONE;
}

static uint64_t hash_rule(uint64_t hash, const Dwarf_Op *ops, size_t count)
{
    hash = map_hash(hash, &count, sizeof count);
    for (size_t i = 0; i < count; i++)
        hash = map_hash(hash, (const uint64_t[]){ops[i].atom, ops[i].number, ops[i].number2},
                        3 * sizeof(uint64_t));
    return hash;
}

uint64_t unwind_table_row(Dwarf_CFI *cfi, uint64_t vaddr, uint64_t *end)
{
    static const int kept[] = {3, 6, 12, 13, 14, 15, 16}; /* rbx, rbp, r12 to r15, and the return */
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op room[3], *ops;
    size_t count = 0;

    *end = vaddr + 1;
    if (!cfi || dwarf_cfi_addrframe(cfi, vaddr, &frame))
        return 0;
    dwarf_frame_info(frame, NULL, end, NULL);
    bool known = !dwarf_frame_cfa(frame, &ops, &count);
    uint64_t hash = known ? hash_rule(MAP_HASH_START, ops, count) : 0;

    for (size_t i = 0; known && i < ARRAY_LEN(kept); i++)
        if ((known = !dwarf_frame_register(frame, kept[i], room, &ops, &count)))
            hash = hash_rule(hash, ops, count);
    /* One that cannot be read is like no other. */
    return (known ? hash : map_hash(MAP_HASH_START, end, sizeof *end)) | 1;
}
