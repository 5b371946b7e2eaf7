/* The sites of each file, as BPF and the decoder need to know them. */
#include "probes/probes_private.h"

#include "base/clock.h"
#include "elf/notes/probe_notes.h"

struct spec_row {
    struct probe_spec spec;
    uint32_t index;
};

uint64_t probes_now_ns(const struct probe_set *probes)
{
    return clock_kernel_ns(probes->options.clock_offset_ns);
}

/* Most sites do the same few things, so they share rows of the BPF table. */
static const struct spec_row *intern_spec(struct probe_set *probes, const struct probe_spec *spec)
{
    uint64_t hash = map_hash(MAP_HASH_START, spec, sizeof *spec);
    struct spec_row *row = map_get(&probes->specs, hash, 0);

    if (row || probes->spec_count == MAX_SPECS ||
        programs_set_spec(probes->options.programs, probes->spec_count, spec))
        return row;
    row = mem_copy(&(struct spec_row){*spec, probes->spec_count++}, sizeof *row);
    map_put(&probes->specs, hash, 0, row);
    return row;
}

struct probed_file *sites_file(const struct probe_set *probes, const struct target_file *file)
{
    return map_get(&probes->files, (uintptr_t)file, 0);
}

void sites_warn_late(const struct probe_set *probes, struct probed_file *file)
{
    file->late |= probes->armed;
}

static void announce_late(struct probe_set *probes, struct probed_file *file)
{
    if (!file->late || file->warned_late)
        return;
    file->warned_late = true;
    event_queue_warn(
        probes->options.queue, DIAG_PICKED_UP_LATE,
        "%s was picked up late, in a new child or as it was loaded: calls in the first "
        "moments may be missing",
        binary_path(file->binary));
}

void sites_announce_gaps(struct probe_set *probes)
{
    map_each (entry, &probes->files)
        announce_late(probes, entry->value);
    if (probes->reattached)
        event_queue_warn(probes->options.queue, DIAG_REATTACHED,
                         "a process's probes had to be attached again after its main thread went: "
                         "calls in between are missing");
    probes->reattached = false;
}

static void announce_file(struct probe_set *probes, const struct binary *binary)
{
    struct queued_event queued = {
        .event.type = EVENT_FILE,
        .owned = {mem_strdup(binary_path(binary)), mem_strdup(binary_build_id(binary))}};

    queued.event.file.path = queued.owned[0];
    queued.event.file.build_id = queued.owned[1];
    event_queue_post(probes->options.queue, queued);
}

/* NULL if every index is taken. */
static struct probed_file *need_file(struct probe_set *probes, struct target_file *file)
{
    volatile struct switches *switches = probes->options.programs->switches;
    struct probed_file *probed = sites_file(probes, file);

    /* Index 0 is the tracer's own, for calibration. */
    for (uint32_t index = 1; !probed && index < MAX_FILES; index++) {
        if (probes->file_index_used[index])
            continue;
        probes->file_index_used[index] = true;
        switches->outsider_seen[index] = false;
        probed = mem_alloc(1, sizeof *probed);
        *probed = (struct probed_file){.file = file,
                                       .binary = file->binary,
                                       .index = index,
                                       .generation = switches->generation[index]};
        map_put(&probes->files, (uintptr_t)file, 0, probed);
        announce_file(probes, file->binary);
    }
    return probed;
}

/* A marker's one-byte nop is followed by a long one, which some kernels turn into a call. */
static void use_long_nop(const struct probe_set *probes, struct plan_site *plan)
{
    if (plan->cost != COST_NOP)
        return;
    if (!probes->long_nops) {
        plan->cost = COST_EMULATED;
        return;
    }
    plan->vaddr++;
    plan->file_offset++;
    for (size_t i = 0; i < plan->spec.operand_count; i++)
        plan->spec.args[i].offset -= plan->spec.args[i].base == REGISTER_SITE;
}

void sites_set_active(struct probe_set *probes, struct site *site, bool active)
{
    if (site->active == active)
        return;
    site->active = active;
    site->file->changed = true;
    if (active)
        probes->site_total++;
    else
        probes->site_total--;
}

static bool is_wanted(const struct site *site)
{
    static const uint32_t places[] = {
        [PART_ALWAYS] = UINT32_MAX,
        [PART_OWN_EXIT] = 1 << EXITS_OWN | 1 << EXITS_AT_JUMPS,
        [PART_TAIL_CALLEE] = 1 << EXITS_OWN,
        [PART_TAIL_JUMP] = 1 << EXITS_AT_JUMPS,
        [PART_CALLER] = 1 << EXITS_IN_CALLERS,
    };
    const struct traced_scope *scope = site->scope;

    return !scope ||
           (!scope->detached && !scope->paused && scope->exit_places & places[site->part]);
}

void sites_refresh(struct probe_set *probes, struct traced_scope *scope)
{
    vec_each (site, &scope->sites)
        sites_set_active(probes, *site, !(*site)->refused && is_wanted(*site));
}

bool sites_is_mapped(const struct target_process *process, const struct probed_file *file)
{
    return !process->exited_ns &&
           maps_find_file(&process->maps, file->file->device, file->file->inode);
}

bool sites_has_links(const struct probe_set *probes, pid_t pid, const struct probed_file *file)
{
    const struct probed_process *probed = map_get(&probes->processes, (uint64_t)pid, 0);

    return file->file->exclusive || (probed && map_get(&probed->link_sets, file->index, 0));
}

bool sites_is_patchable(const struct plan_site *plan)
{
    return plan->patch.form && !(plan->flags & (PLAN_GUARDED | PLAN_RETURN_PROBE)) &&
           trampoline_takes(&plan->spec);
}

/* A site that comes later takes the patch of its instruction. To give that a uprobe instead would
 * leave a gap between the two. */
static void share_patch(struct probe_set *probes, struct target_file *file, struct plan_site *plan)
{
    const struct probed_file *probed = sites_file(probes, file);
    const struct instruction *instruction =
        probed ? map_get(&probed->instructions, plan->file_offset, 0) : NULL;

    if (instruction && instruction->key)
        plan->patch = instruction->patch;
}

struct site *sites_add(struct probe_set *probes, struct target_file *file,
                       struct traced_scope *scope, const struct plan_site *plan,
                       enum site_part part)
{
    struct site new = {.part = part, .scope = scope};
    struct plan_site own = *plan;

    use_long_nop(probes, &own);
    share_patch(probes, file, &own);
    if (!sites_is_patchable(&own))
        own.patch.form = PATCH_NONE;
    const struct spec_row *row = intern_spec(probes, &own.spec);
    if (!row || probes->site_count == MAX_SITES || !(new.file = need_file(probes, file))) {
        event_queue_warn(
            probes->options.queue, DIAG_TOO_MANY_PROBES,
            "some scopes are not traced: a session takes %d probes, of %d different forms, "
            "in %d files; select fewer",
            MAX_SITES, MAX_SPECS, MAX_FILES - 1);
        return NULL;
    }
    new.plan = (struct site_plan){own.vaddr, own.file_offset, own.semaphore_offset,
                                  own.role,  own.cost,        own.flags,
                                  own.patch, &row->spec};
    new.id = probes->site_count++;
    new.spec_index = row->index;
    new.file->miscounted |=
        plan->semaphore_offset &&
        (binary_maps_twice(file->binary, plan->semaphore_offset, (uint64_t)getpagesize()) ||
         binary_maps_twice(file->binary, new.plan.file_offset, (uint64_t)getpagesize()));
    new.counted_hits = probes->options.programs->site_hits[HIT_COUNTER(new.id)];

    struct decode_site *decode = &probes->decode_sites[new.id];
    decode->scope = scope ? scope->id : DECODE_HIDDEN_SCOPE;
    decode->role = plan->role;
    decode->event_flags = plan->flags & PLAN_GUARDED ? EVENT_GUARDED : 0;
    decode->spec = &row->spec;

    struct site *site = mem_copy(&new, sizeof new);
    vec_push(&site->file->sites, site);
    if (scope)
        vec_push(&scope->sites, site);
    sites_set_active(probes, site, is_wanted(site));
    return site;
}

static void leave_file(struct probe_set *probes, struct traced_scope *scope,
                       const struct probed_file *file)
{
    size_t kept = 0;

    vec_each (site, &scope->sites)
        if ((*site)->file != file)
            scope->sites.items[kept++] = *site;
    scope->sites.count = kept;
    if (scope->file != file->file)
        return;
    /* A marker's id may serve the file that has replaced this one, so nothing is detached. */
    map_remove(&probes->functions, (uintptr_t)scope->file, scope->vaddr);
    scope->file = NULL;
    scope->entry = NULL;
    scope->can_use_callers = scope->can_use_jumps = false;
}

void sites_free_file(struct probe_set *probes, struct probed_file *file)
{
    announce_late(probes, file);
    leave_file(probes, &probes->markers, file);
    vec_each (scope, &probes->scopes)
        leave_file(probes, *scope, file);
    vec_each (site, &file->sites) {
        sites_set_active(probes, *site, false);
        free(*site);
    }
    vec_free(&file->sites);
    map_free(&file->planted);
    map_free(&file->joined);
    map_each (entry, &file->instructions)
        vec_free(&((struct instruction *)entry->value)->sites);
    map_free_values(&file->instructions);
    map_remove(&probes->files, (uintptr_t)file->file, 0);
    probes->file_index_used[file->index] = false;
    free(file);
}

int sites_firing_rank(const struct site *site)
{
    enum role role = site->plan.role;

    if (site->part == PART_CALLER && role == ROLE_RETURNED)
        return 0;
    return role == ROLE_ENTER || role == ROLE_ARM || role == ROLE_PAIR_BEGIN ||
                   role == ROLE_ASYNC_BEGIN
               ? 1
               : 2;
}

struct probed_process *sites_process(struct probe_set *probes, pid_t pid)
{
    struct probed_process *probed = map_get(&probes->processes, (uint64_t)pid, 0);

    if (!probed) {
        probed = mem_alloc(1, sizeof *probed);
        map_put(&probes->processes, (uint64_t)pid, 0, probed);
    }
    return probed;
}

void sites_mark_gap(struct probe_set *probes)
{
    if (probes->armed)
        event_queue_post(
            probes->options.queue,
            (struct queued_event){.event = {.type = EVENT_LOSS, .time_ns = probes_now_ns(probes)}});
}

uint64_t sites_add_loose(struct probe_set *probes, enum probe_kind kind)
{
    const struct spec_row *row = intern_spec(probes, &(struct probe_spec){.kind = kind});

    if (!row || probes->site_count == MAX_SITES)
        return 0;
    struct decode_site *decode = &probes->decode_sites[probes->site_count];
    decode->cost = COST_EMULATED;
    decode->spec = &row->spec;
    return COOKIE(probes->site_count++, row->index, 0, 0);
}
