/* A probe set's life, and its answer to each change of the target. */
#include "probes/probes_private.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/stat.h>

/* The kernel closes perf links one at a time. */
#define PERF_CLOSE_NS (100 * NS_PER_MS)
#define IN_FLIGHT_US 200
#define REFRESH_NS NS_PER_S

struct probe_set *probes_new(const struct probe_options *options)
{
    struct probe_set *probes = mem_alloc(1, sizeof *probes);

    probes->options = *options;
    probes->closer = link_closer_new();
    probes->markers = (struct traced_scope){.id = MARKERS_SCOPE, .exit_places = 1 << EXITS_OWN};
    /* Only the pages that are used become memory. */
    probes->decode_sites = mem_alloc(MAX_SITES, sizeof *probes->decode_sites);
    if (options->may_patch)
        probes->patching.ids = mem_alloc(1, sizeof *probes->patching.ids);
    probes->patching.on = options->patch;
    calibrate(probes);
    return probes;
}

struct decode_site *probes_decode_sites(struct probe_set *probes)
{
    return probes->decode_sites;
}

struct patch_ids *probes_patch_ids(struct probe_set *probes)
{
    return probes->patching.ids;
}

void probes_set_target(struct probe_set *probes, struct target_set *target)
{
    probes->target = target;
}

void probes_arm(struct probe_set *probes)
{
    probes->armed = true;
}

struct probe_status probes_status(const struct probe_set *probes)
{
    return (struct probe_status){.scopes = probes->scope_total,
                                 .sites = probes->site_total,
                                 .has_markers = probes->has_markers,
                                 .patching = probes->patching.on,
                                 .patched_scopes = probes->patching.scope_total,
                                 .has_patches = probes->patching.in_use,
                                 .detach_ns = probes->perf_links * PERF_CLOSE_NS};
}

int probes_check_matches(struct probe_set *probes, struct error *err)
{
    return scopes_check_matches(probes, probes->options.selection, &probes->matches, err);
}

bool probes_selector_matched(const struct probe_set *probes, size_t selector)
{
    return selector < probes->matches.found.count && probes->matches.found.items[selector];
}

static int plan_new_file(struct probe_set *probes, struct target_file *file, struct error *err)
{
    struct plan_options options = scopes_plan_options(probes, file);
    const char *hazard = options.fast_returns ? binary_return_hazard(file->binary) : NULL;
    AUTO(plan_free) struct plan plan = {0};
    int result =
        plan_file(file->binary, probes->options.selection, &options, &plan, &probes->matches, err);

    /* The plan may be of half of each version. The new one will appear as another file. */
    if (write_watch_tripped(&file->writes)) {
        target_warn_unread(probes->target, binary_path(file->binary));
        return 0;
    }
    if (hazard)
        result = error_set(
            err, -EPERM,
            "--returns fast could crash the target, because of %s: %s; use --returns safe",
            binary_path(file->binary), hazard);
    if (hazard && probes->armed)
        vec_each (scope, &probes->scopes)
            if ((*scope)->info->kind == SCOPE_FUNCTION)
                scopes_detach(probes, *scope);
    if (result)
        return result;
    scopes_adopt(probes, file, &plan, ORIGIN_SELECTION);
    if (sites_file(probes, file))
        sites_warn_late(probes, sites_file(probes, file));
    return 0;
}

static bool is_needed(const struct probe_set *probes, const struct probed_file *file)
{
    struct stat status;

    /* It is kept while it can be run again, so that its next start is seen whole. */
    if (!fstat(binary_fd(file->binary), &status) && status.st_nlink)
        return true;
    map_each (entry, &probes->processes)
        if (map_get(&((const struct probed_process *)entry->value)->link_sets, file->index, 0))
            return true;
    return false;
}

static void forget_file(struct probe_set *probes, struct target_file *file, bool rewritten)
{
    struct probed_file *probed = sites_file(probes, file);

    if (probed && rewritten)
        guard_release_file(probes, probed);
    else if (probed && is_needed(probes, probed))
        return;
    if (probed) {
        attach_release(probes, &probed->links);
        programs_guard_file(probes->options.programs, file->identity, 0);
        map_each (entry, &probes->processes)
            patches_forget(entry->value, probed->index);
        sites_free_file(probes, probed);
    }
    fitness_forget(probes, (uintptr_t)file);
    target_forget_file(probes->target, file);
}

static bool is_uncovered(const struct probe_set *probes, const struct target_change *change,
                         const struct probed_file *file)
{
    const struct target_process *process = target_process(probes->target, change->pid);

    if (change->kind == CHANGE_FILE_LOADED)
        return change->file == file->file &&
               (file->bare || !sites_has_links(probes, change->pid, file));
    if (file->file->exclusive || (file->bare && patches_cover(probes, file, change->pid)))
        return false;
    /* The parent may have become another program since. */
    return (process && maps_find_file(&process->maps, file->file->device, file->file->inode)) ||
           (!file->file->expected && sites_has_links(probes, change->pid, file));
}

/* A link for one process covers neither its children nor another process that loads the file. */
static void note_uncovered(struct probe_set *probes, const struct target_change *change)
{
    map_each (entry, &probes->files) {
        struct probed_file *file = entry->value;

        if (!file->late && file->planted.count && is_uncovered(probes, change, file))
            sites_warn_late(probes, file);
    }
}

/* Its links died with a thread. The notice comes before that thread has let go of its memory. */
static void reanchor(struct probe_set *probes, pid_t pid)
{
    struct target_process *process = target_process(probes->target, pid);

    if (!attach_release_process(probes, pid) || !process || process->exited_ns)
        return;
    usleep(2000);
    sites_process(probes, pid)->remapped = target_read_maps(probes->target, process);
    probes->reattached = true;
}

static void on_outsider(struct probe_set *probes, const struct target_change *hit)
{
    /* It has joined the target's cgroup. */
    if (target_process(probes->target, hit->pid)) {
        probes->options.programs->switches->outsider_seen[hit->file_index] = false;
        return;
    }
    map_each (entry, &probes->files) {
        struct probed_file *file = entry->value;

        if (file->index == hit->file_index && file->file->exclusive) {
            file->file->exclusive = false;
            file->changed = true;
        }
    }
}

static int take_change(struct probe_set *probes, const struct target_change *change,
                       struct error *err)
{
    switch (change->kind) {
    case CHANGE_FILE_APPEARED:
        return plan_new_file(probes, change->file, err);
    case CHANGE_FILE_SHARED:
        sites_file(probes, change->file)->changed = true;
        break;
    case CHANGE_FILE_UNMAPPED:
    case CHANGE_FILE_REWRITTEN:
        forget_file(probes, change->file, change->kind == CHANGE_FILE_REWRITTEN);
        break;
    case CHANGE_FILE_LOADED:
    case CHANGE_PROCESS_FORKED:
    case CHANGE_CODE_MOVED:
        break;
    case CHANGE_PROCESS_MAPPED:
        sites_process(probes, change->pid)->remapped = true;
        if (target_process(probes->target, change->pid))
            areas_survey(probes, target_process(probes->target, change->pid));
        break;
    case CHANGE_PROCESS_GONE:
        attach_release_process(probes, change->pid);
        break;
    case CHANGE_PROCESS_UNANCHORED:
        reanchor(probes, change->pid);
        break;
    case CHANGE_CHILD_UNFOLLOWED:
        probes->unfollowed_child = true;
        break;
    case CHANGE_OUTSIDER_HIT:
        on_outsider(probes, change);
        break;
    }
    return 0;
}

/* A child that we do not follow has inherited our breakpoints. When a link closes, the kernel takes
 * them out of every process that no link asks for. */
static void relieve_children(struct probe_set *probes)
{
    if (!probes->unfollowed_child || probes_now_ns(probes) < probes->refreshed_ns + REFRESH_NS)
        return;
    map_each (entry, &probes->files)
        ((struct probed_file *)entry->value)->changed = true;
    areas_relieve_outsiders(probes);
    probes->unfollowed_child = false;
    probes->refreshed_ns = probes_now_ns(probes);
}

int probes_follow(struct probe_set *probes, struct error *err)
{
    struct target_changes changes = target_take_changes(probes->target);
    int result = 0;

    /* First: a stopped process must not wait for a plan, and one that is gone still has its links.
     */
    vec_each (change, &changes) {
        if (change->kind == CHANGE_CODE_MOVED)
            guard_repair(probes, change);
        else if (change->kind == CHANGE_FILE_LOADED || change->kind == CHANGE_PROCESS_FORKED)
            note_uncovered(probes, change);
    }
    vec_each (change, &changes) {
        if (result || !(result = take_change(probes, change, err)) || !probes->armed)
            continue;
        event_queue_warn(probes->options.queue, DIAG_PLAN_FAILED, "%s", err->text);
        result = 0;
    }
    vec_free(&changes);
    guard_processes(probes);
    relieve_children(probes);
    areas_tidy(probes);
    if (probes->armed)
        verify_audit(probes);
    return result;
}

/* No process is stopped for a repair after this, or left waiting for one. */
static void end_guard(struct probe_set *probes)
{
    if (probes->released || !probes->files.count)
        return;
    probes->released = true;
    map_each (entry, &probes->files)
        programs_guard_file(probes->options.programs,
                            ((struct probed_file *)entry->value)->file->identity, 0);
    usleep(IN_FLIGHT_US);
    target_read_notices(probes->target);

    struct target_changes changes = target_take_changes(probes->target);
    vec_each (change, &changes)
        if (change->kind == CHANGE_CODE_MOVED)
            guard_repair(probes, change);
    vec_free(&changes);
}

uint64_t probes_release(struct probe_set *probes)
{
    bool perf_only = probes->options.programs->multi_fd < 0;
    size_t closing = probes->perf_links + (perf_only ? link_closer_pending(probes->closer) : 0);

    if (!probes->released && probes->files.count) {
        probes->audited_ns = 0;
        verify_audit(probes);
    }
    semaphores_correct(probes);
    sites_announce_gaps(probes);
    for (struct map_entry *entry; (entry = map_next(&probes->processes, NULL));)
        attach_release_process(probes, (pid_t)entry->a);
    map_each (entry, &probes->files) {
        semaphores_correct_outsiders(probes, entry->value);
        attach_release(probes, &((struct probed_file *)entry->value)->links);
    }
    end_guard(probes);
    areas_release(probes);
    return closing * PERF_CLOSE_NS;
}

void probes_free(struct probe_set *probes)
{
    if (!probes)
        return;
    vec_each (scope, &probes->scopes) {
        vec_free(&(*scope)->sites);
        free((*scope)->info);
        free(*scope);
    }
    vec_free(&probes->scopes);
    for (struct map_entry *entry; (entry = map_next(&probes->files, NULL));)
        sites_free_file(probes, entry->value);
    for (uint32_t id = 0; id < probes->site_count; id++)
        free(probes->decode_sites[id].seen_addresses);
    for (struct map_entry *entry; (entry = map_next(&probes->patching.facts, NULL));)
        fitness_forget(probes, entry->a);
    map_free(&probes->patching.facts);
    map_free(&probes->patching.areas);
    map_free(&probes->patching.noted);
    free(probes->patching.ids);
    map_free(&probes->files);
    map_free(&probes->processes);
    map_free(&probes->functions);
    map_free_values(&probes->specs);
    vec_free(&probes->resuming);
    vec_free(&probes->moves);
    vec_free(&probes->markers.sites);
    vec_free(&probes->matches.found);
    link_closer_free(probes->closer);
    free(probes->decode_sites);
    free(probes);
}
