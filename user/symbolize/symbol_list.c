#include "symbolize/symbol_list.h"

#include "base/macros.h"

#include <string.h>

/* How many stale ranges may start inside a live one before it is no longer found beyond them. */
#define MAX_OVERLAPS 16
#define MAX_KERNEL_FUNCTION (128 << 10)
#define MAX_NUMBERS_BYTES 64

static void add_line(struct symbol_list *list, enum symbol_format format, const char *text,
                     size_t length)
{
    char line[MAX_NUMBERS_BYTES + SYMBOL_LIST_MAX_NAME + 1], *name;
    uint64_t size = 0;

    length = min_u64(length, sizeof line - 1);
    memcpy(line, text, length);
    line[length] = '\0';

    uint64_t start = strtoull(line, &name, 16);
    if (!start || *name != ' ')
        return;
    if (format == SYMBOLS_PERF_MAP) {
        size = strtoull(name, &name, 16);
        if (!size || size > UINT32_MAX)
            return;
    } else if (name[1] && strchr("tTwW", name[1])) {
        name += 2;
    } else {
        return;
    }
    if (*name++ != ' ' || !*name)
        return;
    length = min_u64(strcspn(name, format == SYMBOLS_KERNEL ? "\t." : "\r"), SYMBOL_LIST_MAX_NAME);
    list->full |= list->symbols.count == SYMBOL_LIST_MAX_COUNT ||
                  list->text.count + length >= SYMBOL_LIST_MAX_TEXT;
    if (list->full || !length)
        return;
    vec_push(&list->symbols,
             (struct listed_symbol){start, (uint32_t)size, (uint32_t)list->text.count});
    vec_reserve(&list->text, list->text.count + length + 1);
    memcpy(list->text.items + list->text.count, name, length);
    list->text.count += length;
    list->text.items[list->text.count++] = '\0';
}

size_t symbol_list_add(struct symbol_list *list, enum symbol_format format, const char *text,
                       size_t size)
{
    size_t used = 0;

    for (const char *end; used < size && (end = memchr(text + used, '\n', size - used));
         used = (size_t)(end - text) + 1)
        add_line(list, format, text + used, (size_t)(end - text) - used);
    return used;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct listed_symbol *a = left, *b = right;

    return COMPARE(a->start, b->start) ?: COMPARE(a->name, b->name);
}

/* A JIT adds a few lines at a time to very many, so only those are sorted, and then merged in. */
static void sort_additions(struct symbol_list *list)
{
    struct listed_symbol *all = list->symbols.items;
    size_t old = list->sorted, new = list->symbols.count - old;

    if (!new)
        return;
    AUTO_FREE struct listed_symbol *added = mem_copy(all + old, new * sizeof *all);
    qsort(added, new, sizeof *added, compare_symbols);
    for (size_t to = list->symbols.count; new;)
        all[--to] =
            old && compare_symbols(&all[old - 1], &added[new - 1]) > 0 ? all[--old] : added[--new];
    list->sorted = list->symbols.count;
}

const char *symbol_list_find(struct symbol_list *list, uint64_t address)
{
    const struct listed_symbol *best = NULL;
    size_t low = 0, high = list->symbols.count;

    sort_additions(list);
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (list->symbols.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= MAX_OVERLAPS; back++) {
        const struct listed_symbol *symbol = &list->symbols.items[low - back];
        uint32_t size = symbol->size ?: back == 1 ? MAX_KERNEL_FUNCTION : 0;

        if (address - symbol->start < size && (!best || symbol->name > best->name))
            best = symbol;
    }
    return best ? list->text.items + best->name : NULL;
}

void symbol_list_free(struct symbol_list *list)
{
    vec_free(&list->symbols);
    vec_free(&list->text);
    *list = (struct symbol_list){0};
}
