/* A whole file, opened and planned as `list` does it. */
#include "elf/binary_private.h"
#include "fuzz.h"
#include "plan/explain/catalog.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* Changes a few bytes where they are. To insert or erase one would spoil every offset after it, and
 * the file would be refused at once. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    size_t width = (size_t)1 << seed % 5;

    if (size < width)
        return LLVMFuzzerMutate(data, size, max_size);
    LLVMFuzzerMutate(data + seed / 5 % (size / width) * width, width, width);
    return size;
}

static void check_entry(void *context, const struct catalog_entry *entry)
{
    struct binary *binary = context;

    REQUIRE(entry->info->name);
    for (size_t i = 0; i < entry->site_count; i++) {
        const struct plan_site *site = &entry->sites[i];
        uint64_t offset;

        /* The kernel writes a breakpoint at the one offset, and counts at the other. */
        REQUIRE(binary_is_code(binary, site->vaddr));
        REQUIRE(binary_offset_of(binary, site->vaddr, &offset) && offset == site->file_offset);
        REQUIRE(site->file_offset < binary->image_size);
        REQUIRE(site->semaphore_offset < binary->image_size && site->semaphore_offset % 2 == 0);
    }
    if (entry->function && !entry->reason) {
        struct plan_callees callees = {0};

        plan_find_callees(binary, entry->function->vaddr, &callees);
        plan_callees_free(&callees);
    }
}

static void explore(struct binary *binary)
{
    struct binary_slots slots = {0};
    struct error err;
    uint64_t value;

    catalog_visit(binary, NULL, (struct catalog_visitor){.context = binary, .visit = check_entry});
    catalog_explain("absent", &binary, 1, &err);
    binary_return_hazard(binary);
    binary_find_symbol(binary, "total", &value);
    binary_import_slots(binary, "puts", &slots);
    vec_free(&slots.vaddrs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    struct binary *binary = NULL;
    struct error err = {{0}};

    /* Neither a server nor this machine's files may be asked for debug information. */
    unsetenv("DEBUGINFOD_URLS");
    REQUIRE(write(fd, data, size) == (ssize_t)size);
    if (binary_open(fd, "/input", "/dev/null", &binary, &err)) {
        REQUIRE(err.text[0]);
        return 0;
    }
    /* The file is mapped, so a read just past its end would pass unseen. */
    const uint8_t *end = binary->image + size;
    size_t spare = -size % (size_t)getpagesize();

    ASAN_POISON_MEMORY_REGION(end, spare);
    explore(binary);
    ASAN_UNPOISON_MEMORY_REGION(end, spare);
    binary_free(binary);
    return 0;
}
