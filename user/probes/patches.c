/* Keeps each process's patches in line with the active sites.
 *
 * A uprobe stands in wherever a patch is not in place. A link for every process is planted first,
 * and patches replace its breakpoints, so a program that starts later is seen from its first call.
 * The other way round would do harm: the kernel would write over a patch's first byte, and later
 * put back the wrong one. So a new link leaves out what may be patched in a process that it covers.
 */
#include "probes/probes_private.h"

#include "base/clock.h"
#include "base/macros.h"
#include "patch/trampoline.h"

#include <errno.h>

#define FIRST_RETRY_NS (2 * NS_PER_MS)
#define LAST_RETRY_NS NS_PER_S

/* ---- What is wanted ---- */

/* The same in every tracer that wants the same records there. */
static uint64_t id_of(const struct site *site)
{
    const uint64_t facts[] = {site->file->file->inode, site->plan.file_offset, site->plan.role,
                              site->scope ? site->scope->vaddr : 0};
    uint64_t hash = map_hash(map_hash(MAP_HASH_START, site->plan.spec, sizeof *site->plan.spec),
                             facts, sizeof facts);

    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return (hash | UINT64_C(1) << 17) >> 17 << 17 |
           (site->plan.role == ROLE_ENTER ? 0 : PATCH_ENDS);
}

static bool enrol(struct probe_set *probes, struct site *site)
{
    const struct decode_site *decode = &probes->decode_sites[site->id];

    if (!site->patch_number)
        site->patch_number =
            patch_ids_add(probes->patching.ids, id_of(site), site->id, decode->scope, decode->role);
    return site->patch_number;
}

static int compare_firing(const void *left, const void *right)
{
    const struct site *a = *(struct site *const *)left, *b = *(struct site *const *)right;

    return COMPARE(sites_firing_rank(a), sites_firing_rank(b)) ?: COMPARE(b->id, a->id);
}

static uint64_t key_of(struct probe_set *probes, struct instruction *instruction)
{
    uint64_t key = MAP_HASH_START;

    vec_sort(&instruction->sites, compare_firing);
    vec_each (site, &instruction->sites) {
        uint64_t id = id_of(*site);

        if (!(*site)->plan.patch.form || !enrol(probes, *site))
            return 0;
        key = map_hash(key, &id, sizeof id);
        instruction->patch = (*site)->plan.patch;
    }
    return instruction->sites.count ? map_hash(key, &instruction->patch, sizeof instruction->patch)
                                    : 0;
}

static void list_instructions(struct probe_set *probes, struct probed_file *file)
{
    map_each (entry, &file->instructions)
        ((struct instruction *)entry->value)->sites.count = 0;
    vec_each (each, &file->sites) {
        const struct site_plan *plan = &(*each)->plan;

        if (!(*each)->active)
            continue;
        struct instruction *instruction = map_get(&file->instructions, plan->file_offset, 0);
        if (!instruction) {
            instruction = mem_alloc(1, sizeof *instruction);
            *instruction = (struct instruction){.vaddr = plan->vaddr};
            map_put(&file->instructions, plan->file_offset, 0, instruction);
        }
        vec_push(&instruction->sites, *each);
    }
    file->patchable = 0;
    map_each (entry, &file->instructions) {
        struct instruction *instruction = entry->value;

        instruction->key = key_of(probes, instruction);
        file->patchable += !!instruction->key;
    }
}

/* ---- One file in one process ---- */

struct pass {
    struct probe_set *probes;
    struct probed_file *file;
    struct target_process *process;
    struct file_patches *patches;
    struct editor editor;
    bool allowed;
    bool vanished;      /* the process has ended, or become another program */
    bool uprobes_first; /* an instruction that is new waits for its uprobe */
    bool looked_for_others;
    size_t planted, failed;
};

static uint32_t add_entry(struct pass *pass, const struct instruction *instruction,
                          uint64_t address)
{
    AUTO_FREE struct trampoline_site *sites = mem_alloc(instruction->sites.count, sizeof *sites);
    size_t size;

    for (size_t i = 0; i < instruction->sites.count; i++)
        sites[i] = (struct trampoline_site){id_of(instruction->sites.items[i]),
                                            instruction->sites.items[i]->plan.spec};
    return area_add(pass->editor.area, instruction->key,
                    (struct trampoline_request){
                        address, binary_bytes(pass->file->binary, instruction->vaddr, &size),
                        instruction->patch, sites, instruction->sites.count, 0, 0});
}

static bool plant(struct pass *pass, struct instruction *instruction, uint64_t address)
{
    uint32_t entry = add_entry(pass, instruction, address);

    if (entry != AREA_NO_ENTRY)
        area_hold(pass->editor.area, entry);
    if (entry == AREA_NO_ENTRY || !editor_plant(&pass->editor, entry)) {
        pass->failed++;
        return false;
    }
    pass->planted += instruction->jumped;
    return true;
}

static void refuse(struct pass *pass, const struct instruction *instruction)
{
    AUTO_FREE char *reason =
        mem_printf("another scopetop has patched it in process %d; give both the same selectors "
                   "and --patch, or wait for that one to end",
                   pass->process->pid);

    vec_each (site, &instruction->sites)
        scopes_refuse_site(pass->probes, *site, DIAG_CODE_DIFFERS, reason);
}

/* Nothing is known of its code, so no uprobe may go there. */
static void refuse_all(struct pass *pass)
{
    map_each (entry, &pass->file->instructions)
        refuse(pass, entry->value);
}

/* Whether the breakpoint on it may be ours alone. */
static bool is_own_breakpoint(struct pass *pass, const struct instruction *instruction)
{
    if (!pass->looked_for_others)
        verify_other_links(pass->probes);
    pass->looked_for_others = true;
    return !map_get(&pass->file->joined, instruction->sites.items[0]->plan.file_offset, 0);
}

/* Returns whether it now has the patch that is wanted. */
static bool edit(struct pass *pass, struct instruction *instruction, uint64_t address)
{
    bool wanted = pass->allowed && instruction->key;
    uint32_t entry;
    size_t count;

    if (instruction->jumped)
        editor_uncover(&pass->editor, address);
    enum instruction_state state = editor_inspect(
        &pass->editor, address, instruction->key ? instruction->patch.size : 1, &entry);

    if (state != INSTRUCTION_PATCHED)
        return wanted && state != INSTRUCTION_ALTERED &&
               (instruction->jumped || !pass->uprobes_first) &&
               (state != INSTRUCTION_PROBED || is_own_breakpoint(pass, instruction)) &&
               plant(pass, instruction, address);
    if (wanted && area_entries(pass->editor.area, &count)[entry].key == instruction->key) {
        area_hold(pass->editor.area, entry);
        return true;
    }
    bool ours = !area_others_hold(pass->editor.area, entry);
    if (ours && wanted && plant(pass, instruction, address))
        return true;
    if (!ours || (!editor_withdraw(&pass->editor, entry) && editor_is_current(&pass->editor)))
        refuse(pass, instruction);
    return false;
}

static void edit_all(struct pass *pass)
{
    const struct target_file *file = pass->file->file;

    pass->failed = 0;
    map_each (entry, &pass->file->instructions) {
        struct instruction *instruction = entry->value;
        uint64_t address =
            maps_address_of(&pass->process->maps, file->device, file->inode, entry->a);

        if (address && (instruction->sites.count || instruction->jumped) &&
            edit(pass, instruction, address)) {
            instruction->jumped = true;
            map_put(&pass->patches->in_place, entry->a, 0, instruction);
        }
    }
}

static void note_process(struct pass *pass, const char *when, const char *reason)
{
    AUTO_FREE char *subject =
        mem_printf("process %d cannot be patched%s: it ", pass->process->pid, when);

    if (proc_is_alive(pass->process->pid))
        fitness_note(pass->probes, subject, reason);
}

static void try_later(struct pass *pass, const char *reason)
{
    struct file_patches *patches = pass->patches;

    patches->wait_ns = min_u64(max_u64(2 * patches->wait_ns, FIRST_RETRY_NS), LAST_RETRY_NS);
    patches->retry_ns = probes_now_ns(pass->probes) + patches->wait_ns;
    if (patches->wait_ns == LAST_RETRY_NS)
        note_process(pass, " yet", reason);
}

static bool has_functions(const struct probed_file *file)
{
    vec_each (site, &file->sites)
        if ((*site)->active && (*site)->scope && (*site)->scope->vaddr &&
            (*site)->part != PART_CALLER)
            return true;
    return false;
}

static const char *why_unpatched(const struct site *site)
{
    if (site->has_other_tracer)
        return "another tracer has a probe in it";
    if (site->plan.spec->operand_count && !trampoline_takes(site->plan.spec))
        return "a value that is asked of it is not simply in a register";
    return "a jump does not fit safely everywhere in it (see 'scopetop list')";
}

static void note_functions(struct pass *pass)
{
    AUTO(map_free) struct map unpatched = {0};
    const struct site *example = NULL;

    for (size_t i = 0; !pass->file->warned_unpatched && i < pass->file->sites.count; i++) {
        const struct site *site = pass->file->sites.items[i];

        if (site->active && site->scope && site->scope->vaddr && !site->plan.patch.form) {
            map_put(&unpatched, site->scope->id, 0, site->scope);
            example = example ?: site;
        }
    }
    if (!example)
        return;
    AUTO_FREE char *others = unpatched.count > 1
                                 ? mem_printf(". Nor can %zu more", unpatched.count - 1)
                                 : mem_strdup("");
    event_queue_warn(pass->probes->options.queue, DIAG_NOT_PATCHED,
                     "%s of %s cannot be wholly patched: %s%s; uprobes are used instead, which "
                     "count the same and cost more",
                     example->scope->info->name, binary_name(pass->file->binary),
                     why_unpatched(example), others);
    pass->file->warned_unpatched = true;
}

static bool is_fit(struct pass *pass)
{
    if (!pass->probes->patching.on || !(pass->file->patchable || has_functions(pass->file)))
        return false;
    struct fitness fitness = fitness_judge(pass->probes, pass->process, pass->file->file);
    AUTO_FREE char *subject = mem_printf("%s cannot be patched: ", binary_path(pass->file->binary));

    if (fitness.of_process) {
        note_process(pass, "", fitness.of_process);
    } else if (fitness.of_file) {
        fitness_note(pass->probes, subject, fitness.of_file);
    } else if (fitness.unsettled && !areas_find(pass->probes, pass->process, pass->file->file)) {
        try_later(pass, "has not loaded every library that it needs");
    } else {
        note_functions(pass);
        return pass->file->patchable;
    }
    return false;
}

static struct known_area *need_area(struct pass *pass)
{
    struct known_area *known = areas_find(pass->probes, pass->process, pass->file->file);
    const char *reason = NULL;

    if (known || !pass->allowed || pass->patches->refused)
        return known;
    int result = areas_install(pass->probes, pass->process, pass->file->file, &reason);
    if (result == -EAGAIN) {
        try_later(pass, "has had no thread so far that could be stopped unnoticed");
    } else if (result) {
        pass->patches->refused = true;
        note_process(pass, "", reason);
    }
    return areas_find(pass->probes, pass->process, pass->file->file);
}

static void edit_process(struct pass *pass)
{
    areas_learn(pass->probes, pass->process);
    pass->allowed = is_fit(pass);

    struct known_area *known = need_area(pass);
    if (!known)
        return;
    if (pass->allowed)
        fitness_warn_of_profiler(pass->probes, pass->process);
    if (pass->allowed && !(pass->allowed = areas_open_gate(pass->probes, known)))
        note_process(pass, "", "has a memory file in which the kernel refused a probe");
    if (!area_lock(known->area)) {
        refuse_all(pass);
        return;
    }
    if (editor_open(&pass->editor, known->area, &pass->process->maps,
                    binary_fd(pass->file->binary)))
        /* A breakpoint that was in the way may have given way to a patch since. */
        for (size_t before = SIZE_MAX; edit_all(pass), pass->failed && pass->failed < before;)
            before = pass->failed;
    pass->vanished = !editor_is_current(&pass->editor);
    if (pass->editor.memory == -EACCES || pass->editor.memory == -EPERM)
        refuse_all(pass);
    editor_close(&pass->editor);
    area_unlock(known->area);
}

/* Has the links cover what patches no longer do. */
static void fall_back(struct pass *pass, const struct map *before, struct probed_process *probed)
{
    struct probed_file *file = pass->file;
    struct link_set *set = map_get(&probed->link_sets, file->index, 0);
    bool lost = false, bare = false;

    map_each (entry, &file->instructions) {
        const struct instruction *instruction = entry->value;

        if (!instruction->sites.count || !instruction->jumped ||
            map_get(&pass->patches->in_place, entry->a, 0))
            continue;
        lost |= !!map_get(before, entry->a, 0);
        bare = true;
    }
    /* After an exec the kernel has planted again what the links hold. */
    lost &= file->bare || areas_find(pass->probes, pass->process, file->file);
    if (!proc_is_alive(pass->process->pid))
        return;
    if (lost)
        sites_mark_gap(pass->probes);
    if (lost && set)
        set->perf_tid = 0;
    if (lost || (bare && file->file->exclusive && (file->bare || file->changed))) {
        file->file->exclusive = false;
        file->changed = true;
    }
}

static void bring_in_line(struct probe_set *probes, struct probed_file *file,
                          struct target_process *process, bool uprobes_first)
{
    struct probed_process *probed = sites_process(probes, process->pid);
    struct pass pass = {probes, file, process, map_get(&probed->patches, file->index, 0),
                        .uprobes_first = uprobes_first};

    if (!pass.patches) {
        pass.patches = mem_alloc(1, sizeof *pass.patches);
        map_put(&probed->patches, file->index, 0, pass.patches);
    }
    AUTO(map_free) struct map before = pass.patches->in_place;
    pass.patches->in_place = (struct map){0};
    pass.patches->retry_ns = 0;
    pass.patches->awaits_uprobes = uprobes_first;
    edit_process(&pass);
    if (pass.vanished) {
        patches_forget(probed, file->index);
        return;
    }
    if (pass.planted && file->bare && !file->changed)
        sites_warn_late(probes, file);
    fall_back(&pass, &before, probed);
    file->patches_moved = true;
}

/* ---- All of them ---- */

static struct file_patches *patches_of(const struct probe_set *probes,
                                       const struct probed_file *file, pid_t pid)
{
    const struct probed_process *probed = map_get(&probes->processes, (uint64_t)pid, 0);

    return probed ? map_get(&probed->patches, file->index, 0) : NULL;
}

void patches_before_links(struct probe_set *probes, struct probed_file *file)
{
    bool changed = file->changed;

    if (!probes->patching.on && !probes->patching.areas.count)
        return;
    if (changed || !file->instructions.count)
        list_instructions(probes, file);
    map_each (entry, target_processes(probes->target)) {
        struct target_process *process = entry->value;
        const struct file_patches *patches = patches_of(probes, file, process->pid);

        if (process->exited_ns || process->debugged ||
            !(changed || sites_process(probes, process->pid)->remapped ||
              (patches && patches->retry_ns && patches->retry_ns <= probes_now_ns(probes))))
            continue;
        if (target_read_maps(probes->target, process) && sites_is_mapped(process, file))
            bring_in_line(probes, file, process, file->file->exclusive && changed);
        else
            patches_forget(sites_process(probes, process->pid), file->index);
    }
}

bool patches_exclude(const struct probe_set *probes, const struct site *site, pid_t pid)
{
    const struct instruction *instruction =
        map_get(&site->file->instructions, site->plan.file_offset, 0);
    const struct file_patches *patches = patches_of(probes, site->file, pid);

    return instruction && instruction->jumped &&
           (!pid || (patches && map_get(&patches->in_place, site->plan.file_offset, 0)));
}

bool patches_cover(const struct probe_set *probes, const struct probed_file *file, pid_t pid)
{
    vec_each (site, &file->sites)
        if ((*site)->active && !patches_exclude(probes, *site, pid))
            return false;
    return true;
}

static void tell_scopes(struct probe_set *probes, struct probed_file *file)
{
    AUTO(map_free) struct map with_uprobes = {0};
    bool mapped = false;

    map_each (entry, target_processes(probes->target)) {
        const struct file_patches *patches = patches_of(probes, file, (pid_t)entry->a);

        /* One that still waits is asleep, as a server's helpers are, or has only just started. */
        if (!sites_is_mapped(entry->value, file) || !patches || patches->retry_ns)
            continue;
        mapped = true;
        vec_each (site, &file->sites)
            if ((*site)->active && !patches_exclude(probes, *site, (pid_t)entry->a))
                map_put(&with_uprobes, (uintptr_t)(*site)->scope, 0, file);
    }
    vec_each (site, &file->sites)
        if (mapped && (*site)->active && (*site)->scope && (*site)->scope->entry == *site)
            scopes_set_patched(probes, (*site)->scope,
                               !map_get(&with_uprobes, (uintptr_t)(*site)->scope, 0));
}

void patches_after_links(struct probe_set *probes, struct probed_file *file)
{
    if (!file->patches_moved)
        return;
    map_each (entry, target_processes(probes->target)) {
        const struct file_patches *patches = patches_of(probes, file, (pid_t)entry->a);

        if (patches && patches->awaits_uprobes && patches->in_place.count < file->patchable &&
            sites_is_mapped(entry->value, file))
            bring_in_line(probes, file, entry->value, false);
    }
    file->patches_moved = false;
    tell_scopes(probes, file);
}

void patches_forget(struct probed_process *process, uint32_t file_index)
{
    AUTO_FREE struct file_patches *patches = map_remove(&process->patches, file_index, 0);

    if (patches)
        map_free(&patches->in_place);
}

uint64_t probes_wait_ns(const struct probe_set *probes)
{
    uint64_t now_ns = probes_now_ns(probes), wait_ns = UINT64_MAX;

    map_each (process, &probes->processes) {
        map_each (entry, &((const struct probed_process *)process->value)->patches) {
            uint64_t retry_ns = ((const struct file_patches *)entry->value)->retry_ns;

            if (retry_ns)
                wait_ns = min_u64(wait_ns, max_u64(retry_ns, now_ns + FIRST_RETRY_NS) - now_ns);
        }
    }
    return wait_ns;
}
