/* Finds the implementation that an IFUNC's resolver chose, from the pointers that the dynamic
 * linker has filled in. Running the resolver ourselves could choose another. */
#include "target/target.h"

#include <string.h>

struct ifunc_search {
    struct target_set *target;
    const struct target_process *process;
    struct binary *binary;
    uint64_t resolver_vaddr;
};

static bool read_slots(const struct ifunc_search *search, const struct mapping *code,
                       const struct binary *holder, const struct binary_slots *slots,
                       uint64_t *vaddr)
{
    const struct target_process *process = search->process;
    uint64_t code_vaddr, pointer;

    if (!binary_vaddr_of(holder, code->file_offset + (code->end - code->start) / 2, &code_vaddr) &&
        !binary_vaddr_of(holder, code->file_offset, &code_vaddr))
        return false;
    uint64_t code_offset = 0;
    binary_offset_of(holder, code_vaddr, &code_offset);
    uint64_t bias = code->start + (code_offset - code->file_offset) - code_vaddr;

    vec_each (slot, &slots->vaddrs) {
        if (!proc_peek(process->maps.tid, bias + *slot, &pointer, sizeof pointer))
            continue;
        const struct target_file *file =
            target_locate(search->target, process->pid, pointer, vaddr);

        /* A slot that is bound lazily still points into the PLT. */
        if (file && file->binary == search->binary && *vaddr != search->resolver_vaddr &&
            !binary_is_plt(search->binary, *vaddr))
            return true;
    }
    return false;
}

static bool search_file(const struct ifunc_search *search, const struct mapping *code,
                        uint64_t *vaddr)
{
    const struct target_file *file = target_file_of(search->target, code);
    struct binary_slots slots = {0};
    size_t count;

    if (!file || !file->binary)
        return false;
    if (file->binary == search->binary) {
        binary_ifunc_slots(file->binary, search->resolver_vaddr, &slots);
    } else {
        const struct binary_function *functions = binary_functions(search->binary, &count);

        for (size_t i = 0; i < count; i++)
            if (functions[i].vaddr == search->resolver_vaddr && functions[i].flags & FUNCTION_IFUNC)
                binary_import_slots(file->binary, functions[i].symbol, &slots);
    }
    bool found = read_slots(search, code, file->binary, &slots, vaddr);
    vec_free(&slots.vaddrs);
    return found;
}

bool target_resolve_ifunc(void *context, struct binary *binary, uint64_t resolver_vaddr,
                          uint64_t *vaddr)
{
    struct ifunc_search search = {context, NULL, binary, resolver_vaddr};

    map_each (entry, target_processes(search.target)) {
        search.process = entry->value;
        vec_each (code, &search.process->maps.mappings)
            if (search_file(&search, code, vaddr))
                return true;
    }
    return false;
}
