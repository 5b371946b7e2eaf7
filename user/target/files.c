/* The files that the target maps, and the scopes and sites that their plans become. */
#include "session/control.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct spec_row {
    struct probe_spec spec;
    uint32_t index;
};

struct traced_file *file_find(const struct control *control, const struct mapping *mapping)
{
    return map_get(&control->files, mapping->device, mapping->inode);
}

struct plan_options files_plan_options(struct control *control)
{
    return (struct plan_options){.batch_markers = control->batch,
                                 .fast_returns = control->options->fast_returns,
                                 .resolve_ifunc = ifunc_resolve,
                                 .unbound_ifuncs = true,
                                 .context = control};
}

/* ---- Sites ---- */

/* Most sites do the same few things, so they share rows of the BPF table. */
static const struct spec_row *intern_spec(struct control *control, const struct probe_spec *spec)
{
    uint64_t hash = map_hash(MAP_HASH_START, spec, sizeof *spec);
    struct spec_row *row = map_get(&control->specs, hash, 0);

    if (row || control->spec_count == MAX_SPECS ||
        programs_set_spec(&control->programs, control->spec_count, spec))
        return row;
    row = mem_copy(&(struct spec_row){*spec, control->spec_count++}, sizeof *row);
    map_put(&control->specs, hash, 0, row);
    return row;
}

static bool take_index(struct control *control, struct traced_file *file)
{
    /* Index 0 is the tracer's own, for calibration. */
    for (uint32_t index = 1; !file->index && index < MAX_FILES; index++) {
        if (control->file_index_used[index])
            continue;
        control->file_index_used[index] = true;
        control->programs.switches->outsider_seen[index] = false;
        file->generation = control->programs.switches->generation[index];
        file->index = index;

        struct queued_event letter = {.event.type = EVENT_FILE,
                                      .owned = {mem_strdup(binary_path(file->binary)),
                                                mem_strdup(binary_build_id(file->binary))}};
        letter.event.file.path = letter.owned[0];
        letter.event.file.build_id = letter.owned[1];
        event_queue_post(&control->queue, letter);
    }
    return file->index;
}

/* A marker's one-byte nop is followed by a long one, which some kernels turn into a call. */
static void use_long_nop(const struct control *control, struct plan_site *plan)
{
    if (plan->cost != COST_NOP)
        return;
    if (!control->long_nops) {
        plan->cost = COST_EMULATED;
        return;
    }
    plan->vaddr++;
    plan->file_offset++;
    for (size_t i = 0; i < plan->spec.operand_count; i++)
        plan->spec.args[i].offset -= plan->spec.args[i].base == REGISTER_SITE;
}

struct site *file_add_site(struct control *control, struct traced_file *file,
                           struct traced_scope *scope, const struct plan_site *plan)
{
    struct site site = {.plan = *plan, .scope = scope, .file = file};

    use_long_nop(control, &site.plan);
    const struct spec_row *row = intern_spec(control, &site.plan.spec);
    if (!row || control->site_count == MAX_SITES || !take_index(control, file)) {
        event_queue_say(
            &control->queue, EVENT_WARNING,
            "some scopes are not traced: a session takes %d probes, of %d different forms, "
            "in %d files; select fewer",
            MAX_SITES, MAX_SPECS, MAX_FILES - 1);
        return NULL;
    }
    site.id = control->site_count++;
    site.spec_index = row->index;

    struct decode_site *decode = &control->decode_sites[site.id];
    decode->scope = scope ? scope->id : DECODE_HIDDEN_SCOPE;
    decode->role = plan->role;
    decode->event_flags = plan->flags & PLAN_GUARDED ? EVENT_GUARDED : 0;
    decode->spec = &row->spec;

    vec_push(&file->sites, (struct site *)mem_copy(&site, sizeof site));
    site_set_active(*vec_last(&file->sites), true);
    return *vec_last(&file->sites);
}

void site_set_active(struct site *site, bool active)
{
    site->file->changed |= site->active != active;
    site->active = active;
}

/* ---- Scopes ---- */

void scope_detach(struct control *control, struct traced_scope *scope)
{
    if (scope->detached)
        return;
    scope->detached = true;
    scope->tier = TIER_FIXED;
    control->scope_total--;
    event_queue_post(&control->queue, (struct queued_event){.event = {.type = EVENT_SCOPE_DETACHED,
                                                                      .scope = scope->id}});
    map_each (entry, &control->files)
        vec_each (site, &((struct traced_file *)entry->value)->sites)
            if ((*site)->scope == scope)
                site_set_active(*site, false);
}

static bool is_traced(const struct control *control, const struct traced_file *file,
                      const struct plan_scope *wanted)
{
    vec_each (scope, &control->scopes)
        if ((*scope)->file == file && (*scope)->vaddr == wanted->vaddr && !(*scope)->detached &&
            (*scope)->info->kind == SCOPE_FUNCTION)
            return true;
    return false;
}

static struct traced_scope *add_scope(struct control *control, struct traced_file *file,
                                      const struct plan_scope *wanted)
{
    struct traced_scope *scope = mem_alloc(1, sizeof *scope);

    *scope = (struct traced_scope){.id = DECODE_FIRST_SCOPE + (uint32_t)control->scopes.count,
                                   .info = scope_info_copy(wanted->info),
                                   .file = file,
                                   .vaddr = wanted->vaddr,
                                   .is_marker = wanted->marker_id};
    vec_push(&control->scopes, scope);
    control->scope_total++;
    if (scope->is_marker)
        control->has_markers = true;
    event_queue_post(&control->queue,
                     (struct queued_event){
                         .event = {.type = EVENT_SCOPE, .scope = scope->id, .info = scope->info},
                         .marker_id = wanted->marker_id});
    return scope;
}

/* A note means that the scope ends before the function returns, which its callers would not show.
 * arm64 emulates `ret` anyway. */
static bool could_move_up(const struct control *control, const struct traced_scope *scope,
                          const struct plan_site *site)
{
    return control->tiers && scope->info->kind == SCOPE_FUNCTION && !scope->info->note &&
           site->role != ROLE_ENTER && site->cost == COST_STEPPED &&
           !(site->flags & PLAN_RETURN_PROBE) && binary_arch(scope->file->binary) == ARCH_X86_64;
}

size_t file_adopt_plan(struct control *control, struct traced_file *file, struct plan *plan)
{
    AUTO_FREE struct traced_scope **scopes = mem_alloc(plan->scopes.count, sizeof *scopes);
    bool fresh = !file->sites.count;
    size_t added = 0;

    for (size_t i = 0; i < plan->scopes.count; i++) {
        const struct plan_scope *wanted = &plan->scopes.items[i];

        if (fresh || !wanted->vaddr || !is_traced(control, file, wanted)) {
            scopes[i] = add_scope(control, file, wanted);
            added++;
        }
    }
    vec_each (site, &plan->sites)
        if (site->scope != PLAN_NO_SCOPE && scopes[site->scope] &&
            could_move_up(control, scopes[site->scope], site))
            scopes[site->scope]->tier = TIER_COLD;

    vec_each (wanted, &plan->sites) {
        struct traced_scope *scope = wanted->scope == PLAN_NO_SCOPE ? NULL : scopes[wanted->scope];

        if (wanted->scope != PLAN_NO_SCOPE && (!scope || scope->detached))
            continue;
        bool is_entry = scope && wanted->role == ROLE_ENTER;
        /* With a second entry, a function's callers cannot be told apart. */
        if (is_entry && scope->entry)
            scope->tier = TIER_FIXED;
        if (is_entry && scope->tier == TIER_COLD)
            wanted->spec.flags |= PROBE_CALLER;
        struct site *site = file_add_site(control, file, scope, wanted);
        if (is_entry)
            scope->entry = site;
        if (!site && scope)
            scope_detach(control, scope);
    }
    vec_each (skip, &plan->skipped)
        event_queue_skip(&control->queue, skip->name, skip->reason);
    plan_free(plan);
    return added;
}

/* ---- Files ---- */

static struct traced_file *add_file(struct control *control, uint64_t device, uint64_t inode,
                                    struct binary *binary)
{
    struct traced_file *file = mem_alloc(1, sizeof *file);

    *file = (struct traced_file){.device = device, .inode = inode, .binary = binary};
    pthread_mutex_lock(&control->lock);
    map_put(&control->files, device, inode, file);
    pthread_mutex_unlock(&control->lock);
    return file;
}

static int plan_new_file(struct control *control, struct traced_file *file, struct error *err)
{
    struct plan_options options = files_plan_options(control);
    const char *hazard = options.fast_returns ? binary_return_hazard(file->binary) : NULL;
    struct plan plan = {0};
    int result = plan_file(file->binary, control->options->selection, &options, &plan,
                           &control->matches, err);

    if (hazard)
        result = error_set(err, -EPERM,
                           "--returns fast could crash the target: %s %s; use --returns safe",
                           binary_path(file->binary), hazard);
    if (hazard && control->armed)
        vec_each (scope, &control->scopes)
            if ((*scope)->info->kind == SCOPE_FUNCTION)
                scope_detach(control, *scope);
    if (result)
        plan_free(&plan);
    else
        file_adopt_plan(control, file, &plan);
    file->loaded_late = control->armed && file->sites.count;
    return result;
}

int file_add_mapped(struct control *control, const struct process *process,
                    const struct mapping *mapping, struct error *err)
{
    struct binary *binary = NULL;
    struct error cause;
    int result = maps_open_binary(&process->maps, mapping, &binary, &cause);

    /* The process has moved on; another may map the file for longer. */
    if (result == -ENOENT || result == -ESRCH)
        return 0;
    struct traced_file *file = add_file(control, mapping->device, mapping->inode, binary);
    if (binary && proc_has_shadow_stack(process->maps.tid))
        binary_assume_shadow_stack(binary);
    if (binary)
        return plan_new_file(control, file, err);
    if ((result == -EACCES || result == -EPERM) && !control->denied_code) {
        control->denied_code = result;
        control->denied = cause;
    }
    /* A JIT compiler's code is no ELF file, and no news. */
    if (result != -ENOEXEC)
        event_queue_say(&control->queue, EVENT_WARNING, "%s", cause.text);
    return 0;
}

/* A file's device and inode as a process's maps would show them, which stat() may not. */
static bool identify(int fd, uint64_t *device, uint64_t *inode)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    struct maps own = {0};
    struct error ignored;

    if (page == MAP_FAILED)
        return false;
    maps_read(getpid(), &own, &ignored);
    munmap(page, 1);

    const struct mapping *mapping = maps_find_address(&own, (uintptr_t)page);
    if (mapping) {
        *device = mapping->device;
        *inode = mapping->inode;
    }
    maps_free(&own);
    return mapping;
}

int file_add_path(struct control *control, const char *path, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct binary *binary;
    uint64_t device = 0, inode = 0;

    if (fd < 0 || !real)
        return error_set(err, -errno,
                         "cannot open %s: %s; give a file's path, or the start of the name of one "
                         "that the target has loaded",
                         path, strerror(errno));
    int result = binary_open(fd, real, "", &binary, err);
    if (result)
        return result;
    if (!identify(binary_fd(binary), &device, &inode))
        result = error_set(err, -EACCES,
                           "%s cannot be mapped for execution, so it cannot be traced", path);
    if (result || map_get(&control->files, device, inode)) {
        binary_free(binary);
        return result;
    }
    struct traced_file *file = add_file(control, device, inode, binary);
    file->expected = true;
    return plan_new_file(control, file, err);
}

bool files_map_path(const struct control *control, const char *path)
{
    map_each (entry, &control->files) {
        const struct traced_file *file = entry->value;

        if (file->binary && !strcmp(binary_path(file->binary), path))
            return true;
    }
    return false;
}

int files_check_matches(struct control *control, const struct selection *selection,
                        const struct plan_matches *matches, struct error *err)
{
    VEC(struct binary *) binaries = {0};

    /* The program first, for the message. */
    map_each (entry, &control->files) {
        const struct traced_file *file = entry->value;

        if (!file->binary)
            continue;
        vec_push(&binaries, file->binary);
        if (!strstr(binary_path(file->binary), ".so")) {
            *vec_last(&binaries) = binaries.items[0];
            binaries.items[0] = file->binary;
        }
    }
    int result = plan_check_matches(selection, matches, binaries.items, binaries.count, err);
    vec_free(&binaries);
    return result;
}

void files_load_names(struct control *control)
{
    control->wants_names = true;
    map_each (entry, &control->files) {
        struct traced_file *file = entry->value;

        if (file->named || !file->binary)
            continue;
        binary_load_functions(file->binary);
        pthread_mutex_lock(&control->lock);
        file->named = true;
        pthread_mutex_unlock(&control->lock);
    }
    control->names_loaded = true;
}

static void free_file(struct control *control, struct traced_file *file)
{
    attach_release(control, &file->links);
    vec_each (site, &file->sites)
        free(*site);
    vec_free(&file->sites);
    binary_free(file->binary);
    free(file);
}

static bool is_needed(const struct control *control, const struct traced_file *file)
{
    struct stat status;

    /* One with probes is kept while it can be run again, so that its next start is seen whole. */
    if (file->sites.count && !fstat(binary_fd(file->binary), &status) && status.st_nlink)
        return true;
    map_each (entry, &control->processes) {
        const struct process *process = entry->value;

        if (maps_find_file(&process->maps, file->device, file->inode) ||
            map_get(&process->link_sets, file->index, 0))
            return true;
    }
    return control->keep_files;
}

void files_sweep(struct control *control)
{
    VEC(struct traced_file *) unneeded = {0};

    map_each (entry, &control->files)
        if (!is_needed(control, entry->value))
            vec_push(&unneeded, (struct traced_file *)entry->value);
    vec_each (each, &unneeded) {
        struct traced_file *file = *each;

        vec_each (scope, &control->scopes) {
            if ((*scope)->file != file)
                continue;
            /* A marker's id may serve the file that has replaced this one, so it is not detached.
             */
            (*scope)->tier = TIER_FIXED;
            (*scope)->file = NULL;
            (*scope)->entry = NULL;
        }
        pthread_mutex_lock(&control->lock);
        map_remove(&control->files, file->device, file->inode);
        pthread_mutex_unlock(&control->lock);
        control->file_index_used[file->index] = false;
        free_file(control, file);
    }
    vec_free(&unneeded);
}

void files_free(struct control *control)
{
    map_each (entry, &control->files)
        free_file(control, entry->value);
    map_free(&control->files);
    vec_each (scope, &control->scopes) {
        free((*scope)->info);
        free(*scope);
    }
    vec_free(&control->scopes);
    for (uint32_t id = 0; id < control->site_count; id++)
        free(control->decode_sites[id].seen_addresses);
    map_free_values(&control->specs);
    vec_free(&control->matches.found);
}
