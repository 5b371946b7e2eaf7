/* Plans sites around call instructions: where a callee has returned, and what a function calls. */
#include "code/insn.h"
#include "plan/code_view.h"
#include "plan/planner.h"

static uint32_t flags_at(const struct binary *binary, uint64_t vaddr)
{
    const struct binary_function *function = binary_function_at(binary, vaddr);

    return function ? function->flags : 0;
}

static bool add_sites(const struct binary *binary, const struct code_plan *code, bool go,
                      struct plan *plan)
{
    vec_each (found, &code->sites) {
        struct plan_site site = planner_code_site(found, PLAN_NO_SCOPE, go);

        if (!binary_offset_of(binary, site.vaddr, &site.file_offset))
            return false;
        vec_push(&plan->sites, site);
    }
    return true;
}

bool plan_caller_sites(struct binary *binary, uint64_t return_vaddr, struct binary *callee_binary,
                       uint64_t callee_vaddr, struct plan *plan)
{
    AUTO(code_plan_free) struct code_plan code = {0};
    struct code_view view = code_view_of(binary);
    uint32_t flags = flags_at(binary, return_vaddr - 1);
    const struct binary_function *function = binary_function_at(callee_binary, callee_vaddr);
    struct code_callee callee = {callee_binary == binary ? callee_vaddr : 0,
                                 function ? function->symbol : NULL};
    struct code_site returned;

    if ((flags & FUNCTION_GO_NO_G) || !code_plan_return(&view, return_vaddr, &returned))
        return false;
    vec_push(&code.sites, returned);
    if (!code_plan_approach(&view, return_vaddr, callee, &code))
        return false;
    return add_sites(binary, &code, flags & FUNCTION_GO, plan);
}

bool plan_tail_jumps(struct binary *binary, uint64_t vaddr, bool patch, struct plan *plan)
{
    AUTO(code_plan_free) struct code_plan code = {0};
    struct code_view view = code_view_of(binary);
    struct code_request request = {
        .vaddr = vaddr, .go = flags_at(binary, vaddr) & FUNCTION_GO, .patch = patch};

    return code_plan_tail_jumps(&view, &request, &code) &&
           add_sites(binary, &code, request.go, plan);
}

static void add_direct(struct plan_callees *out, uint64_t vaddr)
{
    vec_each (known, &out->direct)
        if (*known == vaddr)
            return;
    vec_push(&out->direct, vaddr);
}

static void add_imported(struct plan_callees *out, const char *symbol)
{
    vec_each (known, &out->imported)
        if (*known == symbol)
            return;
    vec_push(&out->imported, symbol);
}

static void add_indirect(struct binary *binary, const struct code_call *call,
                         struct plan_callees *out)
{
    struct plan_site site = {
        .vaddr = call->vaddr,
        .scope = PLAN_NO_SCOPE,
        .cost = COST_STEPPED,
        .spec = {.flags = PROBE_KEYED,
                 .operand_count = 1,
                 .frame_register = binary_arch(binary) == ARCH_X86_64 ? X86_RSP : ARM64_SP,
                 .args = {call->target}}};

    if (binary_offset_of(binary, site.vaddr, &site.file_offset))
        vec_push(&out->indirect, site);
}

void plan_find_callees(struct binary *binary, uint64_t vaddr, struct plan_callees *out)
{
    struct code_view view = code_view_of(binary);
    struct code_calls calls = {0};

    code_find_calls(&view, vaddr, &calls);
    vec_each (call, &calls.calls) {
        const char *symbol = call->slot_vaddr ? binary_slot_symbol(binary, call->slot_vaddr) : NULL;
        uint64_t target = call->target_vaddr;

        if (!symbol && !target && call->slot_vaddr)
            target = binary_slot_target(binary, call->slot_vaddr);
        if (symbol)
            add_imported(out, symbol);
        else if (target && target != vaddr)
            add_direct(out, target);
        else if (!target && call->target.size)
            add_indirect(binary, call, out);
    }
    vec_free(&calls.calls);
}

void planner_find_references(struct binary *binary, uint64_t vaddr, struct plan_callees *out)
{
    struct code_view view = code_view_of(binary);
    struct code_range own, range;
    struct code_insn insn;
    uint64_t pages[32] = {0}; /* arm64 builds an address in two steps */

    if (!view.extent(binary, vaddr, &own))
        return;
    for (uint64_t at = vaddr; at < own.vaddr + own.size && code_decode_at(&view, at, &insn);
         at += insn.size) {
        uint8_t base = insn.value.base;
        uint64_t address = (uint64_t)insn.value.offset + (base < 32 ? pages[base] : 0);

        if (insn.assigned >= 32 || insn.value.index != REGISTER_NONE || (base < 32 && !pages[base]))
            continue;
        bool page = view.arch == ARCH_ARM64 && base >= 32 && !(insn.flags & INSN_RELATIVE);
        pages[insn.assigned] = page ? address : 0;
        if (insn.value.in_memory)
            address = binary_slot_target(binary, address);
        if (!page && view.extent(binary, address, &range) && range.vaddr == address)
            add_direct(out, address);
    }
}

void plan_callees_free(struct plan_callees *callees)
{
    vec_free(&callees->direct);
    vec_free(&callees->imported);
    vec_free(&callees->indirect);
}
