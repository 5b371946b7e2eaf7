/* Plants patches that compete for one gap of padding, in a file that is mapped but never run. */
#include "patch/editor.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#ifdef __x86_64__

#define PAGE_BYTES 4096
#define AREA_BYTES (1 << 20)
#define FIRST 128 /* offsets in the page: two instructions of two bytes, a return, and padding */
#define RETURN (FIRST + 4)
#define GAP (RETURN + 1)
#define GAP_BYTES 16

/* Its zeroes are what the last byte of a short way up is, too. */
static const uint8_t code[] = {0x31, 0xc0, 0x31, 0xc9, 0xc3, 0x0f, 0x1f, 0x80, 0, 0, 0,
                               0,    0x66, 0x0f, 0x1f, 0x84, 0,    0,    0,    0, 0};

struct scene {
    uint8_t *mapped, *code;
    int code_fd;
    struct area *area;
    struct maps maps;
    struct editor editor;
};

static void scene_open(struct scene *scene, bool area_above)
{
    int fd = memfd_create("area", MFD_CLOEXEC);
    struct error err;

    *scene = (struct scene){.code_fd = memfd_create("code", MFD_CLOEXEC)};
    scene->mapped =
        mmap(NULL, AREA_BYTES + PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    scene->code = scene->mapped + (area_above ? 0 : AREA_BYTES);
    uint8_t *area = scene->mapped + (area_above ? PAGE_BYTES : 0);

    assert_int_equal(ftruncate(scene->code_fd, PAGE_BYTES), 0);
    assert_int_equal(pwrite(scene->code_fd, code, sizeof code, FIRST), sizeof code);
    assert_ptr_equal(mmap(scene->code, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
                          scene->code_fd, 0),
                     scene->code);
    assert_ptr_equal(mmap(area, AREA_BYTES, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0), area);
    assert_int_equal(maps_read(getpid(), &scene->maps, &err), 0);

    const struct mapping *mapping = maps_find_address(&scene->maps, (uintptr_t)scene->code);
    scene->area = area_create(fd, (struct area_header){.address = (uintptr_t)area,
                                                       .size = AREA_BYTES,
                                                       .device = mapping->device,
                                                       .inode = mapping->inode});
    assert_true(area_lock(scene->area) &&
                editor_open(&scene->editor, scene->area, &scene->maps, scene->code_fd));
}

static void scene_close(struct scene *scene)
{
    editor_close(&scene->editor);
    area_free(scene->area);
    maps_free(&scene->maps);
    munmap(scene->mapped, AREA_BYTES + PAGE_BYTES);
    close(scene->code_fd);
}

struct claim {
    size_t site, start, end; /* the last two of what it takes in the gap */
    struct code_patch patch;
};

/* `hop` is where in the gap it goes, or -1 for the return and its overhang. */
static struct claim claim_of(size_t site, int hop)
{
    if (hop < 0)
        return (struct claim){RETURN, GAP, RETURN + JUMP_BYTES, {PATCH_JUMP, 1, 0}};
    size_t start = GAP + (size_t)hop;

    return (struct claim){site, start, start + JUMP_BYTES, {PATCH_HOP, 2, (int16_t)(start - site)}};
}

static bool plant(struct scene *scene, struct claim claim)
{
    uint32_t entry =
        area_add(scene->area, claim.site,
                 (struct trampoline_request){.address = (uintptr_t)scene->code + claim.site,
                                             .instruction = code + claim.site - FIRST,
                                             .patch = claim.patch});

    assert_int_not_equal(entry, AREA_NO_ENTRY);
    return editor_plant(&scene->editor, entry);
}

static bool is_patched(const struct scene *scene, struct claim claim)
{
    uint32_t entry;

    return editor_inspect(&scene->editor, (uintptr_t)scene->code + claim.site, claim.patch.size,
                          &entry) == INSTRUCTION_PATCHED;
}

static void compete(bool area_above, struct claim first, struct claim second)
{
    bool apart = first.end <= second.start || second.end <= first.start;
    struct scene scene;

    scene_open(&scene, area_above);
    assert_true(plant(&scene, first));
    assert_int_equal(plant(&scene, second), apart);
    assert_true(is_patched(&scene, first));
    assert_int_equal(is_patched(&scene, second), apart);
    scene_close(&scene);
}

static void patches_never_share_a_byte(void **state)
{
    (void)state;
    for (int above = 0; above < 2; above++)
        for (int first = -1; first + JUMP_BYTES <= GAP_BYTES; first++)
            for (int second = first < 0 ? 0 : -1; second + JUMP_BYTES <= GAP_BYTES; second++)
                compete(above, claim_of(FIRST, first), claim_of(FIRST + 2, second));
}

#else

static void patches_never_share_a_byte(void **state)
{
    (void)state;
    print_message("only x86-64 is patched\n");
    skip();
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(patches_never_share_a_byte)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
