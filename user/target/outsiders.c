/* Which files only the target maps. A probe for all processes sees a child's first call, but would
 * slow a process outside the target. */
#include "target/target_private.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#define PROCESS_NAME_BYTES 15

/* A process's name is the start of its program's. */
static uint64_t hash_name(const char *name)
{
    return map_hash(MAP_HASH_START, name, strnlen(name, PROCESS_NAME_BYTES));
}

/* The files that processes outside the target map. Nearly every machine has a process whose maps
 * even root may not read. Its name then stands for its program; if that guess is wrong, its first
 * hit narrows the file. */
static void list_outside_files(struct target_set *target, struct map *files)
{
    struct pids all = {0};

    proc_list(&all);
    vec_each (pid, &all) {
        struct maps maps = {0};
        struct error ignored;

        if (programs_has_target(target->options.programs, *pid))
            continue;
        int result = maps_read(*pid, &maps, &ignored);
        if (result && result != -ESRCH) {
            AUTO_FREE char *name = proc_name(*pid);

            map_put(files, hash_name(name), 0, files);
        }
        vec_each (mapping, &maps.mappings)
            map_put(files, mapping->device, mapping->inode, files);
        maps_free(&maps);
    }
    vec_free(&all);
}

static bool is_mapped_outside(const struct map *outside, const struct target_file *file)
{
    return map_get(outside, file->device, file->inode) ||
           map_get(outside, hash_name(basename(binary_path(file->binary))), 0);
}

/* One of the machine's own libraries or everyday programs, which an outsider may start at any time.
 * A container's file of the same name is not. */
static bool is_common(const struct target_file *file)
{
    static const char *const patterns[] = {"/usr/bin/*", "/bin/*", "/usr/lib*/*.so*",
                                           "/lib*/*.so*"};
    const char *path = binary_path(file->binary);
    struct stat ours;

    if (stat(path, &ours) || ours.st_ino != file->inode)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(patterns); i++)
        if (!fnmatch(patterns[i], path, 0))
            return true;
    return false;
}

void target_claim_files(struct target_set *target, struct target_file *const *files, size_t count)
{
    struct map outside = {0};
    bool listed = false;

    for (size_t i = 0; i < count; i++) {
        if (is_common(files[i]))
            continue;
        if (!listed)
            list_outside_files(target, &outside);
        listed = true;
        files[i]->exclusive = !is_mapped_outside(&outside, files[i]);
    }
    map_free(&outside);
}
