/* Whether a file's code may be patched in a process, from all that the process has loaded. */
#include "probes/probes_private.h"

#include <signal.h>

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

const struct patch_facts *fitness_facts(struct probe_set *probes, const struct target_file *file)
{
    struct patch_facts *facts = map_get(&probes->patching.facts, (uintptr_t)file, 0);

    if (!facts) {
        facts = mem_alloc(1, sizeof *facts);
        *facts = patch_facts_read(file->binary);
        map_put(&probes->patching.facts, (uintptr_t)file, 0, facts);
    }
    return facts;
}

void fitness_forget(struct probe_set *probes, uintptr_t file)
{
    AUTO_FREE struct patch_facts *facts = map_remove(&probes->patching.facts, file, 0);

    if (facts)
        patch_facts_free(facts);
}

static struct loaded_files list_loaded(struct probe_set *probes, const struct maps *maps)
{
    AUTO_FREE char *link = mem_printf("/proc/%d/exe", maps->tid);
    struct loaded_files loaded = {0};
    struct stat program = {0};
    char path[PATH_MAX] = "";

    if (stat(link, &program) || readlink(link, path, sizeof path - 1) < 0)
        return loaded;
    vec_each (mapping, &maps->mappings) {
        const struct target_file *file = target_file_of(probes->target, mapping);

        if (file && file->binary)
            vec_push(&loaded,
                     (struct loaded_file){basename(mapping->path), fitness_facts(probes, file),
                                          !strcmp(mapping->path, path) ||
                                              mapping->inode == program.st_ino});
    }
    return loaded;
}

struct fitness fitness_judge(struct probe_set *probes, const struct target_process *process,
                             const struct target_file *file)
{
    struct loaded_files loaded = list_loaded(probes, &process->maps);
    struct fitness fitness = {.of_process = suitability_of_files(&loaded)
                                                ?: suitability_of_process(process->pid),
                              .unsettled = !loaded.count || !suitability_is_known(&loaded)};

    if (!fitness.of_process && !fitness.unsettled)
        fitness.of_file = suitability_of_file(&loaded, fitness_facts(probes, file));
    vec_free(&loaded);
    return fitness;
}

bool fitness_is_likely(struct probe_set *probes, const struct target_file *file)
{
    const struct patch_facts *facts = fitness_facts(probes, file);
    bool mapped = false;

    if (facts->own_hazard || facts->process_hazard)
        return false;
    map_each (entry, target_processes(probes->target)) {
        const struct target_process *process = entry->value;

        if (process->exited_ns || !maps_find_file(&process->maps, file->device, file->inode))
            continue;
        struct fitness fitness = fitness_judge(probes, process, file);
        if (!fitness.of_process && !fitness.of_file)
            return true;
        mapped = true;
    }
    return !mapped;
}

void fitness_warn_of_profiler(struct probe_set *probes, const struct target_process *process)
{
    if (probes->patching.warned_profiler ||
        !(thread_signals(process->maps.tid, "SigCgt") >> (SIGPROF - 1) & 1) ||
        !proc_is_alive(process->pid))
        return;
    probes->patching.warned_profiler = true;
    event_queue_warn(probes->options.queue, DIAG_PATCHES_HIDE_STACKS,
                     "process %d handles SIGPROF; if a profiler runs inside it, its stacks end at "
                     "each patch that they are taken in. Leave out --patch to keep them whole",
                     process->pid);
}

void fitness_note(struct probe_set *probes, const char *subject, const char *reason)
{
    if (map_get(&probes->patching.noted, (uintptr_t)reason, 0))
        return;
    map_put(&probes->patching.noted, (uintptr_t)reason, 0, probes);
    event_queue_warn(probes->options.queue, DIAG_NOT_PATCHED,
                     "%s%s; uprobes are used instead, which count the same and cost more", subject,
                     reason);
}
