#include "target/symbolize.h"

#include "target/target_private.h"
#include "target/unwind.h"

#include <string.h>

#define MOST_KNOWN 65536
#define MOST_SAMPLES 2000

#define PROBES "[probes]"

static const char *name_outside_files(const struct target_set *target, uint32_t pid,
                                      uint64_t address)
{
    const struct target_process *process = map_get(&target->processes, pid, 0);
    const char *special = process ? maps_special_at(&process->maps, address) : NULL;

    if (special && !strncmp(special, MAPS_PROBES, strlen(MAPS_PROBES)))
        return PROBES;
    return special && !strcmp(special, "[vdso]") ? "[vdso]" : "[unknown]";
}

/* The header's own functions, such as scopetop_emit_1_, which C++ may mangle. */
static bool is_marker_code(const char *symbol)
{
    return strstr(symbol, "scopetop_emit_") || strstr(symbol, "scopetop_mark_");
}

static const char *name_at(struct names *names, uint32_t pid, uint64_t address)
{
    uint64_t vaddr;
    const struct target_file *file = target_locate(names->target, (pid_t)pid, address, &vaddr);

    if (!file || !file->named)
        return name_outside_files(names->target, pid, address);
    const struct binary_function *function = binary_function_at(file->binary, vaddr);
    if (function && is_marker_code(function->symbol))
        return PROBES;
    uint64_t identity = file->inode ^ file->device << 40, start = function ? function->vaddr : 0;
    char *name = map_get(&names->known, identity, start);

    if (name)
        return name;
    if (names->known.count == MOST_KNOWN)
        map_free_values(&names->known);
    name = function ? binary_function_name(file->binary, function)
                    : mem_printf("[%s]", basename(binary_path(file->binary)));
    map_put(&names->known, identity, start, name);
    return name;
}

const char *names_of_sample(void *context, uint32_t pid, uint64_t address,
                            const struct sampled_stack *stack)
{
    struct names *names = context;
    struct target_set *target = names->target;

    pthread_mutex_lock(&target->lock);
    if (stack && names->samples.count < MOST_SAMPLES)
        vec_push(&names->samples, (struct stack_sample){(pid_t)pid, address, *stack});
    const char *name = names->wanted ? name_at(names, pid, address) : NULL;
    pthread_mutex_unlock(&target->lock);
    return name;
}

void names_free(struct names *names)
{
    map_free_values(&names->known);
    vec_free(&names->samples);
}

static void count_functions(const struct target_set *target, const struct stack_sample *sample,
                            struct hot_functions *hot)
{
    struct walk walk = walk_start(target, sample);
    struct map seen = {0};
    uint64_t vaddr;

    for (struct target_file *file; (file = walk_next(&walk, &vaddr));) {
        const struct binary_function *function = binary_function_at(file->binary, vaddr);

        if (!function || map_get(&seen, (uintptr_t)function, 0))
            continue;
        map_put(&seen, (uintptr_t)function, 0, file);
        size_t i = 0;
        while (i < hot->functions.count && (hot->functions.items[i].inode != file->inode ||
                                            hot->functions.items[i].vaddr != function->vaddr))
            i++;
        if (i == hot->functions.count)
            vec_push(&hot->functions,
                     (struct hot_function){file->device, file->inode, function->vaddr, 0});
        hot->functions.items[i].samples++;
    }
    map_free(&seen);
}

void names_hot_functions(struct names *names, struct hot_functions *hot)
{
    pthread_mutex_lock(&names->target->lock);
    vec_each (sample, &names->samples)
        count_functions(names->target, sample, hot);
    hot->samples = names->samples.count;
    pthread_mutex_unlock(&names->target->lock);
}

bool names_are_loaded(const struct target_set *target)
{
    return target->names_loaded;
}

struct found_function {
    const struct binary *binary;
    const struct binary_function *function;
    size_t rank;
};

static int compare_hits(const void *left, const void *right)
{
    const struct found_function *a = left, *b = right;

    return COMPARE(a->rank, b->rank) ?: strcmp(a->function->symbol, b->function->symbol);
}

static bool is_listed(char *const *found, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(found[i], name))
            return true;
    return false;
}

size_t names_search(struct target_set *target, const char *text, char **found, size_t most)
{
    /* A mangled name holds each word of the real one, so only what has the last is demangled. */
    const char *word = strrchr(text, ':') ? strrchr(text, ':') + 1 : text;
    VEC(struct found_function) hits = {0};
    size_t count = 0;

    pthread_mutex_lock(&target->lock);
    map_each (entry, &target->files) {
        const struct target_file *file = entry->value;
        size_t total = 0;
        const struct binary_function *functions =
            file->named ? binary_functions(file->binary, &total) : NULL;

        for (size_t i = 0; i < total; i++) {
            const char *symbol = functions[i].symbol, *at = strcasestr(symbol, word);

            if (at)
                vec_push(&hits,
                         (struct found_function){file->binary, &functions[i],
                                                 !strcmp(symbol, text)
                                                     ? 0
                                                     : strlen(symbol) + (at == symbol ? 0 : 1000)});
        }
    }
    vec_sort(&hits, compare_hits);
    for (size_t i = 0; i < hits.count && count < most && i < 50 * most; i++) {
        char *name = binary_function_name(hits.items[i].binary, hits.items[i].function);

        if (strcasestr(name, text) && !is_listed(found, count, name))
            found[count++] = name;
        else
            free(name);
    }
    pthread_mutex_unlock(&target->lock);
    vec_free(&hits);
    return count;
}
