#include "elf/binary_private.h"
#include "elf/overloads.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static Elf_Scn *next_named(Elf *elf, Elf_Scn *section, GElf_Shdr *header, const char **name)
{
    size_t names;

    if (!elf || elf_getshdrstrndx(elf, &names))
        return NULL;
    while ((section = elf_nextscn(elf, section)))
        if (gelf_getshdr(section, header) && (*name = elf_strptr(elf, names, header->sh_name)))
            break;
    return section;
}

Elf_Data *file_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    GElf_Shdr own;
    const char *found;

    header = header ? header : &own;
    for (Elf_Scn *section = NULL; (section = next_named(elf, section, header, &found));) {
        if (header->sh_type == SHT_NOBITS || strcmp(found, name) != 0)
            continue;
        Elf_Data *data = elf_rawdata(section, NULL);
        return data && data->d_buf ? data : NULL;
    }
    return NULL;
}

char *file_build_id(Elf *elf)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);

    if (size < 2 || size > 64)
        return NULL;
    char *text = mem_alloc(2 * size + 1, 1);
    for (ssize_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    return text;
}

static int damaged(const struct binary *binary, const char *how, struct error *err)
{
    return error_set(err, -ENOEXEC, "%s is a damaged ELF file: %s; reinstall or rebuild it",
                     binary->path, how);
}

static bool in_image(const struct binary *binary, uint64_t offset, uint64_t size)
{
    return offset <= binary->image_size && size <= binary->image_size - offset;
}

static int read_header(struct binary *binary, struct error *err)
{
    GElf_Ehdr header;

    if (!gelf_getehdr(binary->elf, &header))
        return damaged(binary, "its header cannot be read", err);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
        return error_set(
            err, -ENOTSUP, "%s is %s; scopetop traces 64-bit x86 and arm64 programs", binary->path,
            header.e_ident[EI_CLASS] == ELFCLASS32 ? "32-bit code"
                                                   : "built for another kind of machine");
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
        return error_set(err, -ENOEXEC,
                         "%s is an object or core file; give a linked program or a shared library",
                         binary->path);
    if (!in_image(binary, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)) ||
        !in_image(binary, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)))
        return damaged(binary, "it is cut short", err);
    binary->arch = header.e_machine == EM_X86_64 ? ARCH_X86_64 : ARCH_ARM64;
    binary->entry_vaddr = header.e_entry;
    return 0;
}

static int read_segments(struct binary *binary, struct error *err)
{
    size_t count;

    if (elf_getphdrnum(binary->elf, &count))
        return damaged(binary, "its program headers cannot be read", err);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;

        if (!gelf_getphdr(binary->elf, (int)i, &header))
            return damaged(binary, "its program headers cannot be read", err);
        if (header.p_type == PT_TLS && header.p_align)
            binary->tls_size =
                header.p_memsz + (-(header.p_vaddr + header.p_memsz) & (header.p_align - 1));
        if (header.p_type != PT_LOAD || !header.p_filesz)
            continue;
        if (!in_image(binary, header.p_offset, header.p_filesz) ||
            header.p_vaddr + header.p_filesz < header.p_vaddr)
            return damaged(binary, "a segment lies past its end", err);
        vec_push(&binary->segments, (struct segment){header.p_vaddr, header.p_offset,
                                                     header.p_filesz, header.p_flags});
    }
    return binary->segments.count ? 0 : damaged(binary, "it has nothing to load", err);
}

static int read_sections(struct binary *binary, struct error *err)
{
    GElf_Shdr header;
    const char *name;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_NOBITS && header.sh_type != SHT_NULL &&
             !in_image(binary, header.sh_offset, header.sh_size)))
            return damaged(binary, "a section lies past its end", err);
    for (Elf_Scn *section = NULL; (section = next_named(binary->elf, section, &header, &name));) {
        if (header.sh_type == SHT_NOBITS && strcmp(name, ".text") == 0)
            return error_set(err, -ENOEXEC,
                             "%s holds only debug information; give the program that it describes",
                             binary->path);
        if (strncmp(name, ".plt", 4) == 0 || strcmp(name, ".iplt") == 0)
            vec_push(&binary->plts, (struct plt){header.sh_addr, header.sh_size});
    }
    return 0;
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static int read_file(struct binary *binary, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char magic[SELFMAG] = {0};

    if (fstat(binary->fd, &binary->status))
        return error_set(err, -errno, "cannot read %s: %m", binary->path);
    if (!S_ISREG(binary->status.st_mode) || pread(binary->fd, magic, sizeof magic, 0) < 0 ||
        memcmp(magic, ELFMAG, SELFMAG) != 0)
        return error_set(err, -ENOEXEC, "%s is not an ELF file; give %s", binary->path,
                         memcmp(magic, "#!", 2) == 0 ? "the interpreter that runs this script"
                                                     : "a compiled program or a shared library");
    pthread_once(&once, start_libelf);
    /* Shared: a probe for all processes, ours or another's, patches every private mapping. */
    void *image = mmap(NULL, binary->status.st_size, PROT_READ, MAP_SHARED, binary->fd, 0);
    if (image == MAP_FAILED)
        return error_set(err, -errno, "cannot map %s: %m", binary->path);
    binary->image = image;
    binary->image_size = binary->status.st_size;
    binary->elf = elf_memory(image, binary->image_size);
    if (!binary->elf || elf_kind(binary->elf) != ELF_K_ELF)
        return damaged(binary, "its header cannot be read", err);

    int status = read_header(binary, err);
    if (!status)
        status = read_sections(binary, err);
    if (!status)
        status = read_segments(binary, err);
    return status;
}

int binary_open(int fd, const char *path, const char *root, struct binary **out, struct error *err)
{
    struct binary *binary = mem_alloc(1, sizeof *binary);

    binary->fd = fd;
    binary->debug_fd = -1;
    binary->path = mem_strdup(path);
    binary->root = mem_strdup(root ? root : "");
    binary->overloads = overloads_new();

    int status = read_file(binary, err);
    if (status) {
        binary_free(binary);
        return status;
    }
    binary->build_id = file_build_id(binary->elf);
    *out = binary;
    return 0;
}

void binary_free(struct binary *binary)
{
    if (!binary)
        return;
    if (binary->cfi)
        dwarf_cfi_end(binary->cfi);
    dwarf_end(binary->frame_dwarf);
    elf_end(binary->mini_elf);
    elf_end(binary->debug_elf);
    elf_end(binary->elf);
    if (binary->image)
        munmap((void *)binary->image, binary->image_size);
    mem_auto_close(&binary->debug_fd);
    mem_auto_close(&binary->fd);
    overloads_free(binary->overloads);
    vec_free(&binary->segments);
    vec_free(&binary->plts);
    vec_free(&binary->functions);
    vec_free(&binary->slots);
    vec_free(&binary->notes.all);
    vec_free(&binary->unwind_ranges);
    free(binary->mini_image);
    free(binary->refused_debug_path);
    free(binary->build_id);
    free(binary->root);
    free(binary->path);
    free(binary);
}

int binary_fd(const struct binary *binary)
{
    return binary->fd;
}

const char *binary_path(const struct binary *binary)
{
    return binary->path;
}

enum arch binary_arch(const struct binary *binary)
{
    return binary->arch;
}

const struct go_table *binary_go_table(const struct binary *binary)
{
    return &binary->go;
}

const char *binary_build_id(const struct binary *binary)
{
    return binary->build_id;
}

const char *binary_root(const struct binary *binary)
{
    return binary->root;
}

const struct stat *binary_status(const struct binary *binary)
{
    return &binary->status;
}

uint64_t binary_entry_vaddr(const struct binary *binary)
{
    return binary->entry_vaddr;
}

uint64_t binary_tls_size(const struct binary *binary)
{
    return binary->tls_size;
}

void binary_assume_shadow_stack(struct binary *binary)
{
    binary->shadow_stack = true;
}

bool binary_has_shadow_stack(const struct binary *binary)
{
    return binary->shadow_stack;
}

const char *binary_name(const struct binary *binary)
{
    const char *slash = strrchr(binary->path, '/');

    return slash ? slash + 1 : binary->path;
}

bool binary_is_dynamic_linker(const struct binary *binary)
{
    const char *name = binary_name(binary);

    /* musl's dynamic linker is its C library too, and so is not named here. */
    return strncmp(name, "ld-linux", 8) == 0 || strncmp(name, "ld-2.", 5) == 0;
}

const struct segment *file_segment(const struct binary *binary, uint64_t vaddr)
{
    vec_each (segment, &binary->segments)
        if (vaddr - segment->vaddr < segment->size)
            return segment;
    return NULL;
}

bool binary_is_code(const struct binary *binary, uint64_t vaddr)
{
    const struct segment *segment = file_segment(binary, vaddr);

    return segment && (segment->flags & PF_X);
}

bool binary_offset_of(const struct binary *binary, uint64_t vaddr, uint64_t *file_offset)
{
    const struct segment *segment = file_segment(binary, vaddr);

    if (segment)
        *file_offset = vaddr - segment->vaddr + segment->offset;
    return segment;
}

bool binary_vaddr_of(const struct binary *binary, uint64_t file_offset, uint64_t *vaddr)
{
    vec_each (segment, &binary->segments) {
        if (file_offset - segment->offset < segment->size) {
            *vaddr = file_offset - segment->offset + segment->vaddr;
            return true;
        }
    }
    return false;
}

uint64_t binary_code_offset(const struct binary *binary)
{
    vec_each (segment, &binary->segments)
        if (segment->flags & PF_X)
            return segment->offset;
    return 0;
}

const uint8_t *binary_bytes(const struct binary *binary, uint64_t vaddr, size_t *size)
{
    const struct segment *segment = file_segment(binary, vaddr);

    *size = segment ? segment->size - (vaddr - segment->vaddr) : 0;
    return segment ? binary->image + segment->offset + (vaddr - segment->vaddr) : NULL;
}

bool binary_is_plt(const struct binary *binary, uint64_t vaddr)
{
    vec_each (plt, &binary->plts)
        if (vaddr - plt->vaddr < plt->size)
            return true;
    return false;
}

void binary_drop_pages(const struct binary *binary)
{
    madvise((void *)binary->image, binary->image_size, MADV_DONTNEED);
}

struct symbol_table file_symbols(Elf *elf, uint32_t type)
{
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        Elf_Data *names = elf_rawdata(elf_getscn(elf, header.sh_link), NULL);
        const char *end = names && names->d_buf ? memrchr(names->d_buf, 0, names->d_size) : NULL;
        if (symbols && end)
            return (struct symbol_table){symbols, symbols->d_size / sizeof(Elf64_Sym), names->d_buf,
                                         end + 1 - (const char *)names->d_buf};
    }
    return (struct symbol_table){0};
}

const char *file_symbol(const struct symbol_table *table, size_t index, GElf_Sym *symbol)
{
    if (index >= table->count || !gelf_getsym(table->symbols, (int)index, symbol) ||
        !symbol->st_name || symbol->st_name >= table->names_size)
        return NULL;
    return table->names + symbol->st_name;
}
