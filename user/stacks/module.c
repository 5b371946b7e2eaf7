#include "stacks/module.h"

#include "patch/leftovers.h"
#include "symbolize/native.h"
#include "unwind/rules.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define MOST_PLACES 100000

struct module {
    struct mapping identity;
    bool tried;
    struct binary *binary;
    struct area *area; /* instead, if it holds trampolines */
    struct unwind_rules *rules;
    struct native_names *names;
    struct map places;
    uint32_t generation; /* of the ids in `places` */
};

struct module *module_new(const struct mapping *mapping)
{
    struct module *module = mem_alloc(1, sizeof *module);

    module->identity = *mapping;
    module->identity.path = mem_strdup(mapping->path);
    return module;
}

/* Takes over `fd`. */
static int load(struct module *module, int fd, const char *root, struct error *err)
{
    if (leftovers_is_area(&module->identity)) {
        module->area = area_open(fd);
        return 0;
    }
    int result = binary_open(fd, module->identity.path, root, &module->binary, err);

    if (result)
        return result;
    module->rules = unwind_rules_new(module->binary);
    module->names = native_names_new(module->binary);
    return 0;
}

struct module *module_new_vdso(void)
{
    struct module *module = module_new(&(struct mapping){.path = "[vdso]"});
    const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    struct error ignored;

    module->tried = true;
    if (image && write(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)) > 0)
        load(module, fcntl(fd, F_DUPFD_CLOEXEC, 0), "", &ignored);
    return module;
}

static void unload(struct module *module)
{
    map_free_values(&module->places);
    native_names_free(module->names);
    unwind_rules_free(module->rules);
    binary_free(module->binary);
    area_free(module->area);
    *module = (struct module){.identity = module->identity};
}

void module_free(struct module *module)
{
    if (!module)
        return;
    unload(module);
    free(module->identity.path);
    free(module);
}

const struct mapping *module_identity(const struct module *module)
{
    return &module->identity;
}

void module_refresh(struct module *module)
{
    const struct stat *then = module->binary ? binary_status(module->binary) : NULL;
    struct stat now;

    if (module->area)
        return;
    if (!then || fstat(binary_fd(module->binary), &now) || now.st_size != then->st_size ||
        memcmp(&now.st_mtim, &then->st_mtim, sizeof now.st_mtim) != 0)
        unload(module);
}

/* Another file may have come to the mapping's address since. */
static int open_by_address(const struct mapping *mapping, pid_t pid)
{
    AUTO_FREE char *link =
        mem_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
    char path[PATH_MAX] = "";
    struct stat status;

    if (stat(link, &status) || !S_ISREG(status.st_mode) || readlink(link, path, PATH_MAX - 1) < 0)
        return -1;
    AUTO_FREE char *plain = maps_copy_path(path);
    if (status.st_ino != mapping->inode && strcmp(plain, mapping->path) != 0)
        return -1;
    return open(link, O_RDONLY | O_CLOEXEC);
}

int module_open(struct module *module, const struct mapping *mapping,
                const pid_t pids[WITNESS_COUNT], struct error *err)
{
    if (module->tried)
        return !module->binary;
    module->tried = true;
    for (size_t i = 0; i < WITNESS_COUNT; i++) {
        AUTO_FREE char *root = mem_printf("/proc/%d/root", pids[i]);
        AUTO_FREE char *by_path = mem_printf("%s%s", root, mapping->path);
        AUTO_FREE char *program = mem_printf("/proc/%d/exe", pids[i]);
        int fd = i <= WITNESS_THREAD ? open_by_address(mapping, pids[i]) : -1;

        if (fd < 0)
            fd = maps_open_if_same(by_path, mapping);
        if (fd < 0)
            fd = maps_open_if_same(program, mapping);
        if (fd >= 0)
            return load(module, fd, root, err);
    }
    return error_set(err, -ENOENT, "cannot open %s, which is gone or may not be read",
                     mapping->path);
}

void module_locate(struct module *module, uint64_t file_offset, struct unwind_code *code)
{
    struct area_frame frame;

    if (module->area && area_unwind(area_fd(module->area), file_offset, &frame)) {
        code->is_detour = true;
        code->pushed_bytes = frame.sp_offset;
        code->resume = frame.address;
    }
    if (module->binary && binary_vaddr_of(module->binary, file_offset, &code->vaddr))
        code->rules = module->rules;
}

/* The header's own functions, such as scopetop_emit_2_, which C++ may give parameters. */
static bool is_marker_code(const char *function)
{
    size_t length = strcspn(function, "(");

    return !strncmp(function, "scopetop_", strlen("scopetop_")) && function[length - 1] == '_';
}

static struct place *describe_place(struct module *module, uint64_t vaddr, struct ids *ids)
{
    struct frame_info frames[NATIVE_MAX_FRAMES];
    size_t count = native_names_at(module->names, vaddr, frames);
    struct place *place = mem_alloc(1, sizeof *place + count * sizeof *place->frames);
    const struct binary_function *function = binary_function_at(module->binary, vaddr);

    for (size_t i = 0; i < count && !(place->is_probe = is_marker_code(frames[i].function)); i++)
        place->frames[place->count++] = ids_frame(ids, &frames[i]);
    place->function_vaddr = function && place->count ? function->vaddr : 0;
    return place;
}

const struct place *module_place(struct module *module, uint64_t vaddr, struct ids *ids)
{
    if (module->generation != ids->generation || module->places.count == MOST_PLACES)
        map_free_values(&module->places);
    module->generation = ids->generation;

    struct place *place = map_get(&module->places, vaddr, 0);
    if (!place) {
        place = describe_place(module, vaddr, ids);
        map_put(&module->places, vaddr, 0, place);
    }
    return place;
}
