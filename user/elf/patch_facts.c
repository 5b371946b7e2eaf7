#include "elf/patch_facts.h"

#include "elf/binary_private.h"

#include <string.h>

#define PAGE_BYTES 4096

const char *patch_hazard_text(enum patch_hazard hazard)
{
    switch (hazard) {
    case PATCH_HAZARD_RUNTIME:
        return "has a runtime that looks at where its threads are";
    case PATCH_HAZARD_GO:
        return "is written in Go, whose runtime looks at where its threads are";
    case PATCH_HAZARD_CANCELLATION:
        return "may cancel a thread at any instruction, and has destructors to run";
    case PATCH_HAZARD_TEXT_RELOCATIONS:
        return "the dynamic linker rewrites its code";
    case PATCH_HAZARD_WRITABLE_CODE:
        return "its code is writable";
    case PATCH_HAZARD_RESTARTABLE_SEQUENCES:
        return "it has restartable sequences, which must run at their own addresses";
    case PATCH_HAZARD_PROCESSOR:
        return "only x86-64 code can be patched";
    case PATCH_HAZARD_NONE:
        break;
    }
    return NULL;
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static void read_symbols(Elf *elf, uint32_t type, struct patch_facts *facts)
{
    struct symbol_table table = file_symbols(elf, type);

    for (size_t i = 0; i < table.count; i++) {
        GElf_Sym symbol;
        const char *name = file_symbol(&table, i, &symbol);

        if (!name)
            continue;
        facts->cancels_anywhere |= !strcmp(name, "pthread_setcanceltype");
        if (symbol.st_shndx != SHN_UNDEF &&
            (!strcmp(name, "JVM_FindSignal") || !strcmp(name, "coreclr_initialize") ||
             !strcmp(name, "mono_jit_init")))
            facts->process_hazard = PATCH_HAZARD_RUNTIME;
        facts->cancels_threads |= !strcmp(name, "pthread_cancel");
        facts->switches_stacks |= !strcmp(name, "swapcontext") || !strcmp(name, "setcontext") ||
                                  !strcmp(name, "jump_fcontext");
    }
}

static void read_dynamic(Elf *elf, struct patch_facts *facts)
{
    GElf_Shdr header;
    Elf_Data *data = file_section(elf, ".dynamic", &header);
    GElf_Dyn entry;

    for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        const char *name = entry.d_tag == DT_NEEDED || entry.d_tag == DT_SONAME
                               ? elf_strptr(elf, header.sh_link, entry.d_un.d_val)
                               : NULL;

        if (name && entry.d_tag == DT_NEEDED)
            vec_push(&facts->needed, name);
        else if (name)
            facts->soname = name;
        else if (entry.d_tag == DT_FLAGS_1)
            facts->stays_loaded = entry.d_un.d_val & DF_1_NODELETE;
        else if (entry.d_tag == DT_TEXTREL)
            facts->own_hazard = PATCH_HAZARD_TEXT_RELOCATIONS;
    }
}

static void read_segments(Elf *elf, struct patch_facts *facts)
{
    GElf_Phdr header;

    facts->start_vaddr = UINT64_MAX;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        uint64_t end = header.p_vaddr + header.p_memsz;

        if (header.p_type != PT_LOAD)
            continue;
        if (header.p_vaddr < facts->start_vaddr)
            facts->start_vaddr = header.p_vaddr - header.p_vaddr % PAGE_BYTES;
        /* The next segment may begin on the same page. */
        if (header.p_vaddr - header.p_vaddr % PAGE_BYTES < facts->spare_vaddr)
            facts->spare_bytes = 0;
        facts->end_vaddr = end;
        if (!(header.p_flags & PF_X))
            continue;
        if (header.p_flags & PF_W)
            facts->own_hazard = PATCH_HAZARD_WRITABLE_CODE;
        facts->code_bytes += header.p_memsz;
        facts->spare_vaddr = header.p_vaddr + header.p_filesz;
        facts->spare_offset = header.p_offset + header.p_filesz;
        facts->spare_bytes = header.p_filesz == header.p_memsz ? -end % PAGE_BYTES : 0;
    }
}

struct patch_facts patch_facts_read(const struct binary *binary)
{
    struct patch_facts facts = {0};

    read_dynamic(binary->elf, &facts);
    read_segments(binary->elf, &facts);
    facts.is_libc = facts.soname && (starts_with(facts.soname, "libc.") ||
                                     starts_with(facts.soname, "libpthread."));
    if (!facts.is_libc) {
        read_symbols(binary->elf, SHT_DYNSYM, &facts);
        /* A static program holds only the parts of libc that it uses. */
        if (!facts.needed.count)
            read_symbols(binary->elf, SHT_SYMTAB, &facts);
    }
    /* Most servers load OpenSSL, whose jobs switch only when they ask to, never in a handler. */
    if (facts.soname && starts_with(facts.soname, "libcrypto."))
        facts.switches_stacks = false;
    /* Cancelling unwinds as far as it can. Only cleanups that the unwinder runs are then missed. */
    facts.has_cleanups = file_section(binary->elf, ".gcc_except_table", NULL);
    if (facts.cancels_anywhere && facts.has_cleanups)
        facts.process_hazard = PATCH_HAZARD_CANCELLATION;
    if (file_section(binary->elf, ".gopclntab", NULL) ||
        file_section(binary->elf, ".go.buildinfo", NULL))
        facts.process_hazard = PATCH_HAZARD_GO;
    if (file_section(binary->elf, "__rseq_cs", NULL))
        facts.own_hazard = PATCH_HAZARD_RESTARTABLE_SEQUENCES;
    if (binary->arch != ARCH_X86_64)
        facts.own_hazard = PATCH_HAZARD_PROCESSOR;
    return facts;
}

void patch_facts_free(struct patch_facts *facts)
{
    vec_free(&facts->needed);
}
