#include "session/startup.h"

#include "base/macros.h"
#include "elf/notes/probe_notes.h"
#include "linux/features.h"
#include "patch/suitability.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define LEAST_RING_BYTES SESSION_LEAST_BUFFER_BYTES
#define MOST_RING_BYTES (1 << 30)
#define TRAP_BUFFER_BYTES (16 << 20)
#define BATCH_BUFFER_BYTES (32 << 20)
/* One thread can fill this in 10 ms, and a reader may wait nearly as long for a CPU. */
#define BATCH_RING_BYTES (16 << 20)
/* Patches are for the hottest functions, whose records can come as fast as a reader takes them.
 * A backlog is then slow to clear. */
#define PATCH_BUFFER_BYTES (64 << 20)
/* For what a view adds within its cap. */
#define VIEW_BUFFER_BYTES (8 << 20)
/* For a library that brings markers later. */
#define SPARE_BUFFER_BYTES (2 << 20)
#define MOST_PEEKED 4

static const char *why_not_batch(const struct session_options *options)
{
    if (options->counters)
        return "counters are read at a trap; leave out -e";
    if (!feature_available(FEATURE_TSC))
        return "this machine's cycle counter is not fit to be a clock";
    if (!feature_available(FEATURE_PERF_EVENTS))
        return "perf_event_open is forbidden; see scopetop doctor";
    return NULL;
}

const char *startup_why_not_patch(const struct session_options *options)
{
    if (options->counters)
        return "counters are read at a trap";
    if (options->fast_returns)
        return "--returns fast asks for the kernel's return probe";
    return suitability_of_processor();
}

bool startup_batches_markers(const struct session_options *options)
{
    return options->markers != MARKERS_TRAP && !why_not_batch(options) &&
           selection_has_markers(options->selection);
}

_Static_assert(SESSION_MAX_READERS == MAX_RINGS, "each has a ring");

uint32_t startup_ring_count(const struct session_options *options, bool batch)
{
    /* A batch takes its ring's lock once for hundreds of events, and a burst needs the room. */
    long cpus_a_ring = batch ? 4 : 1;
    uint32_t count = 1;

    while (count < MAX_RINGS && count * cpus_a_ring < sysconf(_SC_NPROCESSORS_ONLN))
        count *= 2;
    return (uint32_t)options->readers ?: count;
}

uint64_t session_most_buffer_bytes(void)
{
    return min_u64((uint64_t)MAX_RINGS * MOST_RING_BYTES,
                   (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / 2);
}

static void choose_rings(uint64_t total_bytes, uint32_t count, struct program_options *options)
{
    while (count > 1 && total_bytes / count < LEAST_RING_BYTES)
        count /= 2;
    while (count < MAX_RINGS && total_bytes / count / 2 >= MOST_RING_BYTES)
        count *= 2;
    options->ring_bytes = LEAST_RING_BYTES;
    while (options->ring_bytes < MOST_RING_BYTES && options->ring_bytes * 2 * count <= total_bytes)
        options->ring_bytes *= 2;
    options->settings.ring_count = count;
    /* Early, and while the records are still in the cache. */
    options->settings.wake_bytes =
        options->ring_bytes < (4 << 20) ? options->ring_bytes / 8 : 512 << 10;
}

static bool file_has_markers(const struct maps *maps, const struct mapping *mapping)
{
    struct binary *binary = NULL;
    struct error ignored;
    int fd = maps_open_file(maps, mapping, &ignored);
    bool found = false;

    if (fd >= 0 && !binary_open(fd, mapping->path, "", &binary, &ignored))
        vec_each (note, &binary_usdt_notes(binary)->all)
            found |= !strcmp(note->provider, "scopetop");
    binary_free(binary);
    return found;
}

bool startup_may_have_markers(const struct session_options *options)
{
    bool found = !options->pid_count || options->pid_count > MOST_PEEKED;

    for (size_t i = 0; !found && i < options->pid_count; i++) {
        AUTO(maps_free) struct maps maps = {0};
        struct error ignored;

        maps_read(options->pids[i], &maps, &ignored);
        vec_each (mapping, &maps.mappings)
            found = found || file_has_markers(&maps, mapping);
    }
    return found;
}

static uint64_t usual_buffer_bytes(const struct session_options *options, bool batch, bool patches,
                                   uint32_t rings)
{
    if (!options->selection->selectors.count &&
        startup_stack_mode(options, false) == STACKS_WHOLE && !startup_may_have_markers(options))
        return options->stacks == STACKS_IF_ALONE ? SPARE_BUFFER_BYTES : VIEW_BUFFER_BYTES;
    return batch ? max_u64(patches ? PATCH_BUFFER_BYTES : BATCH_BUFFER_BYTES,
                           (uint64_t)rings * BATCH_RING_BYTES)
                 : TRAP_BUFFER_BYTES;
}

enum stack_mode startup_stack_mode(const struct session_options *options, bool has_markers)
{
    bool alone = !options->selection->selectors.count && !has_markers;

    if (!feature_available(FEATURE_PERF_EVENTS))
        return STACKS_NONE;
    if (options->stacks == STACKS_REFUSED)
        return options->sample_hz ? STACKS_INNERMOST : STACKS_NONE;
    if (options->stacks == STACKS_WANTED || options->sample_hz ||
        (options->stacks == STACKS_IF_ALONE && alone))
        return STACKS_WHOLE;
    return STACKS_NONE;
}

int startup_choose(const struct session_options *wanted, bool patches,
                   struct program_options *options, struct error *err)
{
    const char *obstacle = why_not_batch(wanted);

    if (wanted->markers == MARKERS_BATCH && obstacle)
        return error_set(err, -EINVAL, "--markers batch cannot work: %s, or use --markers trap",
                         obstacle);
    bool batch = startup_batches_markers(wanted) || patches;
    options->settings.batch = batch || (wanted->may_patch && !obstacle);
    options->settings.stacks = startup_stack_mode(wanted, false);
    options->settings.follow_children = !wanted->no_children;
    options->settings.thread_states = wanted->thread_states;
    uint32_t rings = startup_ring_count(wanted, batch);
    choose_rings(wanted->buffer_bytes ?: usual_buffer_bytes(wanted, batch, patches, rings), rings,
                 options);
    return 0;
}

static char *find_program(const char *word)
{
    AUTO_FREE char *directories = mem_strdup(strchr(word, '/') ? "" : getenv("PATH"));
    struct stat status;

    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        char *path = *directory ? mem_printf("%s/%s", directory, word) : mem_strdup(word);

        if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
            return path;
        free(path);
    }
    return NULL;
}

static bool all_found(const struct startup *startup, struct error *err)
{
    const struct selection *selection = startup->options->selection;

    return selection->selectors.count ? !probes_check_matches(startup->probes, err)
                                      : probes_status(startup->probes).has_markers;
}

static int plan_path(const struct startup *startup, const char *path, struct error *err)
{
    return target_expect_file(startup->target, path, err) ?: probes_follow(startup->probes, err);
}

/* In `env X=1 ./server` or `sh -c './server -v'`, the program that matters is a later word. */
static void plan_command_words(const struct startup *startup)
{
    struct error ignored;

    for (char *const *argument = startup->options->command + 1; *argument; argument++) {
        AUTO_FREE char *words = mem_strdup(*argument);
        bool whole = !access(*argument, X_OK);

        for (char *rest = words, *word; (word = strsep(&rest, whole ? "" : " \t\n;&|()<>'\"`"));) {
            AUTO_FREE char *path = *word ? find_program(word) : NULL;

            if (path && !plan_path(startup, path, &ignored) && all_found(startup, &ignored))
                return;
        }
    }
}

static int refuse_seccomp(const struct startup *startup, struct error *err)
{
    map_each (entry, target_processes(startup->target))
        if (proc_status((pid_t)entry->a, "Seccomp") > 0)
            return error_set(
                err, -EPERM,
                "--returns fast could kill process %d, whose seccomp filter may forbid "
                "the return probe's system call; use --returns safe",
                (pid_t)entry->a);
    return 0;
}

int startup_plan(const struct startup *startup, struct error *err)
{
    const struct session_options *options = startup->options;
    const struct selection *selection = options->selection;
    int result = options->fast_returns ? refuse_seccomp(startup, err) : 0;

    if (!result)
        result = probes_follow(startup->probes, err);
    /* A file that is named by its path may be loaded or started later. */
    for (size_t i = 0; !result && i < selection->selectors.count; i++) {
        const char *file = selection->selectors.items[i].file;

        if (file && strchr(file, '/') && !probes_selector_matched(startup->probes, i) &&
            !target_has_path(startup->target, file))
            result = plan_path(startup, file, err);
    }
    if (result || all_found(startup, err))
        return result;
    if (options->command)
        plan_command_words(startup);

    if (!all_found(startup, err) && (result = target_check_unreadable(startup->target, err)))
        return result;
    if (options->cgroup && !target_process_count(startup->target)) {
        event_queue_warn(startup->queue, DIAG_CGROUP_EMPTY,
                         "the cgroup has no process yet; waiting for one");
        return 0;
    }
    if (!selection->selectors.count && !probes_status(startup->probes).has_markers &&
        startup_stack_mode(options, false) == STACKS_NONE)
        event_queue_warn(
            startup->queue, DIAG_NO_MARKERS,
            "the target has no markers so far; trace its functions with -f PATTERN or its "
            "USDT probes with -u (scopetop list shows both)");
    return probes_check_matches(startup->probes, err);
}

char *startup_describe_target(const struct session_options *options, pid_t command_pid)
{
    if (options->cgroup)
        return mem_printf("cgroup %s", options->cgroup);

    pid_t pid = command_pid ? command_pid : options->pids[0];
    AUTO_FREE char *name = proc_name(pid);
    return options->pid_count > 1
               ? mem_printf("%s (%d and %zu more)", name, pid, options->pid_count - 1)
               : mem_printf("%s (%d)", name, pid);
}
