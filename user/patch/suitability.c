#include "patch/suitability.h"

#include "linux/features.h"
#include "linux/proc.h"
#include "linux/remote/remote.h"
#include "patch/runtime.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/auxv.h>

#define HWCAP2_READS_THREAD_POINTER (1 << 1) /* HWCAP2_FSGSBASE */

const char *suitability_of_processor(void)
{
    if (!runtime_get().size)
        return "only x86-64 code can be patched";
    if (!feature_available(FEATURE_TSC))
        return "this machine's cycle counter is not fit to be a clock";
    if (!(getauxval(AT_HWCAP2) & HWCAP2_READS_THREAD_POINTER))
        return "this machine does not let a program use rdfsbase";
    return NULL;
}

const char *suitability_of_kernel(void)
{
    if (!feature_available(FEATURE_CODE_WRITES))
        return "this kernel does not let a process's code be changed safely through /proc/PID/mem";
    return NULL;
}

bool suitability_is_debugged(pid_t tid)
{
    long tracer = proc_status(tid, "TracerPid");

    return tracer > 0 && proc_status((pid_t)tracer, "Tgid") != getpid();
}

static const char *suitability_of_thread(pid_t tid)
{
    if (proc_status(tid, "Seccomp") == SECCOMP_MODE_STRICT)
        return "is under strict seccomp";
    return suitability_is_debugged(tid) ? "is being debugged" : NULL;
}

const char *suitability_of_process(pid_t pid)
{
    const char *reason = proc_has_shadow_stack(pid) ? "has a shadow stack" : NULL;
    struct pids threads = {0};

    proc_list_threads(pid, &threads);
    for (size_t i = 0; !reason && i < threads.count; i++)
        reason = suitability_of_thread(threads.items[i]);
    vec_free(&threads);
    return reason;
}

const char *suitability_of_files(const struct loaded_files *files)
{
    vec_each (file, files)
        if (file->facts->process_hazard)
            return patch_hazard_text(file->facts->process_hazard);
    return NULL;
}

static bool is_called(const struct loaded_file *file, const char *needed)
{
    return !strcmp(file->facts->soname ?: file->name, needed) ||
           !strcmp(file->name, basename(needed));
}

/* Marks what file `index` needs, at any depth. False if some of it is missing. */
static bool mark_needed(const struct loaded_files *files, size_t index, bool *marks)
{
    bool whole = true;

    marks[index] = true;
    vec_each (needed, &files->items[index].facts->needed) {
        size_t i = 0;

        while (i < files->count && !is_called(&files->items[i], *needed))
            i++;
        whole &= i < files->count && (marks[i] || mark_needed(files, i, marks));
    }
    return whole;
}

static bool mark_lasting(const struct loaded_files *files, bool *marks)
{
    bool whole = true;

    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].is_program || files->items[i].facts->stays_loaded)
            whole &= mark_needed(files, i, marks);
    return whole;
}

bool suitability_is_known(const struct loaded_files *files)
{
    AUTO_FREE bool *marks = mem_alloc(files->count + 1, sizeof *marks);

    return mark_lasting(files, marks);
}

bool suitability_stays_loaded(const struct loaded_files *files, const struct patch_facts *facts)
{
    AUTO_FREE bool *lasting = mem_alloc(files->count + 1, sizeof *lasting);

    mark_lasting(files, lasting);
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].facts == facts)
            return lasting[i];
    return false;
}

const char *suitability_of_file(const struct loaded_files *files, const struct patch_facts *facts)
{
    if (!suitability_stays_loaded(files, facts))
        return "it was loaded by dlopen or LD_PRELOAD, and may be unloaded at any time";
    /* glibc does so at any instruction around a system call. */
    vec_each (file, files)
        if ((facts->is_libc && file->facts->cancels_threads) ||
            (facts->has_cleanups && file->facts->cancels_anywhere))
            return "the program cancels threads while they are in it";
    return patch_hazard_text(facts->own_hazard);
}
