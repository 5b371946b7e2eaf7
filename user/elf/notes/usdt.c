#include "elf/notes/usdt.h"

#include <elf.h>
#include <string.h>

#define NOTE_TYPE 3
#define NOTE_OWNER "stapsdt"

static bool parse_note(const uint8_t *bytes, size_t size, uint64_t base_vaddr,
                       struct usdt_note *note)
{
    struct {
        uint64_t site, base, semaphore;
    } addresses;
    const char **texts[] = {&note->provider, &note->name, &note->operands};
    size_t at = sizeof addresses;

    if (size < at)
        return false;
    memcpy(&addresses, bytes, at);
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        const uint8_t *end = memchr(bytes + at, 0, size - at);

        if (!end)
            return false;
        *texts[i] = (const char *)bytes + at;
        at = (size_t)(end + 1 - bytes);
    }
    uint64_t moved = base_vaddr && addresses.base ? base_vaddr - addresses.base : 0;
    note->vaddr = addresses.site + moved;
    note->semaphore_vaddr = addresses.semaphore ? addresses.semaphore + moved : 0;
    return addresses.site && *note->provider && *note->name;
}

static int compare_names(const void *left, const void *right)
{
    const struct usdt_note *a = left, *b = right;
    int order = strcmp(a->provider, b->provider);

    return order ? order : strcmp(a->name, b->name);
}

static int compare_notes(const void *left, const void *right)
{
    const struct usdt_note *a = left, *b = right;
    int order = compare_names(a, b);

    return order ? order : COMPARE(a->vaddr, b->vaddr);
}

static size_t padded(uint32_t size)
{
    return ((size_t)size + 3) & ~(size_t)3;
}

void usdt_parse_notes(const uint8_t *bytes, size_t size, uint64_t base_vaddr,
                      struct usdt_notes *out)
{
    Elf64_Nhdr header;
    size_t kept = 0;

    for (size_t at = 0; at + sizeof header <= size;) {
        struct usdt_note note;

        memcpy(&header, bytes + at, sizeof header);
        size_t owner = at + sizeof header, body = owner + padded(header.n_namesz);
        if (body + header.n_descsz > size)
            break;
        if (header.n_type == NOTE_TYPE && header.n_namesz == sizeof NOTE_OWNER &&
            memcmp(bytes + owner, NOTE_OWNER, sizeof NOTE_OWNER) == 0 &&
            parse_note(bytes + body, header.n_descsz, base_vaddr, &note))
            vec_push(&out->all, note);
        at = body + padded(header.n_descsz);
    }
    /* A linker that folds identical functions leaves a note for each. */
    vec_sort(&out->all, compare_notes);
    vec_each (note, &out->all)
        if (!kept || compare_notes(note, &out->all.items[kept - 1]) != 0)
            out->all.items[kept++] = *note;
    out->all.count = kept;
}

/* Of the rows with one beginning, only the best rank that a file has applies: where there is
 * `entered`, `exit` is something else. */
static const struct pairing {
    const char *begin, *end;
    int rank;
    bool nests;
} pairings[] = {
    {"start", "done", 0, false},    {"start", "stop", 0, false},   {"start", "end", 0, false},
    {"start", "finish", 0, false},  {"start", "commit", 1, false}, {"start", "abort", 1, false},
    {"begin", "end", 0, false},     {"begin", "done", 0, false},   {"begin", "commit", 1, false},
    {"begin", "abort", 1, false},   {"entry", "return", 0, true},  {"entry", "exit", 1, true},
    {"enter", "entered", 0, false}, {"enter", "exit", 1, true},    {"enter", "return", 1, true},
    {"enter", "leave", 1, true},    {"wait", "waited", 0, false},
};

/* Whether the provider has a probe with `ending` in place of the note's own. */
static bool has_sibling(const struct usdt_notes *notes, const struct usdt_note *note,
                        const char *own_ending, const char *ending)
{
    AUTO_FREE char *name = mem_printf("%.*s%s", (int)(own_ending - note->name), note->name, ending);
    struct usdt_note wanted = {.provider = note->provider, .name = name};

    return bsearch(&wanted, notes->all.items, notes->all.count, sizeof wanted, compare_names);
}

static bool applies(const struct usdt_notes *notes, const struct usdt_note *note,
                    const char *ending, const struct pairing *pairing)
{
    for (size_t i = 0; i < ARRAY_LEN(pairings); i++)
        if (pairings[i].rank < pairing->rank && strcmp(pairings[i].begin, pairing->begin) == 0 &&
            has_sibling(notes, note, ending, pairings[i].end))
            return false;
    return has_sibling(notes, note, ending, pairing->begin) &&
           has_sibling(notes, note, ending, pairing->end);
}

struct usdt_role usdt_role_of(const struct usdt_notes *notes, const struct usdt_note *note)
{
    const char *ending = note->name + strlen(note->name), *stem_end;
    struct usdt_role role = {.stem_length = strlen(note->name)};

    while (ending > note->name && !strchr("_-", ending[-1]))
        ending--;
    for (stem_end = ending; stem_end > note->name && strchr("_-", stem_end[-1]);)
        stem_end--;
    for (size_t i = 0; stem_end > note->name && i < ARRAY_LEN(pairings); i++) {
        bool begins = strcmp(ending, pairings[i].begin) == 0;

        if (!begins && strcmp(ending, pairings[i].end) != 0)
            continue;
        role.stem_length = (size_t)(stem_end - note->name);
        if (applies(notes, note, ending, &pairings[i]))
            return (struct usdt_role){role.stem_length, begins, !begins, pairings[i].nests};
    }
    return role;
}

bool usdt_is_marker(const struct usdt_note *note)
{
    return strcmp(note->provider, "scopetop") == 0;
}

char *usdt_scope_name(const struct usdt_note *note, const struct usdt_role *role)
{
    size_t length = role->begins || role->ends ? role->stem_length : strlen(note->name);

    return mem_printf("%s:%.*s", note->provider, (int)length, note->name);
}
