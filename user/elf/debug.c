/* Finds what was stripped from a file: by build id, debug link, debuginfod or MiniDebugInfo. */
#include "base/regular_file.h"
#include "elf/binary_private.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <lzma.h>
#include <string.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MINI_MAX_BYTES (256u << 20)

/* Symbols of another build would put probes inside instructions. */
static bool is_same_build(const struct binary *binary, Elf *elf)
{
    AUTO_FREE char *build_id = file_build_id(elf);
    GElf_Word crc;
    size_t size;

    if (build_id && binary->build_id)
        return strcmp(build_id, binary->build_id) == 0;
    const char *bytes = elf_rawfile(elf, &size);
    return bytes && dwelf_elf_gnu_debuglink(binary->elf, &crc) &&
           lzma_crc32((const uint8_t *)bytes, size, 0) == crc;
}

/* Takes over `fd`. */
static void consider(struct binary *binary, int fd, const char *path)
{
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

    if (elf && gelf_getclass(elf) == ELFCLASS64 && is_same_build(binary, elf)) {
        binary->debug_fd = fd;
        binary->debug_elf = elf;
        return;
    }
    if (!binary->refused_debug_path)
        binary->refused_debug_path = mem_strdup(path);
    elf_end(elf);
    close(fd);
}

/* Takes over `path`. */
static void try_path(struct binary *binary, char *path)
{
    struct stat status;
    int fd = binary->debug_elf ? -1 : regular_file_open(path, &status);

    if (fd >= 0 && status.st_ino == binary->status.st_ino && status.st_dev == binary->status.st_dev)
        close(fd);
    else if (fd >= 0)
        consider(binary, fd, path);
    free(path);
}

static void try_build_id(struct binary *binary, const char *root, const char *directory)
{
    if (binary->build_id)
        try_path(binary, mem_printf("%s%s/.build-id/%.2s/%s.debug", root, directory,
                                    binary->build_id, binary->build_id + 2));
}

static void try_beside(struct binary *binary, const char *root, const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    int length = slash ? (int)(slash + 1 - path) : 0;

    try_path(binary, mem_printf("%s%.*s%s", root, length, path, name));
    try_path(binary, mem_printf("%s%.*s.debug/%s", root, length, path, name));
    try_path(binary, mem_printf("%s" DEBUG_DIRECTORY "%.*s%s", root, length, path, name));
}

/* The kernel gives a mapped file's path from our root if it can be reached from there. So after a
 * chroot the path either lies outside the process's root, or starts with it. */
static void try_debug_link(struct binary *binary, const char *extra_directory)
{
    GElf_Word crc;
    const char *name = dwelf_elf_gnu_debuglink(binary->elf, &crc), *path = binary->path;
    char jail[PATH_MAX];

    if (!name || strchr(name, '/'))
        return;
    try_beside(binary, binary->root, path, name);
    ssize_t length = readlink(binary->root, jail, sizeof jail);
    if (length > 1 && strncmp(path, jail, length) == 0 && path[length] == '/')
        try_beside(binary, binary->root, path + length, name);
    if (length > 1)
        try_beside(binary, "", path, name);
    if (extra_directory)
        try_path(binary, mem_printf("%s/%s", extra_directory, name));
}

/* Loaded on demand, as libdw does: it brings in curl and TLS, which few runs need. */
static void try_debuginfod(struct binary *binary)
{
    const char *urls = getenv("DEBUGINFOD_URLS");

    if (binary->debug_elf || !binary->build_id || !urls || !*urls)
        return;
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    if (client) {
        AUTO_FREE char *path = NULL;
        int fd = find(client, binary->build_id, 0 /* the id is text */, &path);

        if (fd >= 0) {
            fcntl(fd, F_SETFD, FD_CLOEXEC);
            consider(binary, fd, path);
        }
        end(client);
    }
    dlclose(library);
}

void debug_find_file(struct binary *binary)
{
    const char *extra_directory = getenv("SCOPETOP_DEBUG_DIR");

    if (binary->debug_searched)
        return;
    binary->debug_searched = true;
    if (extra_directory)
        try_build_id(binary, "", extra_directory);
    try_build_id(binary, binary->root, DEBUG_DIRECTORY);
    if (*binary->root)
        try_build_id(binary, "", DEBUG_DIRECTORY);
    try_debug_link(binary, extra_directory);
    try_debuginfod(binary);
}

void debug_unpack_mini(struct binary *binary)
{
    Elf_Data *packed = file_section(binary->elf, ".gnu_debugdata", NULL);
    lzma_ret status = LZMA_BUF_ERROR;

    if (!packed || binary->mini_image)
        return;
    for (size_t room = 8 * packed->d_size + 4096; status == LZMA_BUF_ERROR && room < MINI_MAX_BYTES;
         room *= 4) {
        uint64_t memory_limit = MINI_MAX_BYTES;
        size_t read = 0, written = 0;

        binary->mini_image = mem_resize(binary->mini_image, room, 1);
        status =
            lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &read, packed->d_size,
                                      (uint8_t *)binary->mini_image, &written, room);
        if (status == LZMA_OK)
            binary->mini_elf = elf_memory(binary->mini_image, written);
    }
}
