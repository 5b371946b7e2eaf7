#include "patch/specimen.h"

#include "bpf/markers.h"
#include "patch/suitability.h"

#include <sys/mman.h>

#define CODE_BYTES (AREA_TRAMPOLINES + 0x1000)
#define SPECIMEN_BYTES (CODE_BYTES + sizeof(struct scopetop_pool_))

struct specimen specimen_make(void)
{
    static const struct probe_spec spec = {.frame_register = X86_RSP};
    static const uint8_t return_instruction[] = {0xc3};
    char *memory = suitability_of_processor()
                       ? MAP_FAILED
                       : mmap(NULL, SPECIMEN_BYTES, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        return (struct specimen){0};
    struct specimen specimen = {.memory = memory};
    uint64_t address = (uintptr_t)memory;
    struct area *area = area_create(
        memfd_create("specimen", MFD_CLOEXEC),
        (struct area_header){.address = address, .size = CODE_BYTES, .pool = address + CODE_BYTES});
    struct trampoline_request request = {.address = address,
                                         .instruction = return_instruction,
                                         .patch = {PATCH_JUMP, sizeof return_instruction, 0},
                                         .sites = &(struct trampoline_site){0, &spec},
                                         .site_count = 1};

    memory[AREA_GATE] = 1;
    if (area && area_add(area, 0, request) != AREA_NO_ENTRY &&
        mmap(memory + AREA_HEADER, CODE_BYTES - AREA_HEADER, PROT_READ | PROT_EXEC,
             MAP_PRIVATE | MAP_FIXED, area_fd(area), AREA_HEADER) != MAP_FAILED)
        specimen.hit = (void (*)(void))(memory + AREA_TRAMPOLINES);
    area_free(area);
    return specimen;
}

void specimen_free(struct specimen *specimen)
{
    if (specimen->memory)
        munmap(specimen->memory, SPECIMEN_BYTES);
}
