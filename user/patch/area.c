#include "patch/area.h"

#include "base/clock.h"
#include "base/map.h"
#include "patch/runtime.h"

#include <fcntl.h>
#include <sys/stat.h>

#define TRAMPOLINE_ALIGNMENT 16
#define MAX_ENTRIES (AREA_MAX_BYTES / TRAMPOLINE_ALIGNMENT)
#define LOCK_TRIES 1000

/* The bytes that are locked: one for the whole area, and then one for each entry. */
#define LOCK_AREA 0
#define LOCK_ENTRIES 2

struct area {
    int fd;
    struct area_header header;
    VEC(struct area_entry) entries;
    VEC(bool) held;    /* by entry */
    struct map by_key; /* to 1 + the index */
};

static bool put(int fd, const void *bytes, size_t size, uint64_t offset)
{
    return pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static bool get(int fd, void *bytes, size_t size, uint64_t offset)
{
    return pread(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

struct area *area_create(int fd, struct area_header header)
{
    struct runtime runtime = runtime_get();

    header.magic = AREA_MAGIC;
    header.flush = AREA_RUNTIME + runtime.flush;
    header.event = AREA_RUNTIME + runtime.event;
    if (!ftruncate(fd, AREA_LOG) && put(fd, runtime.code, runtime.size, AREA_RUNTIME))
        put(fd, &header, sizeof header, AREA_HEADER);
    return area_open(fd);
}

struct area *area_open(int fd)
{
    struct area area = {.fd = fd};

    if (get(fd, &area.header, sizeof area.header, AREA_HEADER) && area.header.magic == AREA_MAGIC &&
        area.header.size <= AREA_MAX_BYTES)
        return mem_copy(&area, sizeof area);
    close(fd);
    return NULL;
}

void area_free(struct area *area)
{
    if (!area)
        return;
    close(area->fd);
    vec_free(&area->entries);
    vec_free(&area->held);
    map_free(&area->by_key);
    free(area);
}

int area_fd(const struct area *area)
{
    return area->fd;
}

const struct area_header *area_header(const struct area *area)
{
    return &area->header;
}

static bool set_lock(const struct area *area, short type, uint32_t byte)
{
    return !fcntl(area->fd, F_OFD_SETLK,
                  &(struct flock){.l_type = type, .l_start = byte, .l_len = 1});
}

static uint64_t log_offset(size_t entry)
{
    return AREA_LOG + entry * sizeof(struct area_entry);
}

static size_t logged_count(int fd)
{
    struct stat status;

    if (fstat(fd, &status) || status.st_size < AREA_LOG)
        return 0;
    size_t count = (size_t)(status.st_size - AREA_LOG) / sizeof(struct area_entry);
    return count < MAX_ENTRIES ? count : MAX_ENTRIES;
}

static void remember(struct area *area, const struct area_entry *entry)
{
    vec_push(&area->entries, *entry);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a number, never followed */
    map_put(&area->by_key, entry->key, entry->address, (void *)area->entries.count);
}

void area_refresh(struct area *area)
{
    struct area_entry entry;

    for (size_t count = logged_count(area->fd);
         area->entries.count < count &&
         get(area->fd, &entry, sizeof entry, log_offset(area->entries.count));)
        remember(area, &entry);
}

bool area_lock(struct area *area)
{
    for (int tries = 0; !set_lock(area, F_WRLCK, LOCK_AREA); tries++) {
        if (tries == LOCK_TRIES)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    }
    area_refresh(area);
    return true;
}

void area_unlock(struct area *area)
{
    set_lock(area, F_UNLCK, LOCK_AREA);
}

const struct area_entry *area_entries(const struct area *area, size_t *count)
{
    *count = area->entries.count;
    return area->entries.items;
}

static int compare_offset(const void *offset, const void *entry)
{
    return COMPARE(*(const uint64_t *)offset, ((const struct area_entry *)entry)->code_offset);
}

uint32_t area_entry_at(const struct area *area, uint64_t address)
{
    uint64_t offset = address - area->header.address;
    const struct area_entry *entry =
        area->entries.count ? bsearch(&offset, area->entries.items, area->entries.count,
                                      sizeof *entry, compare_offset)
                            : NULL;

    return entry ? (uint32_t)(entry - area->entries.items) : AREA_NO_ENTRY;
}

uint32_t area_add(struct area *area, uint64_t key, struct trampoline_request request)
{
    uintptr_t known = (uintptr_t)map_get(&area->by_key, key, request.address);
    uint64_t offset = area->entries.count ? (uint64_t)vec_last(&area->entries)->code_offset +
                                                vec_last(&area->entries)->code_size
                                          : AREA_TRAMPOLINES;
    AUTO(trampoline_free) struct trampoline trampoline = {0};
    struct patch_bytes bytes;

    if (known)
        return (uint32_t)known - 1;
    offset += -offset % TRAMPOLINE_ALIGNMENT;
    request.area = area->header.address;
    request.at = request.area + offset;
    if (!trampoline_build(&request, &trampoline) ||
        offset + trampoline.code.count > area->header.size ||
        !patch_encode(request.patch, request.address, request.at, &bytes))
        return AREA_NO_ENTRY;

    struct area_entry entry = {
        key, request.address, (uint32_t)offset, (uint32_t)trampoline.code.count, request.patch, 0};
    if (!put(area->fd, trampoline.code.items, entry.code_size, offset) ||
        !put(area->fd, trampoline.depths.items, entry.code_size, AREA_DEPTHS + offset) ||
        !put(area->fd, &entry, sizeof entry, log_offset(area->entries.count)))
        return AREA_NO_ENTRY;
    remember(area, &entry);
    return (uint32_t)area->entries.count - 1;
}

bool area_patch(const struct area *area, const struct area_entry *entry, struct patch_bytes *out)
{
    return patch_encode(entry->patch, entry->address, area->header.address + entry->code_offset,
                        out);
}

void area_hold(struct area *area, uint32_t entry)
{
    vec_reserve(&area->held, (size_t)entry + 1);
    if (!area->held.items[entry])
        area->held.items[entry] = set_lock(area, F_RDLCK, LOCK_ENTRIES + entry);
}

static bool others_hold(const struct area *area, uint32_t first, uint32_t count)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = LOCK_ENTRIES + first, .l_len = count};

    return fcntl(area->fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

bool area_others_hold(const struct area *area, uint32_t entry)
{
    return others_hold(area, entry, 1);
}

bool area_others_hold_any(const struct area *area)
{
    return others_hold(area, 0, MAX_ENTRIES);
}

bool area_unwind(int fd, uint64_t file_offset, struct area_frame *out)
{
    struct area_entry entry;
    uint8_t depth;

    *out = (struct area_frame){0};
    if (file_offset < AREA_TRAMPOLINES)
        return file_offset >= AREA_RUNTIME;
    for (size_t low = 0, high = logged_count(fd); low < high;) {
        size_t middle = low + (high - low) / 2;

        if (!get(fd, &entry, sizeof entry, log_offset(middle)))
            return false;
        if (file_offset < entry.code_offset) {
            high = middle;
        } else if (file_offset - entry.code_offset >= entry.code_size) {
            low = middle + 1;
        } else if (get(fd, &depth, 1, AREA_DEPTHS + file_offset)) {
            *out = depth == DEPTH_PAST ? (struct area_frame){entry.address + entry.patch.size, 0}
                                       : (struct area_frame){entry.address, 8U * depth};
            return true;
        } else {
            break;
        }
    }
    return false;
}
