/* dump_sites FILE [N]: plans every function of a file, and a return site for every Nth call.
 *
 *     function VADDR SYMBOL
 *     refused REASON | note NOTE
 *     site VADDR ROLE COST OFFSET FRAME    FRAME is how the unwind tables judge its frame
 */
#include "code/insn.h"
#include "plan/code_view.h"

#include <fcntl.h>
#include <inttypes.h>

/* Whether the tables overlook a move of the stack pointer in the code around `vaddr`, as they do in
 * some of libc's assembly and in the epilogues of some compilers. */
static bool tables_are_wrong(const struct code_view *image, uint64_t vaddr)
{
    uint8_t sp = code_machine_of(image)->stack_pointer, reg[2];
    int64_t offset[2];
    struct code_range range = {0};
    struct code_insn insn;

    image->extent(image->context, vaddr, &range);
    for (uint64_t at = range.vaddr; at < vaddr && code_decode_at(image, at, &insn); at += insn.size)
        if (insn.flow == FLOW_NEXT && insn.writes & code_register_bit(sp) &&
            image->frame(image->context, at, &reg[0], &offset[0]) &&
            image->frame(image->context, at + insn.size, &reg[1], &offset[1]) && reg[0] == sp &&
            reg[1] == sp && offset[0] == offset[1])
            return true;
    return false;
}

static const char *judge_frame(const struct code_view *image, const struct code_site *site)
{
    uint8_t reg = 0;
    int64_t offset = 0;

    if (!image->frame(image->context, site->vaddr, &reg, &offset) || reg != site->frame_register)
        return "unknown";
    if (offset == site->frame_offset)
        return "same";
    return tables_are_wrong(image, site->vaddr) ? "wrong-tables" : "different";
}

static void print_site(const struct code_view *image, const struct code_site *site,
                       const char *role, const char *frame)
{
    uint64_t offset = 0;

    binary_offset_of(image->context, site->vaddr, &offset);
    printf("site %" PRIx64 " %s %s %" PRIx64 " %s\n", site->vaddr, role,
           site->cost == COST_EMULATED ? "emulated" : "stepped", offset, frame);
}

static void print_function(const struct code_view *image, const struct binary_function *function)
{
    static const char *const roles[] = {[ROLE_ENTER] = "enter",
                                        [ROLE_LEAVE] = "leave",
                                        [ROLE_RETURNED] = "returned",
                                        [ROLE_REENTER] = "reenter"};
    struct code_request request = {.vaddr = function->vaddr, .go = function->flags & FUNCTION_GO};
    struct code_plan plan;
    const struct refusal *refusal = code_plan_function(image, &request, &plan);

    printf("function %" PRIx64 " %s\n", function->vaddr, function->symbol);
    if (refusal)
        printf("refused %s\n", refusal->text);
    if (plan.note)
        printf("note %s\n", plan.note);
    vec_each (site, &plan.sites)
        print_site(image, site, roles[site->role], judge_frame(image, site));
    code_plan_free(&plan);
}

static void print_returns(const struct code_view *image, uint64_t vaddr, unsigned long every,
                          unsigned long *seen)
{
    struct code_calls calls = {0};

    code_find_calls(image, vaddr, &calls);
    vec_each (call, &calls.calls) {
        struct code_insn insn;
        struct code_site site;

        if (!code_decode_at(image, call->vaddr, &insn) || !code_is_call(&insn) || ++*seen % every)
            continue;
        if (code_plan_return(image, insn.vaddr + insn.size, &site))
            print_site(image, &site, "caller", "unknown");
        else
            puts("no-caller-site");
    }
    vec_free(&calls.calls);
}

int main(int argc, char **argv)
{
    unsigned long every = argc > 2 ? strtoul(argv[2], NULL, 10) : 0, seen = 0;
    struct binary *binary = NULL;
    struct error err = {"usage: dump_sites FILE [N]"};
    size_t count = 0;

    if (argc < 2 || binary_open(open(argv[1], O_RDONLY), argv[1], "", &binary, &err)) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    struct code_view image = code_view_of(binary);
    const struct binary_function *functions = binary_functions(binary, &count);

    for (size_t i = 0; i < count; i++) {
        if ((i && functions[i].vaddr == functions[i - 1].vaddr) ||
            functions[i].flags & FUNCTION_COLD)
            continue;
        print_function(&image, &functions[i]);
        if (every)
            print_returns(&image, functions[i].vaddr, every, &seen);
    }
    binary_free(binary);
    return 0;
}
