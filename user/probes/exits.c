/* Moves the sites that see a function return.
 *
 * The kernel single-steps `ret`, which under virtualisation costs up to sixteen emulated hits. Soon
 * after nearly every call there is an instruction that it emulates, and the entry probe sees each
 * return address. A call from a caller that has no site yet is counted as untimed. */
#include "probes/probes_private.h"

#include "base/clock.h"

/* By then the replaced link has closed. */
#define CLOSING_NS (300 * NS_PER_MS)

static struct seen_addresses *callers_of(const struct probe_set *probes,
                                         const struct traced_scope *scope)
{
    return probes->decode_sites[scope->entry->id].seen_addresses;
}

void probes_watch_callers(struct probe_set *probes, uint32_t id)
{
    const struct traced_scope *scope = scopes_find(probes, id);

    if (scope->can_use_callers && !callers_of(probes, scope))
        probes->decode_sites[scope->entry->id].seen_addresses =
            mem_alloc(1, sizeof(struct seen_addresses));
}

static struct target_file *locate_caller(struct probe_set *probes, const struct traced_scope *scope,
                                         const struct seen_address *caller, uint64_t *vaddr)
{
    const struct target_process *process = target_process(probes->target, (pid_t)caller->pid);
    uint64_t entry = process ? maps_address_of(&process->maps, scope->file->device,
                                               scope->file->inode, scope->entry->plan.file_offset)
                             : 0;

    return entry ? target_locate(probes->target, process->pid, entry + caller->address, vaddr)
                 : NULL;
}

static bool add_sites(struct probe_set *probes, struct target_file *file,
                      struct traced_scope *scope, const struct plan *plan, enum site_part part)
{
    vec_each (wanted, &plan->sites) {
        bool known = false;

        /* Processes with different layouts see one caller in another file at different distances.
         */
        vec_each (site, &scope->sites)
            known |= (*site)->file->file == file && (*site)->part == part &&
                     (*site)->plan.role == wanted->role && (*site)->plan.vaddr == wanted->vaddr;
        if (!known && !sites_add(probes, file, scope, wanted, part))
            return false;
    }
    return true;
}

static bool plan_callers(struct probe_set *probes, struct traced_scope *scope)
{
    const struct seen_addresses *callers = callers_of(probes, scope);

    if (callers->overflowed)
        return false;
    for (uint32_t count = callers->count; scope->callers_covered < count;
         scope->callers_covered++) {
        AUTO(plan_free) struct plan plan = {0};
        uint64_t vaddr;
        struct target_file *file =
            locate_caller(probes, scope, &callers->items[scope->callers_covered], &vaddr);

        if (!file ||
            !plan_caller_sites(file->binary, vaddr, scope->file->binary, scope->vaddr, &plan) ||
            !add_sites(probes, file, scope, &plan, PART_CALLER))
            return false;
    }
    return true;
}

static bool plan_jumps(struct probe_set *probes, struct traced_scope *scope)
{
    AUTO(plan_free) struct plan plan = {0};

    return plan_tail_jumps(scope->file->binary, scope->vaddr,
                           probes->patching.on && fitness_is_likely(probes, scope->file), &plan) &&
           add_sites(probes, scope->file, scope, &plan, PART_TAIL_JUMP);
}

/* Tells the decoder which callers' sites it can rely on. They are planted by now. */
static void rely_on_callers(struct probe_set *probes, struct traced_scope *scope, bool first)
{
    struct seen_addresses *callers = callers_of(probes, scope);
    uint64_t now_ns = probes_now_ns(probes);

    for (uint32_t i = 0; i < scope->callers_covered; i++)
        if (!callers->items[i].covered_ns)
            callers->items[i].covered_ns = now_ns;
    if (!first)
        return;
    event_queue_post(
        probes->options.queue,
        (struct queued_event){.event = {.type = EVENT_SCOPE_MOVED, .scope = scope->id}});
    callers->blind_ns = now_ns + CLOSING_NS;
}

void probes_move_exits(struct probe_set *probes, uint32_t id, enum exit_place place)
{
    struct traced_scope *scope = scopes_find(probes, id);
    uint32_t covered = scope->callers_covered;

    if (scope->detached || !scope->entry)
        return;
    if (place == EXITS_IN_CALLERS && !plan_callers(probes, scope)) {
        scope->can_use_callers = false;
        place = EXITS_OWN;
    } else if (place == EXITS_AT_JUMPS && !plan_jumps(probes, scope)) {
        scope->can_use_jumps = false;
        place = EXITS_OWN;
    }
    if (scope->exit_places == 1u << place && covered == scope->callers_covered)
        return;
    struct exit_move move = {scope, place, scope->exit_places & 1 << EXITS_IN_CALLERS};
    if (move.from_callers && place != EXITS_IN_CALLERS)
        callers_of(probes, scope)->blind_ns = 0;
    scope->exit_places |= 1 << place;
    sites_refresh(probes, scope);
    vec_push(&probes->moves, move);
}

void probes_finish_moves(struct probe_set *probes)
{
    struct error ignored;

    if (!probes->moves.count)
        return;
    probes_plant(probes, &ignored);
    vec_each (move, &probes->moves) {
        struct traced_scope *scope = move->scope;

        if (scope->detached)
            continue;
        if (move->place == EXITS_IN_CALLERS) {
            rely_on_callers(probes, scope, !move->from_callers);
        } else if (move->from_callers) {
            callers_of(probes, scope)->all_covered = true;
            scope->can_use_callers = false;
        }
        /* A call in flight may be past its new exit, but that is over by the time the old ones
         * close. */
        scope->exit_places = 1 << move->place;
        sites_refresh(probes, scope);
    }
    probes->moves.count = 0;
}
