/* Machine code, as the analysis that chooses probe sites sees it. The input is a byte of flags, the
 * sizes of a few functions in units of four bytes, and then their code and their data. */
#include "code/insn.h"
#include "fuzz.h"

#define BASE_VADDR 0x1000
#define PIECES 4

enum flag {
    ARM64 = 1 << 0,
    SHADOW_STACK = 1 << 1,
    EXACT_ENTRY = 1 << 2,
    EXACT_EXITS = 1 << 3,
    GO = 1 << 4,
    KEEP_ARGUMENTS = 1 << 5,
    UNWIND_TABLES = 1 << 6,
    ODD_NAMES = 1 << 7,
};

struct file {
    uint8_t flags;
    struct code_range pieces[PIECES];
    const uint8_t *bytes;
    size_t size;
};

static const uint8_t *get_bytes(void *context, uint64_t vaddr, size_t *size)
{
    const struct file *file = context;
    uint64_t offset = vaddr - BASE_VADDR;

    *size = offset < file->size ? file->size - offset : 0;
    return *size ? file->bytes + offset : NULL;
}

static bool get_extent(void *context, uint64_t vaddr, struct code_range *range)
{
    const struct file *file = context;

    for (int i = 0; i < PIECES; i++) {
        if (vaddr - file->pieces[i].vaddr < file->pieces[i].size) {
            *range = file->pieces[i];
            return true;
        }
    }
    return false;
}

static const char *get_symbol(void *context, uint64_t vaddr)
{
    static const char *const usual[PIECES] = {"work", "helper", "work.cold", NULL};
    static const char *const odd[PIECES] = {"work", "abort", "__x86_indirect_thunk_rax",
                                            "runtime.morestack_noctxt"};
    const struct file *file = context;

    for (int i = 0; i < PIECES; i++)
        if (file->pieces[i].size && file->pieces[i].vaddr == vaddr)
            return file->flags & ODD_NAMES ? odd[i] : usual[i];
    return NULL;
}

static const char *get_import(void *context, uint64_t vaddr)
{
    static const char *const names[] = {NULL, "memcpy", "abort", "longjmp"};

    (void)context;
    return names[vaddr / 8 % ARRAY_LEN(names)];
}

/* Whatever follows the functions. */
static bool is_plt(void *context, uint64_t vaddr)
{
    struct code_range range;
    size_t size;

    return !get_extent(context, vaddr, &range) && get_bytes(context, vaddr, &size);
}

/* Tables that are often wrong, as some real ones are. */
static bool get_frame(void *context, uint64_t vaddr, uint8_t *reg, int64_t *offset)
{
    const struct file *file = context;

    *reg = (file->flags & ARM64 ? code_arm64_machine : code_x86_machine).stack_pointer;
    *offset = (int64_t)(vaddr / 16 % 4 * 8);
    return file->flags & UNWIND_TABLES;
}

static uint64_t get_unwind_row(void *context, uint64_t vaddr, uint64_t *end)
{
    const struct file *file = context;

    *end = (vaddr | 15) + 1;
    return file->flags & UNWIND_TABLES ? vaddr / 16 % 4 : 0;
}

/* What code.h promises of every site. */
static void check_site(const struct code_view *view, uint64_t vaddr, enum cost cost)
{
    struct code_insn insn;

    REQUIRE(code_decode_at(view, vaddr, &insn));
    REQUIRE(vaddr % code_machine_of(view)->alignment == 0);
    REQUIRE(insn.handling != HANDLING_UNSAFE);
    REQUIRE(cost != COST_EMULATED || insn.handling == HANDLING_EMULATED);
    REQUIRE(!view->shadow_stack || !code_is_call(&insn));
}

/* A breakpoint inside another instruction would change it. Code may jump over a lock prefix. */
static void check_apart(const struct code_view *view, uint64_t vaddr, uint64_t other_vaddr)
{
    struct code_insn insn;

    code_decode_at(view, vaddr, &insn);
    REQUIRE(other_vaddr <= vaddr + !!(insn.flags & INSN_LOCKED) ||
            other_vaddr >= vaddr + insn.size);
}

static void check_plan(const struct code_view *view, const struct code_plan *plan)
{
    vec_each (site, &plan->sites) {
        check_site(view, site->vaddr, site->cost);
        vec_each (other, &plan->sites)
            check_apart(view, site->vaddr, other->vaddr);
    }
}

static void try_function(const struct code_view *view, uint8_t flags, uint64_t vaddr)
{
    struct code_request request = {
        .vaddr = vaddr,
        .keep_registers = flags & KEEP_ARGUMENTS ? code_machine_of(view)->arguments : 0,
        .exact_entry = flags & EXACT_ENTRY,
        .exact_exits = flags & EXACT_EXITS,
        .go = flags & GO,
    };
    struct code_plan plan = {0}, jumps = {0};

    if (!code_plan_function(view, &request, &plan)) {
        REQUIRE(plan.sites.count && plan.sites.items[0].role == ROLE_ENTER);
        check_plan(view, &plan);
        if (code_plan_tail_jumps(view, &request, &jumps))
            check_plan(view, &jumps);
    }
    code_plan_free(&plan);
    code_plan_free(&jumps);
    request.patch = true;
    if (!code_plan_function(view, &request, &plan))
        check_plan(view, &plan);
    code_plan_free(&plan);
}

static void try_calls(const struct code_view *view, uint64_t vaddr)
{
    struct code_calls calls = {0};

    code_find_calls(view, vaddr, &calls);
    vec_each (call, &calls.calls) {
        struct code_plan approach = {0};
        struct code_insn insn;
        struct code_site site;

        REQUIRE(code_decode_at(view, call->vaddr, &insn));
        if (!call->target_vaddr && !call->slot_vaddr)
            check_site(view, call->vaddr, COST_STEPPED);
        if (!code_is_call(&insn))
            continue;
        uint64_t return_vaddr = insn.vaddr + insn.size;
        if (code_plan_return(view, return_vaddr, &site))
            check_site(view, site.vaddr, site.cost);
        if (code_plan_approach(view, return_vaddr, (struct code_callee){BASE_VADDR, "work"},
                               &approach))
            check_plan(view, &approach);
        code_plan_free(&approach);
    }
    vec_free(&calls.calls);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= 1 + PIECES)
        return 0;
    struct file file = {.flags = data[0], .bytes = data + 1 + PIECES, .size = size - 1 - PIECES};
    struct code_view view = {
        .arch = file.flags & ARM64 ? ARCH_ARM64 : ARCH_X86_64,
        .shadow_stack = file.flags & SHADOW_STACK && !(file.flags & ARM64),
        .context = &file,
        .bytes = get_bytes,
        .extent = get_extent,
        .symbol = get_symbol,
        .import = get_import,
        .is_plt = is_plt,
        .frame = get_frame,
        .unwind_row = get_unwind_row,
    };
    uint64_t vaddr = BASE_VADDR;

    /* A symbol's size may reach past the end of the file. */
    for (int i = 0; i < PIECES; vaddr += file.pieces[i++].size)
        file.pieces[i] = (struct code_range){vaddr, 4 * (uint64_t)data[1 + i]};
    for (int i = 0; i < 2; i++) {
        try_function(&view, file.flags, file.pieces[i].vaddr);
        try_calls(&view, file.pieces[i].vaddr);
    }
    return 0;
}
