#include "elf/overloads.h"

#include "elf/binary_private.h"
#include "elf/demangle.h"

#include <libiberty/demangle.h>
#include <pthread.h>
#include <string.h>

/* Neighbours that differ as symbols yet not as names: the kinds of a constructor, say. */
#define MAX_NEIGHBOURS 8

/* A mangled name is the function's name and then its parameters, so sorting puts overloads side by
 * side. Built on first use, from any thread. */
struct overloads {
    pthread_mutex_t lock;
    bool built;
    VEC(const char *) symbols;
};

struct overloads *overloads_new(void)
{
    struct overloads *overloads = mem_alloc(1, sizeof *overloads);

    pthread_mutex_init(&overloads->lock, NULL);
    return overloads;
}

void overloads_free(struct overloads *overloads)
{
    pthread_mutex_destroy(&overloads->lock);
    vec_free(&overloads->symbols);
    free(overloads);
}

/* Past `const`, `&&` and `static`, which are written before the name. */
static const char *sort_key(const char *symbol)
{
    const char *at = symbol + 2;

    while (*at == 'N' || *at == 'r' || *at == 'V' || *at == 'K' || *at == 'R' || *at == 'O' ||
           *at == 'L')
        at++;
    return at;
}

static int compare_symbols(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    int order = strcmp(sort_key(a), sort_key(b));

    return order ? order : strcmp(a, b);
}

static bool is_cxx(const char *symbol)
{
    return symbol[0] == '_' && symbol[1] == 'Z';
}

static void build(const struct binary *binary)
{
    struct overloads *overloads = binary->overloads;
    size_t kept = 0;

    pthread_mutex_lock(&overloads->lock);
    if (!overloads->built) {
        vec_each (function, &binary->functions)
            if (is_cxx(function->symbol))
                vec_push(&overloads->symbols, function->symbol);
        vec_sort(&overloads->symbols, compare_symbols);
        vec_each (symbol, &overloads->symbols)
            if (!kept || strcmp(*symbol, overloads->symbols.items[kept - 1]) != 0)
                overloads->symbols.items[kept++] = *symbol;
        overloads->symbols.count = kept;
        overloads->built = true;
    }
    pthread_mutex_unlock(&overloads->lock);
}

/* How much of its key every overload must share: the plain identifiers that its name starts with.
 */
static size_t identifiers_length(const char *symbol)
{
    const char *key = sort_key(symbol), *at = key;

    while (*at >= '1' && *at <= '9' && (at == key || symbol[2] == 'N')) {
        char *text;
        size_t length = strtoul(at, &text, 10);

        at = text + strnlen(text, length);
    }
    return (size_t)(at - key);
}

/* Returns the name with its parameters if it is, else NULL. */
static char *name_if_overloaded(const struct binary *binary, const char *symbol, const char *name)
{
    AUTO_FREE char *full_name = NULL;
    size_t shared = identifiers_length(symbol);

    build(binary);

    const char **all = binary->overloads->symbols.items;
    size_t count = binary->overloads->symbols.count;
    const char **own = count ? bsearch(&symbol, all, count, sizeof *all, compare_symbols) : NULL;

    for (ptrdiff_t step = -1; own && step <= 1; step += 2) {
        for (ptrdiff_t i = 1; i <= MAX_NEIGHBOURS; i++) {
            size_t index = (size_t)(own - all + i * step);

            if (index >= count || strncmp(sort_key(all[index]), sort_key(symbol), shared) != 0)
                break;
            AUTO_FREE char *other = name_demangle(all[index], false);
            if (strcmp(other, name) != 0)
                break;
            AUTO_FREE char *other_full = name_demangle(all[index], true);
            full_name = full_name ? full_name : name_demangle(symbol, true);
            if (strcmp(other_full, full_name) != 0)
                return mem_strdup(full_name);
        }
    }
    return NULL;
}

static char *cxx_name(const struct binary *binary, const char *symbol)
{
    AUTO_FREE char *name = name_demangle(symbol, false);

    /* It may call the ordinary destructor, and one `delete` must not count twice under one name. */
    if (strchr(name, '~') && is_gnu_v3_mangled_dtor(symbol) == gnu_v3_deleting_dtor)
        return mem_printf("%s [deleting]", name);
    return name_if_overloaded(binary, symbol, name) ?: mem_strdup(name);
}

char *binary_function_name(const struct binary *binary, const struct binary_function *function)
{
    const uint32_t split_part = FUNCTION_PART | FUNCTION_SPLIT;
    bool old = function->flags & FUNCTION_OLD_VERSION;

    if (function->flags & FUNCTION_GO)
        return name_of_go(function->symbol);
    AUTO_FREE char *name = is_cxx(function->symbol) ? cxx_name(binary, function->symbol)
                                                    : name_demangle(function->symbol, false);
    return mem_printf("%s%s%s%s", name, (function->flags & split_part) == split_part ? ".part" : "",
                      old ? "@" : "", old ? function->version : "");
}
