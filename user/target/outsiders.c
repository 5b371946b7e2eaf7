/* Which files only the target maps. A probe for all processes sees a child's first call, but would
 * slow a process outside the target. */
#include "target/target_private.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#define PROCESS_NAME_BYTES 15

static void share_mapped(struct target_set *target, const struct maps *maps,
                         struct target_file *const *files, size_t count)
{
    vec_each (mapping, &maps->mappings)
        for (size_t i = 0;
             map_get(&target->claimed_numbers, (uint32_t)mapping->inode, 0) && i < count; i++)
            if (files[i]->exclusive && identity_matches(target, maps, mapping, files[i]))
                files[i]->exclusive = false;
}

/* A process's name is the start of its program's. */
static void share_named(pid_t pid, struct target_file *const *files, size_t count)
{
    AUTO_FREE char *name = proc_name(pid);

    for (size_t i = 0; i < count; i++)
        if (!strncmp(name, basename(binary_path(files[i]->binary)), PROCESS_NAME_BYTES))
            files[i]->exclusive = false;
}

/* Unmarks the files that processes outside the target map. Nearly every machine has a process whose
 * maps even root may not read. Its name then stands for its program; if that guess is wrong, its
 * first hit narrows the file. */
static void share_with_outsiders(struct target_set *target, struct target_file *const *files,
                                 size_t count)
{
    struct pids all = {0};

    proc_list(&all);
    vec_each (pid, &all) {
        struct maps maps = {0};
        struct error ignored;

        if (programs_has_target(target->options.programs, *pid))
            continue;
        int result = maps_read(*pid, &maps, &ignored);
        if (result && result != -ESRCH)
            share_named(*pid, files, count);
        share_mapped(target, &maps, files, count);
        maps_free(&maps);
    }
    vec_free(&all);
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
    bool any = false;

    for (size_t i = 0; i < count; i++) {
        files[i]->exclusive = !is_common(files[i]);
        if (files[i]->exclusive)
            map_put(&target->claimed_numbers, (uint32_t)files[i]->inode, 0, target);
        any |= files[i]->exclusive;
    }
    if (any)
        share_with_outsiders(target, files, count);
}

void target_visit_outsiders(struct target_set *target, const struct target_file *file,
                            void (*visit)(void *context, const struct maps *maps), void *context)
{
    struct pids all = {0};

    proc_list(&all);
    vec_each (pid, &all) {
        struct maps maps = {0};
        struct error ignored;
        bool maps_file = false;

        if (!programs_has_target(target->options.programs, *pid))
            maps_read(*pid, &maps, &ignored);
        vec_each (mapping, &maps.mappings) {
            if (identity_matches(target, &maps, mapping, file)) {
                mapping->device = file->device;
                mapping->inode = file->inode;
                maps_file = true;
            }
        }
        if (maps_file)
            visit(context, &maps);
        maps_free(&maps);
    }
    vec_free(&all);
}

void outsiders_note_mapping(struct target_set *target, const struct new_mapping *seen)
{
    struct maps maps = {0};
    struct error ignored;

    if (!map_get(&target->claimed_numbers, (uint32_t)seen->inode, 0))
        return;
    int result = maps_read(seen->pid, &maps, &ignored);

    map_each (entry, &target->files) {
        struct target_file *file = entry->value;

        if (!file->exclusive || !identity_same_number(file->inode, seen->inode))
            continue;
        /* One that is gone already may come again. */
        if (result)
            file->exclusive = file->device != seen->device;
        share_mapped(target, &maps, &file, 1);
        if (!file->exclusive)
            target_report(target, (struct target_change){CHANGE_FILE_SHARED, .file = file});
    }
    maps_free(&maps);
}
