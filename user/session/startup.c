#include "session/startup.h"

#include "linux/features.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/stat.h>

/* A ring must hold a few of the largest records, and be whole pages on every machine. */
#define LEAST_RING_BYTES (64 << 10)
#define MOST_RING_BYTES (1 << 30)
#define TRAP_BUFFER_BYTES (16 << 20)
#define BATCH_BUFFER_BYTES (32 << 20)

static const char *why_not_batch(const struct session_options *options)
{
    if (options->counters)
        return "counters are read at a trap; leave out -e";
    if (!feature_available(FEATURE_TSC))
        return "this machine's cycle counter is not fit to be a clock";
    for (size_t i = 0; i < options->pid_count; i++)
        if (proc_status(options->pids[i], "Seccomp") == SECCOMP_MODE_STRICT)
            return "strict seccomp forbids the target to read the cycle counter";
    return NULL;
}

static void choose_rings(uint64_t total_bytes, long cpus_a_ring, struct program_options *options)
{
    uint32_t count = 1;

    while (count < MAX_RINGS && count * cpus_a_ring < sysconf(_SC_NPROCESSORS_ONLN) &&
           total_bytes / count / 2 >= LEAST_RING_BYTES)
        count *= 2;
    options->ring_bytes = LEAST_RING_BYTES;
    while (options->ring_bytes < MOST_RING_BYTES && options->ring_bytes * 2 * count <= total_bytes)
        options->ring_bytes *= 2;
    options->settings.ring_count = count;
    /* Early, and while the records are still in the cache. */
    options->settings.wake_bytes =
        options->ring_bytes < (4 << 20) ? options->ring_bytes / 8 : 512 << 10;
}

int startup_choose(struct control *control, struct program_options *options, struct error *err)
{
    const struct session_options *wanted = control->options;
    const char *obstacle = why_not_batch(wanted);

    if (proc_status(getpid(), "Tgid") != getpid() || proc_status(getpid(), "PPid") != getppid())
        return error_set(err, -ENOENT,
                         "/proc is missing or belongs to another pid namespace; mount this one's");
    if (wanted->markers == MARKERS_BATCH && obstacle)
        return error_set(err, -EINVAL, "--markers batch cannot work: %s, or use --markers trap",
                         obstacle);
    control->batch =
        wanted->markers != MARKERS_TRAP && !obstacle && selection_has_markers(wanted->selection);
    control->tiers = feature_available(FEATURE_TIERS);
    options->settings.batch = control->batch;
    options->settings.follow_children = !wanted->no_children;
    options->settings.thread_states = wanted->thread_states;
    /* A batch takes its ring's lock once for hundreds of events, and a burst needs the room. */
    choose_rings(wanted->buffer_bytes
                     ?: control->batch ? BATCH_BUFFER_BYTES
                                       : TRAP_BUFFER_BYTES,
                 control->batch ? 4 : 1, options);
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

static bool all_found(struct control *control, struct error *err)
{
    const struct selection *selection = control->options->selection;

    return selection->selectors.count
               ? !files_check_matches(control, selection, &control->matches, err)
               : control->has_markers;
}

/* In `env X=1 ./server` or `sh -c './server -v'`, the program that matters is a later word. */
static void plan_command_words(struct control *control)
{
    struct error ignored;

    for (char *const *argument = control->options->command + 1; *argument; argument++) {
        AUTO_FREE char *words = mem_strdup(*argument);
        bool whole = !access(*argument, X_OK);

        for (char *rest = words, *word; (word = strsep(&rest, whole ? "" : " \t\n;&|()<>'\"`"));) {
            AUTO_FREE char *path = *word ? find_program(word) : NULL;

            if (path && !file_add_path(control, path, &ignored) && all_found(control, &ignored))
                return;
        }
    }
}

static int refuse_seccomp(const struct control *control, struct error *err)
{
    map_each (entry, &control->processes)
        if (proc_status((pid_t)entry->a, "Seccomp") > 0)
            return error_set(
                err, -EPERM,
                "--returns fast could kill process %d, whose seccomp filter may forbid "
                "the return probe's system call; use --returns safe",
                (pid_t)entry->a);
    return 0;
}

static bool is_matched(const struct control *control, size_t selector)
{
    return selector < control->matches.found.count && control->matches.found.items[selector];
}

int startup_plan(struct control *control, struct error *err)
{
    const struct session_options *options = control->options;
    const struct selection *selection = options->selection;
    int result = options->fast_returns ? refuse_seccomp(control, err) : 0;

    if (!result)
        result = processes_scan(control, err);
    /* A file that is named by its path may be loaded or started later. */
    for (size_t i = 0; !result && i < selection->selectors.count; i++) {
        const char *file = selection->selectors.items[i].file;

        if (file && strchr(file, '/') && !is_matched(control, i) && !files_map_path(control, file))
            result = file_add_path(control, file, err);
    }
    if (result || all_found(control, err))
        return result;
    if (options->command)
        plan_command_words(control);

    if (control->denied_code && !all_found(control, err))
        return error_set(err, control->denied_code, "%s", control->denied.text);
    if (control->cgroup && !control->process_total) {
        event_queue_say(&control->queue, EVENT_WARNING,
                        "the cgroup has no process yet; waiting for one");
        return 0;
    }
    if (!selection->selectors.count && !control->has_markers && !options->pick_hot)
        event_queue_say(
            &control->queue, EVENT_WARNING,
            "the target has no markers so far; trace its functions with -f PATTERN or its "
            "USDT probes with -u (scopetop list shows both)");
    return files_check_matches(control, selection, &control->matches, err);
}

char *startup_describe_target(const struct control *control, pid_t command_pid)
{
    const struct session_options *options = control->options;

    if (options->cgroup)
        return mem_printf("cgroup %s", options->cgroup);

    pid_t pid = command_pid ? command_pid : options->pids[0];
    AUTO_FREE char *name = proc_name(pid);
    return options->pid_count > 1
               ? mem_printf("%s (%d and %zu more)", name, pid, options->pid_count - 1)
               : mem_printf("%s (%d)", name, pid);
}
