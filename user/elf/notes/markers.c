#include "elf/notes/markers.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Layouts count up from 1, so a larger number is other data that happens to follow the magic. */
#define MAX_LAYOUT 255

static bool read_text(const struct marker_source *source, uint64_t pointer_vaddr, const char **text)
{
    uint64_t vaddr = source->pointer(source->context, pointer_vaddr);
    size_t size;

    *text = vaddr ? (const char *)source->bytes(source->context, vaddr, &size) : NULL;
    return !vaddr || (*text && memchr(*text, 0, size));
}

static bool read_site(const struct marker_source *source, uint64_t vaddr,
                      struct scopetop_site_ *site)
{
    const char **texts[] = {&site->category, &site->name,    &site->file,   &site->keys[0],
                            &site->keys[1],  &site->keys[2], &site->keys[3]};

    if (site->op < SCOPETOP_OP_BLOCK_BEGIN_ || site->op > SCOPETOP_OP_DURATION_)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (!read_text(source, vaddr + (uint64_t)((char *)texts[i] - (char *)site), texts[i]))
            return false;
    site->id = scopetop_site_id_(site);
    return site->category;
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(((const struct scopetop_site_ *)a)->id, ((const struct scopetop_site_ *)b)->id);
}

void markers_scan(const uint8_t *data, size_t size, uint64_t vaddr,
                  const struct marker_source *source, struct markers *out)
{
    const uint64_t magic = SCOPETOP_MAGIC_;
    size_t kept = 0;

    for (size_t at = -vaddr & 7; at + offsetof(struct scopetop_site_, category) <= size; at += 8) {
        struct scopetop_site_ site = {0};

        if (memcmp(data + at, &magic, sizeof magic) != 0)
            continue;
        bool whole = size - at >= sizeof site;
        memcpy(&site, data + at, whole ? sizeof site : size - at);
        if (site.layout > out->newest_layout && site.layout <= MAX_LAYOUT)
            out->newest_layout = site.layout;
        if (whole && site.layout == SCOPETOP_LAYOUT_ && read_site(source, vaddr + at, &site))
            vec_push(&out->sites, site);
    }
    /* A template or a static inline function has a descriptor for each copy. */
    vec_sort(&out->sites, compare_ids);
    vec_each (site, &out->sites)
        if (!kept || site->id != out->sites.items[kept - 1].id)
            out->sites.items[kept++] = *site;
    out->sites.count = kept;
}
