#include "stacks/spaces.h"

#include "linux/proc.h"

#include <string.h>

#define MOST_REGIONS 65536
/* Long enough for a compiler that a build starts again and again to be read only once. */
#define SWEEPS_FOR_MODULES 30

static void drop_space(struct spaces *spaces, pid_t pid)
{
    struct space *space = map_remove(&spaces->by_pid, (uint64_t)pid, 0);

    if (!space)
        return;
    vec_free(&space->regions);
    perf_map_free(&space->perf_map);
    free(space);
}

static void drop_spaces_unused_since(struct spaces *spaces, uint32_t sweep)
{
    VEC(pid_t) unused = {0};

    map_each (entry, &spaces->by_pid)
        if (((struct space *)entry->value)->used_sweep < sweep)
            vec_push(&unused, (pid_t)entry->a);
    vec_each (pid, &unused)
        drop_space(spaces, *pid);
    vec_free(&unused);
}

static void drop_unmapped_modules(struct spaces *spaces)
{
    struct map mapped = {0};

    map_each (entry, &spaces->by_pid) {
        vec_each (region, &((struct space *)entry->value)->regions) {
            const struct mapping *file = region->module ? module_identity(region->module) : NULL;

            if (file && map_remove(&spaces->modules, file->device, file->inode))
                map_put(&mapped, file->device, file->inode, region->module);
        }
    }
    map_each (entry, &spaces->modules)
        module_free(entry->value);
    map_free(&spaces->modules);
    spaces->modules = mapped;
}

void spaces_free(struct spaces *spaces)
{
    drop_spaces_unused_since(spaces, UINT32_MAX);
    drop_unmapped_modules(spaces);
    map_free(&spaces->by_pid);
    module_free(spaces->vdso);
    *spaces = (struct spaces){0};
}

void spaces_sweep(struct spaces *spaces)
{
    drop_spaces_unused_since(spaces, spaces->sweeps ? spaces->sweeps - 1 : 0);
    if (++spaces->sweeps % SWEEPS_FOR_MODULES == 0)
        drop_unmapped_modules(spaces);
}

/* How many regions end at or before `address`. */
static size_t count_before(const struct space *space, uint64_t address)
{
    size_t low = 0, high = space->regions.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (space->regions.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct region *space_find(const struct space *space, uint64_t address)
{
    size_t at = count_before(space, address);

    return at < space->regions.count && space->regions.items[at].start <= address
               ? &space->regions.items[at]
               : NULL;
}

/* Unmapping is not reported, nor need it be: code runs only where it was mapped last. */
static void cover(struct space *space, struct region new)
{
    size_t first = count_before(space, new.start), end = first, count = 0;
    struct region pieces[3];

    while (end < space->regions.count && space->regions.items[end].start < new.end)
        end++;
    if (end > first && space->regions.items[first].start < new.start) {
        pieces[count] = space->regions.items[first];
        pieces[count++].end = new.start;
    }
    pieces[count++] = new;
    if (end > first && space->regions.items[end - 1].end > new.end) {
        pieces[count] = space->regions.items[end - 1];
        pieces[count].file_offset += new.end - pieces[count].start;
        pieces[count++].start = new.end;
    }

    size_t after = space->regions.count - end, total = first + count + after;
    if (total > MOST_REGIONS)
        return;
    vec_reserve(&space->regions, total);
    memmove(space->regions.items + first + count, space->regions.items + end, after * sizeof new);
    memcpy(space->regions.items + first, pieces, count * sizeof new);
    space->regions.count = total;
}

static struct module *find_module(struct spaces *spaces, const struct mapping *mapping)
{
    struct module *module = map_get(&spaces->modules, mapping->device, mapping->inode);

    if (module) {
        module_refresh(module);
    } else {
        module = module_new(mapping);
        map_put(&spaces->modules, mapping->device, mapping->inode, module);
    }
    return module;
}

static void add_mapping(struct spaces *spaces, struct space *space, const struct mapping *mapping)
{
    struct region region = {mapping->start, mapping->end, mapping->file_offset, REGION_FILE, NULL};

    if (mapping->inode) {
        region.module = find_module(spaces, mapping);
    } else if (!strcmp(mapping->path, "[vdso]")) {
        region.module = spaces->vdso = spaces->vdso ?: module_new_vdso();
        region.file_offset = 0;
    } else {
        bool probes = !strncmp(mapping->path, MAPS_PROBES, strlen(MAPS_PROBES));

        region.kind = probes ? REGION_PROBES : REGION_JIT;
    }
    if (region.start < region.end)
        cover(space, region);
}

static struct space *new_space(struct spaces *spaces, pid_t pid, pid_t parent)
{
    struct space *space = mem_copy(
        &(struct space){.pids = {pid, pid, parent, getpid()}, .used_sweep = spaces->sweeps},
        sizeof *space);

    map_put(&spaces->by_pid, (uint64_t)pid, 0, space);
    return space;
}

struct space *spaces_get(struct spaces *spaces, pid_t pid)
{
    struct space *space = map_get(&spaces->by_pid, (uint64_t)pid, 0);

    if (!space) {
        AUTO(maps_free) struct maps maps = {0};
        struct error ignored;

        space = new_space(spaces, pid, (pid_t)proc_status(pid, "PPid"));
        maps_read(pid, &maps, &ignored);
        vec_each (mapping, &maps.mappings)
            add_mapping(spaces, space, mapping);
        vec_each (mapping, &maps.special)
            add_mapping(spaces, space, mapping);
    }
    space->used_sweep = spaces->sweeps;
    return space;
}

static void copy_space(struct spaces *spaces, pid_t pid, pid_t parent_pid)
{
    drop_space(spaces, pid);

    const struct space *parent = map_get(&spaces->by_pid, (uint64_t)parent_pid, 0);
    if (!parent)
        return;
    struct space *child = new_space(spaces, pid, parent_pid);
    vec_each (region, &parent->regions)
        vec_push(&child->regions, *region);
}

void spaces_apply(struct spaces *spaces, const struct space_event *event)
{
    struct space *space = map_get(&spaces->by_pid, (uint64_t)event->pid, 0);

    if (event->type == SPACE_LOST) {
        drop_spaces_unused_since(spaces, UINT32_MAX);
    } else if (event->type == SPACE_FORKED) {
        copy_space(spaces, event->pid, event->parent);
    } else if (space && event->type == SPACE_MAPPED) {
        add_mapping(spaces, space, &event->mapping);
    } else if (space) {
        space->regions.count = 0;
        perf_map_free(&space->perf_map);
    }
}
