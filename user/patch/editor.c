#include "patch/editor.h"

#include "base/clock.h"
#include "base/macros.h"
#include "linux/remote/remote.h"
#include "linux/remote/thread_place.h"

#include <string.h>

#define BREAKPOINT 0xcc
#define OPCODE_SHORT_JUMP 0xeb
#define OPCODE_JUMP 0xe9
#define OPCODE_CALL 0xe8
#define PREFIX_OF_CALL 0x67
#define PAGE_BYTES 4096
#define MAX_HOP_LOOKS 4

bool editor_is_current(const struct editor *editor)
{
    const struct area_header *header = area_header(editor->area);
    struct area_header mapped;

    return remote_read(editor->memory, header->address + AREA_HEADER, &mapped, sizeof mapped) &&
           !memcmp(&mapped, header, sizeof mapped);
}

bool editor_open(struct editor *editor, struct area *area, const struct maps *maps, int code_fd)
{
    *editor = (struct editor){area, maps, remote_open(maps->tid), code_fd,
                              mem_alloc(1, sizeof *editor->pages)};
    return editor_is_current(editor);
}

void editor_close(struct editor *editor)
{
    if (editor->pages)
        map_free_values(editor->pages);
    free(editor->pages);
    mem_auto_close(&editor->memory);
}

/* Some of the patched file's code, as it is now and as the file has it. */
struct stretch {
    uint8_t now[CACHE_LINE_BYTES], file[CACHE_LINE_BYTES];
};

struct page {
    uint8_t now[PAGE_BYTES], file[PAGE_BYTES];
};

static bool read_code(const struct editor *editor, uint64_t address, size_t size, uint8_t *now,
                      uint8_t *file)
{
    const struct area_header *header = area_header(editor->area);
    const struct mapping *code = maps_find_address(editor->maps, address);

    return code && code->device == header->device && code->inode == header->inode &&
           remote_read(editor->memory, address, now, size) &&
           pread(editor->code_fd, file, size, (off_t)(address - code->start + code->file_offset)) >
               0;
}

static struct page *copy_of(const struct editor *editor, uint64_t address)
{
    uint64_t start = address - address % PAGE_BYTES;
    struct page *page = editor->pages ? map_get(editor->pages, start, 0) : NULL;

    if (page || !editor->pages)
        return page;
    page = mem_alloc(1, sizeof *page);
    if (!read_code(editor, start, PAGE_BYTES, page->now, page->file)) {
        free(page);
        return NULL;
    }
    map_put(editor->pages, start, 0, page);
    return page;
}

/* From a copy, if there is one: a program has many sites on a page. */
static bool read_stretch(const struct editor *editor, uint64_t address, size_t size,
                         struct stretch *stretch)
{
    size_t at = address % PAGE_BYTES;
    const struct page *page = at + size <= PAGE_BYTES ? copy_of(editor, address) : NULL;

    *stretch = (struct stretch){0};
    if (size > sizeof stretch->now)
        return false;
    if (!page)
        return read_code(editor, address, size, stretch->now, stretch->file);
    memcpy(stretch->now, page->now + at, size);
    memcpy(stretch->file, page->file + at, size);
    return true;
}

/* The entry for the instruction at `address` whose trampoline a jump or call of five bytes at
 * `from` leads to. */
static uint32_t entry_of_jump(const struct editor *editor, uint64_t address, uint64_t from,
                              const uint8_t *bytes)
{
    int32_t distance;
    size_t count;

    memcpy(&distance, bytes + 1, sizeof distance);
    uint32_t entry = area_entry_at(editor->area, from + JUMP_BYTES + (uint64_t)(int64_t)distance);
    return entry != AREA_NO_ENTRY && area_entries(editor->area, &count)[entry].address == address
               ? entry
               : AREA_NO_ENTRY;
}

static const struct area_entry *entry_of(const struct editor *editor, uint32_t entry)
{
    size_t count;

    return &area_entries(editor->area, &count)[entry];
}

static uint64_t hop_of(const struct area_entry *entry)
{
    return entry->address + (uint64_t)entry->patch.hop_distance;
}

static uint32_t entry_in_place(const struct editor *editor, uint64_t address, const uint8_t *now)
{
    uint64_t hop = address + SHORT_JUMP_BYTES + (uint64_t)(int8_t)now[1];
    uint32_t entry = AREA_NO_ENTRY;
    struct patch_bytes bytes;
    struct stretch there;

    if (now[0] != OPCODE_SHORT_JUMP) {
        entry = entry_of_jump(editor, address, address, now);
        if (entry == AREA_NO_ENTRY)
            entry = entry_of_jump(editor, address, address + 1, now + 1);
    } else if (read_stretch(editor, hop, JUMP_BYTES, &there) && there.now[0] == OPCODE_JUMP) {
        entry = entry_of_jump(editor, address, hop, there.now);
    }
    return entry != AREA_NO_ENTRY && area_patch(editor->area, entry_of(editor, entry), &bytes) &&
                   !memcmp(now, bytes.site, bytes.size)
               ? entry
               : AREA_NO_ENTRY;
}

static size_t most_patched(uint64_t address)
{
    return min_u64(CACHE_LINE_BYTES - address % CACHE_LINE_BYTES, PATCH_MAX_BYTES);
}

enum instruction_state editor_inspect(const struct editor *editor, uint64_t address, uint8_t size,
                                      uint32_t *entry)
{
    size_t patch_most = most_patched(address);
    struct stretch code;

    *entry = AREA_NO_ENTRY;
    if (!size || !read_stretch(editor, address, size > patch_most ? size : patch_most, &code))
        return INSTRUCTION_ALTERED;
    *entry = memcmp(code.now, code.file, patch_most) ? entry_in_place(editor, address, code.now)
                                                     : AREA_NO_ENTRY;
    if (*entry != AREA_NO_ENTRY)
        return INSTRUCTION_PATCHED;
    if (!memcmp(code.now, code.file, size))
        return INSTRUCTION_INTACT;
    if (code.now[0] == BREAKPOINT && !memcmp(code.now + 1, code.file + 1, size - 1U))
        return INSTRUCTION_PROBED;
    return INSTRUCTION_ALTERED;
}

/* The length of the patch or the hop that starts at `address`, or 0. */
static size_t patched_bytes(const struct editor *editor, uint64_t address, const uint8_t *now)
{
    uint32_t entry = entry_in_place(editor, address, now);
    int32_t distance;

    if (entry != AREA_NO_ENTRY)
        return patch_size(entry_of(editor, entry)->patch);
    memcpy(&distance, now + 1, sizeof distance);
    entry = area_entry_at(editor->area, address + JUMP_BYTES + (uint64_t)(int64_t)distance);
    return now[0] == OPCODE_JUMP && entry != AREA_NO_ENTRY &&
                   hop_of(entry_of(editor, entry)) == address
               ? JUMP_BYTES
               : 0;
}

void editor_hide_patches(const struct editor *editor, uint64_t address, uint8_t *bytes, size_t size)
{
    struct stretch code;

    if (!read_stretch(editor, address, min_u64(size + PATCH_MAX_BYTES, sizeof code.now), &code) &&
        !read_stretch(editor, address, size, &code))
        return;
    for (size_t at = 0; at < size && at + PATCH_MAX_BYTES <= sizeof code.now; at++) {
        size_t count = memcmp(code.now + at, code.file + at, PATCH_MAX_BYTES)
                           ? patched_bytes(editor, address + at, code.now + at)
                           : 0;

        memcpy(bytes + at, code.file + at, min_u64(count, size - at));
    }
}

/* Whether a byte of the line is part of a patch's distance, whatever it looks like: a breakpoint,
 * or the padding that was there. */
static bool is_in_jump(const struct editor *editor, uint64_t line, const struct stretch *code,
                       size_t index)
{
    for (size_t at = index < JUMP_BYTES ? 0 : index - (JUMP_BYTES - 1); at < index; at++) {
        int32_t distance;

        if (code->now[at] == OPCODE_SHORT_JUMP && code->file[at] != OPCODE_SHORT_JUMP &&
            at + 1 == index)
            return true;
        if (at + JUMP_BYTES > CACHE_LINE_BYTES ||
            ((code->now[at] | 1) != OPCODE_JUMP && code->now[at] != BREAKPOINT))
            continue;
        memcpy(&distance, code->now + at + 1, sizeof distance);
        if (area_entry_at(editor->area, line + at + JUMP_BYTES + (uint64_t)(int64_t)distance) !=
            AREA_NO_ENTRY)
            return true;
    }
    return false;
}

_Static_assert(PATCH_PAGE_MARGIN >= REMOTE_STORE_MARGIN, "a patch must be within a store's reach");

/* The lowest address of a store that takes in these bytes. An area's log may have a patch inside
 * the margin, from a release that kept none; it can only be taken out where it is. */
static uint64_t earliest_store(uint64_t address, size_t size)
{
    uint64_t past_margin = address - address % PAGE_BYTES + REMOTE_STORE_MARGIN;
    uint64_t first =
        max_u64(address + size - REMOTE_STORE_BYTES, address - address % CACHE_LINE_BYTES);

    return address >= past_margin ? max_u64(first, past_margin) : first;
}

/* `bytes` is NULL for the file's own. The store takes in some of their neighbours, but never a
 * breakpoint: if its owner took that out meanwhile, we would put it back for nobody to handle. */
static bool store(const struct editor *editor, uint64_t address, const uint8_t *bytes, size_t size)
{
    size_t start = address % CACHE_LINE_BYTES, end = start + size;
    uint64_t line = address - start;
    struct page *page = copy_of(editor, line);
    struct stretch code;

    if (end > CACHE_LINE_BYTES || !page)
        return false;
    /* What is to be replaced must still be as it was judged, but for our own breakpoint. */
    uint8_t *copy = page->now + line % PAGE_BYTES;
    memcpy(code.file, page->file + line % PAGE_BYTES, CACHE_LINE_BYTES);
    if (!remote_read(editor->memory, line, code.now, CACHE_LINE_BYTES))
        return false;
    bool same = !memcmp(code.now + start + 1, copy + start + 1, size - 1) &&
                (code.now[start] == copy[start] || copy[start] == BREAKPOINT);
    memcpy(copy, code.now, CACHE_LINE_BYTES);
    if (!same)
        return false;
    for (size_t first = earliest_store(address, size) - line;
         first <= start && first + REMOTE_STORE_BYTES <= CACHE_LINE_BYTES; first++) {
        bool clear = true;

        for (size_t i = first; clear && i < first + REMOTE_STORE_BYTES; i++)
            clear = (i >= start && i < end) || code.now[i] != BREAKPOINT ||
                    code.file[i] == BREAKPOINT || is_in_jump(editor, line, &code, i);
        if (clear) {
            memcpy(code.now + start, bytes ? bytes : code.file + start, size);
            if (!remote_store(editor->memory, line + first, code.now + first))
                return false;
            memcpy(copy, code.now, CACHE_LINE_BYTES);
            return true;
        }
    }
    return false;
}

void editor_uncover(const struct editor *editor, uint64_t address)
{
    static const uint8_t opcodes[] = {OPCODE_JUMP, OPCODE_SHORT_JUMP, OPCODE_CALL, PREFIX_OF_CALL};
    size_t size = most_patched(address);
    struct stretch code;

    if (!read_stretch(editor, address, size, &code) ||
        !memcmp(code.now + 1, code.file + 1, size - 1) ||
        (code.now[0] != BREAKPOINT && code.now[0] != code.file[0]) ||
        entry_in_place(editor, address, code.now) != AREA_NO_ENTRY)
        return;
    for (size_t i = 0; i < sizeof opcodes; i++) {
        code.now[0] = opcodes[i];

        uint32_t entry = entry_in_place(editor, address, code.now);
        if (entry != AREA_NO_ENTRY &&
            memcmp(code.now + 1, code.file + 1, patch_size(entry_of(editor, entry)->patch) - 1U) !=
                0) {
            store(editor, address, code.now, 1);
            return;
        }
    }
}

/* A jump that starts among these bytes shows, since no padding has its opcode. One that ends there
 * may not. */
static bool is_free_padding(const struct editor *editor, uint64_t address, size_t size)
{
    size_t at = address % CACHE_LINE_BYTES;
    struct stretch line;

    return at + size <= CACHE_LINE_BYTES &&
           read_stretch(editor, address - at, CACHE_LINE_BYTES, &line) &&
           !memcmp(line.now + at, line.file + at, size) &&
           !is_in_jump(editor, address - at, &line, at);
}

static bool plant_hop(const struct editor *editor, const struct area_entry *entry,
                      const struct patch_bytes *bytes)
{
    struct stretch padding;

    if (!read_stretch(editor, hop_of(entry), JUMP_BYTES, &padding))
        return false;
    if (!memcmp(padding.now, bytes->hop, JUMP_BYTES))
        return true;
    /* An earlier hop from the same instruction may be turned to the new trampoline. */
    return (is_free_padding(editor, hop_of(entry), JUMP_BYTES) ||
            (padding.now[0] == OPCODE_JUMP &&
             entry_of_jump(editor, entry->address, hop_of(entry), padding.now) != AREA_NO_ENTRY)) &&
           store(editor, hop_of(entry), bytes->hop, JUMP_BYTES);
}

bool editor_plant(const struct editor *editor, uint32_t index)
{
    const struct area_entry *entry = entry_of(editor, index);
    struct patch_bytes bytes;
    struct stretch code;
    size_t own = entry->patch.size;

    if (!area_patch(editor->area, entry, &bytes) ||
        !read_stretch(editor, entry->address, bytes.size, &code))
        return false;
    uint32_t old = entry_in_place(editor, entry->address, code.now);
    if (old != AREA_NO_ENTRY
            ? patch_size(entry_of(editor, old)->patch) != bytes.size
            : own < bytes.size && !is_free_padding(editor, entry->address + own, bytes.size - own))
        return false;
    return (entry->patch.form != PATCH_HOP || plant_hop(editor, entry, &bytes)) &&
           store(editor, entry->address, bytes.site, bytes.size);
}

bool editor_withdraw(const struct editor *editor, uint32_t index)
{
    const struct area_entry *entry = entry_of(editor, index);

    return store(editor, entry->address, NULL, patch_size(entry->patch));
}

static bool has_bytes(const struct editor *editor, uint64_t address, const uint8_t *bytes,
                      size_t size)
{
    struct stretch code;

    return read_stretch(editor, address, size, &code) && !memcmp(code.now, bytes, size);
}

/* Returns whether the entry's hop is there, and nothing leads to it any more. */
static bool sweep_entry(const struct editor *editor, uint32_t index, struct sweep *sweep)
{
    const struct area_entry *entry = entry_of(editor, index);
    bool hops = entry->patch.form == PATCH_HOP;
    struct patch_bytes bytes;
    struct stretch code;

    if (!area_patch(editor->area, entry, &bytes) ||
        (hops && !has_bytes(editor, hop_of(entry), bytes.hop, JUMP_BYTES)) ||
        !read_stretch(editor, entry->address, bytes.size, &code))
        return false;
    bool in_place = !memcmp(code.now, bytes.site, bytes.size);
    /* A debugger that has put a breakpoint over the patch will put the patch back. */
    bool covered = code.now[0] == BREAKPOINT &&
                   !memcmp(code.now + 1, bytes.site + 1, bytes.size - 1U) &&
                   memcmp(code.now + 1, code.file + 1, bytes.size - 1U) != 0;

    if ((in_place || hops) && area_others_hold(editor->area, index)) {
        sweep->held += in_place;
        return false;
    }
    if (covered || (in_place && !editor_withdraw(editor, index))) {
        sweep->stuck++;
        return false;
    }
    sweep->restored += in_place;
    return hops;
}

/* Padding runs on into whatever follows, so it is given back only when no thread can resume in it.
 */
static void sweep_hops(const struct editor *editor, pid_t pid, struct map *hops)
{
    for (int look = 0; hops->count && look < MAX_HOP_LOOKS; look++) {
        struct map unused = {0};

        if (look)
            nanosleep(&(struct timespec){.tv_nsec = (long)(NS_PER_MS << 2 * look)}, NULL);
        map_each (hop, hops)
            map_put(&unused, hop->a, 0, hop->value);
        if (!threads_exclude_resume_points(pid, &unused))
            map_free(&unused);
        map_each (hop, &unused)
            if (store(editor, hop->a, NULL, JUMP_BYTES))
                map_remove(hops, hop->a, 0);
        map_free(&unused);
    }
}

void editor_sweep(const struct editor *editor, pid_t pid,
                  bool (*parks_handlers)(const struct maps *maps), struct sweep *sweep)
{
    struct map hops = {0};
    size_t count;

    area_entries(editor->area, &count);
    for (uint32_t i = 0, mend = !threads_are_traced(pid, 0); mend && i < count; i++)
        editor_uncover(editor, entry_of(editor, i)->address);
    for (uint32_t i = 0; i < count; i++)
        if (sweep_entry(editor, i, sweep))
            map_put(&hops, hop_of(entry_of(editor, i)), 0, &hops);
    size_t found = hops.count;
    if (found && !parks_handlers(editor->maps))
        sweep_hops(editor, pid, &hops);
    sweep->erased_hops += found - hops.count;
    sweep->hops += hops.count;
    map_free(&hops);
}
