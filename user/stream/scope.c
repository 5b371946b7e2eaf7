#include "stream/scope.h"

#include "base/mem.h"

#include <string.h>

const char *scope_kind_name(enum scope_kind kind)
{
    static const char *const names[SCOPE_KIND_COUNT] = {"marker", "function", "usdt", "span",
                                                        "async",  "instant",  "value"};

    return names[kind];
}

struct scope_info *scope_info_copy(const struct scope_info *info)
{
    struct scope_info head = *info;
    const char **texts[4 + SCOPE_MAX_ARGS + SCOPE_MAX_FILTERS] = {&head.name, &head.category,
                                                                  &head.source_file, &head.note};
    size_t text_count = 4, tails_size = info->tail_count * sizeof *info->tail_codes;
    struct scope_filter filters[SCOPE_MAX_FILTERS];
    size_t filters_size = info->filter_count * sizeof *filters;
    size_t size = sizeof head + filters_size + tails_size;

    for (uint32_t i = 0; i < info->filter_count; i++) {
        filters[i] = info->filters[i];
        texts[text_count++] = &filters[i].value;
    }
    for (uint32_t i = 0; i < info->arg_count; i++)
        texts[text_count++] = &head.arg_names[i];
    /* Each is measured once: it may lie in a mapped file that is being rewritten. */
    size_t lengths[ARRAY_LEN(texts)];
    for (size_t i = 0; i < text_count; i++) {
        lengths[i] = *texts[i] ? strlen(*texts[i]) : 0;
        size += *texts[i] ? lengths[i] + 1 : 0;
    }

    struct scope_info *copy = mem_alloc(1, size);
    char *at = (char *)(copy + 1) + filters_size;
    if (tails_size)
        head.tail_codes = memcpy(at, info->tail_codes, tails_size);
    at += tails_size;
    for (size_t i = 0; i < text_count; i++) {
        const char *text = *texts[i];

        if (text) {
            *texts[i] = at;
            at = (char *)mempcpy(at, text, lengths[i]) + 1;
        }
    }
    head.filters = filters_size ? memcpy(copy + 1, filters, filters_size) : NULL;
    *copy = head;
    return copy;
}
