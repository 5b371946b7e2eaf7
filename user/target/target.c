/* Keeps the tables of processes and files up to date, from what BPF and the kernel report. */
#include "target/target_private.h"

#include "base/clock.h"
#include "base/macros.h"
#include "linux/features.h"

#include <string.h>

#define LIST_CGROUP_NS (100 * NS_PER_MS)
#define CHECK_NS (50 * NS_PER_MS)
#define SWEEP_NS NS_PER_S
/* Where no event tells of new mappings. */
#define POLL_MAPS_NS (50 * NS_PER_MS)
#define POLL_MAPS_NS_A_PROCESS (10 * NS_PER_MS)

int target_open(const struct target_options *options, struct target_set **out, struct error *err)
{
    struct target_set *target = *out = mem_alloc(1, sizeof *target);
    const struct programs *programs = options->programs;

    target->options = *options;
    pthread_mutex_init(&target->lock, NULL);
    int result = ring_open(&target->notices, programs->notices_fd, programs->notices_bytes);
    if (result)
        return error_set(err, result, "cannot map a BPF ring: %s", strerror(-result));
    target->polls_maps = !feature_available(FEATURE_PERF_EVENTS);
    if (!target->polls_maps && (result = mmap_events_open(&target->mmap_events, err)))
        return result;
    return options->cgroup ? cgroup_start(target, err) : processes_enrol_given(target, err);
}

void target_free(struct target_set *target)
{
    if (!target)
        return;
    mmap_events_close(&target->mmap_events);
    ring_close(&target->notices);
    processes_free(target);
    files_free(target);
    vec_free(&target->changes);
    map_free(&target->moves);
    free(target->cgroup);
    free(target);
}

void target_arm(struct target_set *target)
{
    target->armed = true;
    target->armed_real_ns = clock_read_ns(CLOCK_REALTIME_COARSE);
}

void target_fds(const struct target_set *target, int fds[TARGET_FD_COUNT])
{
    fds[0] = target->options.programs->notices_fd;
    fds[1] = mmap_events_fd(&target->mmap_events);
}

uint64_t target_ended_ns(const struct target_set *target)
{
    return target->ended_ns;
}

struct target_changes target_take_changes(struct target_set *target)
{
    struct target_changes changes = target->changes;

    target->changes = (struct target_changes){0};
    return changes;
}

static void on_notice(void *context, const void *record, size_t size)
{
    const struct notice *notice = record;
    struct target_set *target = context;
    pid_t pid = (pid_t)notice->pid;

    (void)size;
    if (notice->type == NOTICE_FORK && target->options.no_children) {
        target_report(target, (struct target_change){.kind = CHANGE_CHILD_UNFOLLOWED});
    } else if (notice->type == NOTICE_FORK) {
        processes_track(target, pid);
        target_report(target,
                      (struct target_change){CHANGE_PROCESS_FORKED, .pid = (pid_t)notice->tid});
    } else if (notice->type == NOTICE_HAZARD) {
        hazards_notice(target, pid);
    } else if (notice->type == NOTICE_CODE_MOVED &&
               !map_get(&target->moves, notice->tid, notice->base)) {
        map_put(&target->moves, notice->tid, notice->base, target);
        target_report(target,
                      (struct target_change){CHANGE_CODE_MOVED, pid, notice->file,
                                             .tid = (pid_t)notice->tid, .base = notice->base});
    } else if (notice->type == NOTICE_EXIT) {
        processes_mark_exited(target, target_process(target, pid));
    } else if (notice->type == NOTICE_UNANCHORED && processes_is_live(target, pid)) {
        target_report(target, (struct target_change){CHANGE_PROCESS_UNANCHORED, .pid = pid});
    } else if (notice->type == NOTICE_OUTSIDER) {
        cgroup_recheck(target);
        target_report(target,
                      (struct target_change){CHANGE_OUTSIDER_HIT, pid, .file_index = notice->file});
    }
}

void target_read_notices(struct target_set *target)
{
    ring_read(&target->notices, ring_end(&target->notices), SIZE_MAX, on_notice, target);
}

void target_end_move(struct target_set *target, const struct target_change *moved)
{
    target_read_notices(target);
    map_remove(&target->moves, (uint64_t)moved->tid, moved->base);
}

static void on_mapping(struct target_set *target, const struct new_mapping *seen)
{
    bool exclusive = map_get(&target->claimed_numbers, (uint32_t)seen->inode, 0);

    if (seen->pid == getpid())
        return;
    if (!processes_is_live(target, seen->pid) &&
        (exclusive || target->now_ns - target->listed_ns > 5 * NS_PER_MS))
        cgroup_recheck(target);

    struct target_process *process = target_process(target, seen->pid);
    if (process)
        process->stale = target->loading = true;
    else
        outsiders_note_mapping(target, seen);
}

static void listen(struct target_set *target)
{
    struct programs *programs = target->options.programs;

    /* In this order, a child's fork is known by the time that its mappings are judged. */
    mmap_events_read(&target->mmap_events);
    target_read_notices(target);
    vec_each (seen, &target->mmap_events.seen)
        on_mapping(target, seen);

    if (target->polls_maps && !target->rescan_ns)
        target->rescan_ns =
            target->now_ns + max_u64(POLL_MAPS_NS, target->process_count * POLL_MAPS_NS_A_PROCESS);
    if (target->mmap_events.overflowed ||
        (target->rescan_ns && target->now_ns > target->rescan_ns)) {
        target->rescan_ns = 0;
        map_each (entry, &target->processes)
            ((struct target_process *)entry->value)->stale = true;
    }
    if (target->mmap_events.overflowed && target->armed)
        event_queue_warn(target->options.queue, DIAG_LOADS_UNSEEN,
                         "the machine started programs faster than they could be followed: calls "
                         "in a short-lived one may be missing");
    target->mmap_events.overflowed = false;

    if (target->notices_lost != programs->switches->notices_lost) {
        struct pids pids = {0};

        target->notices_lost = programs->switches->notices_lost;
        programs_list_targets(programs, &pids);
        vec_each (pid, &pids)
            processes_track(target, *pid);
        vec_free(&pids);
    }
}

static void scan(struct target_set *target)
{
    map_each (entry, &target->processes) {
        struct target_process *process = entry->value;

        if (process->stale && !process->exited_ns && target_read_maps(target, process)) {
            target_report(target,
                          (struct target_change){CHANGE_PROCESS_MAPPED, .pid = process->pid});
        }
        process->stale = false;
    }
}

void target_poll(struct target_set *target, uint64_t now_ns)
{
    bool sweep = target->armed && now_ns > target->swept_ns + SWEEP_NS;

    target->now_ns = now_ns;
    listen(target);
    if (now_ns > target->listed_ns + LIST_CGROUP_NS)
        cgroup_recheck(target);
    if (sweep)
        processes_sweep(target);
    if (now_ns > target->checked_ns + CHECK_NS) {
        target->checked_ns = now_ns;
        hazards_recheck(target);
        files_find_rewritten(target);
    } else if (target->loading) {
        files_find_rewritten(target);
    }
    scan(target);
    vec_each (seen, &target->mmap_events.seen)
        loads_report(target, seen);
    mmap_events_forget(&target->mmap_events);
    target->loading = false;
    /* Last, so that no later change names a file that has been forgotten. */
    if (sweep) {
        target->swept_ns = now_ns;
        files_sweep(target);
    }
}

void target_check_end(struct target_set *target, uint64_t now_ns)
{
    if (!target->process_count && !target->cgroup && !target->ended_ns)
        target->ended_ns = now_ns;
}
