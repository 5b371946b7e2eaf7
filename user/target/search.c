#include "target/search.h"

#include "target/target_private.h"

#include <string.h>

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
