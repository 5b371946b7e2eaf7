/* Plans -f: from a symbol to its scope and its entry and exit sites. */
#include "code/special.h"
#include "elf/unwind_table.h"
#include "plan/code_view.h"
#include "plan/match.h"
#include "plan/planner.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Files and lines are left out where reading them would take more memory than this. */
#define SOURCE_BUDGET_BYTES (24u << 20)
/* After this many functions, the pages read so far are given back. */
#define FUNCTIONS_PER_DROP 64

static const struct refusal *unsafe_reason(struct binary *binary,
                                           const struct binary_function *function, uint64_t vaddr)
{
    const struct unwind_range *range = unwind_table_range(binary, vaddr);
    const char *symbol = function->symbol ? function->symbol : "";

    if (function->flags & FUNCTION_COLD)
        return REFUSAL(DIAG_PART_OF_FUNCTION,
                       "it is the cold part of another function, and is traced with that one");
    if (function->flags & FUNCTION_GO_NO_G)
        return REFUSAL(DIAG_GO_ASSEMBLY,
                       "it is Go assembly, or older than Go 1.17, so its goroutine cannot be told");
    if (vaddr == binary_entry_vaddr(binary) && strstr(symbol, "start"))
        return special_refusal(SPECIAL_NEVER_CALLED);
    uint32_t special = special_function(symbol);
    return special_refusal(special | (range && range->signal_frame ? SPECIAL_TRAMPOLINE : 0));
}

bool plan_is_thread_root(const char *symbol)
{
    return special_function(symbol) & SPECIAL_THREAD_ROOT;
}

const struct refusal *planner_decode(struct planner *planner,
                                     const struct binary_function *function,
                                     struct code_request request, struct decoded_function *out)
{
    const struct plan_options *options = planner->options;
    struct code_view view = code_view_of(planner->binary);
    struct code_range range;

    *out = (struct decoded_function){.vaddr = function->vaddr, .go = function->flags & FUNCTION_GO};
    if ((function->flags & FUNCTION_IFUNC) &&
        !(options->resolve_ifunc &&
          options->resolve_ifunc(options->context, planner->binary, function->vaddr, &out->vaddr)))
        return REFUSAL(
            DIAG_IFUNC_UNBOUND,
            "it is an IFUNC, and only a process that has bound it shows which implementation "
            "it uses");
    const struct refusal *reason = unsafe_reason(planner->binary, function, out->vaddr);
    if (reason)
        return reason;
    if (!binary_is_code(planner->binary, out->vaddr) ||
        binary_is_plt(planner->binary, out->vaddr) ||
        !view.extent(view.context, out->vaddr, &range) || range.vaddr != out->vaddr)
        return REFUSAL(DIAG_NO_SIZE, "neither its symbol nor the unwind tables give its size");
    request.vaddr = out->vaddr;
    request.go = out->go;
    return code_plan_function(&view, &request, &out->code);
}

/* ---- Arguments, by the calling conventions ---- */

struct call_site {
    enum arch arch;
    const struct probe_spec *spec;
};

static int read_call_arg(void *context, size_t index, struct operand *out, struct error *err)
{
    static const uint8_t c_registers[] = {X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9};
    static const uint8_t go_registers[] = {X86_RAX, X86_RBX, X86_RCX, X86_RDI, X86_RSI,
                                           X86_R8,  X86_R9,  X86_R10, X86_R11};
    const struct call_site *site = context;
    bool go = site->spec->flags & PROBE_GO, x86 = site->arch == ARCH_X86_64;
    size_t x86_count = go ? ARRAY_LEN(go_registers) : ARRAY_LEN(c_registers);
    size_t in_registers = x86 ? x86_count : go ? 16 : 8;

    *out =
        (struct operand){.index = REGISTER_NONE, .scale = 1, .size = 8, .format = OPERAND_SIGNED};
    if (index == SIZE_MAX) {
        out->base = x86 ? X86_RAX : 0;
    } else if (index < in_registers) {
        out->base = x86 ? (go ? go_registers : c_registers)[index] : (uint8_t)index;
    } else if (go) {
        return error_set(err, -EINVAL, "Go passes only arg0 to arg%zu in registers",
                         in_registers - 1);
    } else {
        out->base = site->spec->frame_register;
        out->offset = site->spec->frame_offset + 8 * (int64_t)(index - in_registers);
        out->in_memory = true;
    }
    return 0;
}

int planner_function_args(const struct planner *planner, struct plan_site *site,
                          const struct selector_arg *key, const struct selector *selector,
                          struct error *err)
{
    struct call_site call = {binary_arch(planner->binary), &site->spec};
    struct arg_reader reader = {&call, read_call_arg, site->spec.flags & PROBE_GO};

    return planner_add_args(&site->spec, key, selector, &reader, err);
}

static int try_args(const struct planner *planner, const struct binary_function *function,
                    const struct selector_arg *key, const struct selector *selector,
                    uint64_t *registers, struct error *err)
{
    struct plan_site site = {.spec.flags = function->flags & FUNCTION_GO ? PROBE_GO : 0};
    int status = planner_function_args(planner, &site, key, selector, err);

    *registers = 0;
    for (size_t i = 0; i < site.spec.operand_count; i++)
        if (!site.spec.args[i].in_memory)
            *registers |= UINT64_C(1) << site.spec.args[i].base;
    return status;
}

uint64_t planner_arg_registers(const struct planner *planner,
                               const struct binary_function *function,
                               const struct selector_arg *key, const struct selector *selector)
{
    struct error unused;
    uint64_t registers;

    try_args(planner, function, key, selector, &registers, &unused);
    return registers;
}

/* ---- Scopes ---- */

/* Two files may have a function at one address. */
static uint64_t code_of(const struct binary *binary, uint64_t vaddr)
{
    const uint64_t identity[] = {binary_status(binary)->st_dev, binary_status(binary)->st_ino,
                                 vaddr};

    return map_hash(MAP_HASH_START, identity, sizeof identity);
}

static char *name_of(const struct binary *binary, const struct binary_function *function,
                     const struct selector *selector)
{
    if (!function->symbol)
        return mem_printf("%s+0x%" PRIx64, binary_name(binary), function->vaddr);
    /* One who asks for f@@V2 tells versions apart, and gets that name. */
    if (selector && function->version && strchr(selector->pattern, '@') &&
        !(function->flags & FUNCTION_OLD_VERSION)) {
        AUTO_FREE char *name = binary_function_name(binary, function);
        return mem_printf("%s@@%s", name, function->version);
    }
    return binary_function_name(binary, function);
}

char *planner_skipped_name(const struct binary *binary, const struct binary_function *function)
{
    AUTO_FREE char *name = name_of(binary, function, NULL);

    return mem_printf("%s%s", name, function->flags & FUNCTION_COLD ? ".cold" : "");
}

static bool may_have_other_parameters(const struct binary_function *function)
{
    static const char *const endings[] = {".isra.", ".constprop.", ".part.", ".argprom",
                                          ".argelim"};

    for (size_t i = 0; !(function->flags & FUNCTION_GO) && i < ARRAY_LEN(endings); i++)
        if (function->symbol && strstr(function->symbol, endings[i]))
            return true;
    return false;
}

static char *note_of(const struct binary_function *function, const struct decoded_function *decoded,
                     bool inlined, bool reads_args)
{
    const char *own = NULL, *code = decoded->code.note;

    if (function->flags & FUNCTION_CANDIDATE)
        own = "an IFUNC that was not bound yet: counts every call of the implementations that its "
              "resolver names";
    else if ((function->flags & (FUNCTION_PART | FUNCTION_SPLIT)) == FUNCTION_PART)
        own = "exists only as .part: its first lines are inlined, and calls that end there are "
              "not seen";
    else if (reads_args && may_have_other_parameters(function))
        own = "a clone: the compiler may have dropped or changed its arguments";
    else if ((function->flags & (FUNCTION_PART | FUNCTION_SPLIT)) == FUNCTION_SPLIT)
        own = "partly inlined: calls that go straight to its .part are not seen";
    else if (inlined && !(function->flags & FUNCTION_PART))
        own = "inlined in places: those calls are not seen";
    else if (function->flags & FUNCTION_IFUNC)
        own = "an IFUNC: counts its implementation, which other names may share";
    return own && code ? mem_printf("%s; %s", own, code) : mem_strdup(own ? own : code);
}

static uint32_t add_scope(struct planner *planner, const struct binary_function *function,
                          const struct decoded_function *decoded, const struct selector *selector,
                          struct source *source)
{
    struct source_place place = source_find(source, decoded->vaddr);
    AUTO_FREE char *name = name_of(planner->binary, function, selector);
    AUTO_FREE char *note =
        note_of(function, decoded, place.inlined, selector && selector->args.count);
    size_t tail_count = decoded->code.tail_callees.count;
    AUTO_FREE uint64_t *tails = mem_alloc(tail_count + 1, sizeof *tails);

    for (size_t i = 0; i < tail_count; i++)
        tails[i] = code_of(planner->binary, decoded->code.tail_callees.items[i]);
    struct scope_info info = {.kind = SCOPE_FUNCTION,
                              .name = name,
                              .source_file = place.file,
                              .source_line = place.line,
                              .note = note,
                              .code = code_of(planner->binary, decoded->vaddr),
                              .tail_codes = tail_count ? tails : NULL,
                              .tail_count = (uint32_t)tail_count};
    uint32_t scope = planner_add_scope(planner, &info, selector);
    vec_last(&planner->plan->scopes)->vaddr = decoded->vaddr;
    return scope;
}

/* The return probe would fire once for each jump back to the entry, and kills Go programs. */
static bool takes_return_probe(const struct decoded_function *decoded)
{
    vec_each (site, &decoded->code.sites)
        if (site->role == ROLE_REENTER)
            return false;
    return !decoded->go && decoded->code.sites.items[0].vaddr == decoded->vaddr;
}

static void add_entry(struct planner *planner, const struct binary_function *function,
                      const struct decoded_function *decoded, uint32_t scope,
                      const struct selector *selector, struct source *source)
{
    struct plan_site entry = planner_code_site(decoded->code.sites.items, scope, decoded->go);
    struct operand *operand = entry.spec.args;
    struct error checked_before;

    planner_function_args(planner, &entry, NULL, selector, &checked_before);
    /* The upper half of an int's register is not part of it. */
    if (selector && !decoded->go && !may_have_other_parameters(function)) {
        vec_each (arg, &selector->args) {
            if (!arg->cast)
                source_type_parameter(source, decoded->vaddr, arg->index, operand);
            operand += operand->format == OPERAND_SIZED_STRING ? 2 : 1;
        }
    }
    planner_add_site(planner, entry);
}

static void add_exits(struct planner *planner, const struct decoded_function *decoded,
                      uint32_t scope)
{
    const struct code_site *sites = decoded->code.sites.items;

    if (planner->options->fast_returns && takes_return_probe(decoded)) {
        uint8_t sp = binary_arch(planner->binary) == ARCH_X86_64 ? X86_RSP : ARM64_SP;

        planner_add_site(planner, (struct plan_site){.vaddr = decoded->vaddr,
                                                     .scope = scope,
                                                     .role = ROLE_LEAVE,
                                                     .cost = COST_EMULATED,
                                                     .flags = PLAN_RETURN_PROBE,
                                                     .spec.frame_register = sp});
        return;
    }
    for (size_t i = 1; i < decoded->code.sites.count; i++)
        planner_add_site(planner, planner_code_site(&sites[i], scope, decoded->go));
}

const struct refusal *planner_add_function(struct planner *planner,
                                           const struct binary_function *function,
                                           const struct selector *selector, struct source *source)
{
    struct code_request request = {
        .keep_registers = planner_arg_registers(planner, function, NULL, selector),
        .exact_entry = planner->options->fast_returns && !(function->flags & FUNCTION_GO)};
    struct decoded_function decoded;
    const struct refusal *reason = planner_decode(planner, function, request, &decoded);

    if (!reason && !map_get(&planner->planned, decoded.vaddr, 0)) {
        uint32_t scope = add_scope(planner, function, &decoded, selector, source);

        map_put(&planner->planned, decoded.vaddr, 0, planner->plan);
        add_entry(planner, function, &decoded, scope, selector, source);
        add_exits(planner, &decoded, scope);
    }
    code_plan_free(&decoded.code);
    return reason;
}

static bool add_or_skip(struct planner *planner, const struct binary_function *function,
                        const struct selector *selector, struct source *source)
{
    const struct refusal *reason = planner_add_function(planner, function, selector, source);

    if (reason) {
        AUTO_FREE char *name = planner_skipped_name(planner->binary, function);
        planner_skip(planner, name, reason);
    }
    return !reason;
}

static bool add_unbound(struct planner *planner, const struct binary_function *function,
                        const struct selector *selector, struct source *source)
{
    const struct plan_options *options = planner->options;
    AUTO(plan_callees_free) struct plan_callees candidates = {0};
    struct binary_function candidate = *function;
    uint64_t bound;
    bool any = false;

    if (!(function->flags & FUNCTION_IFUNC) || !options->unbound_ifuncs ||
        (options->resolve_ifunc &&
         options->resolve_ifunc(options->context, planner->binary, function->vaddr, &bound)))
        return false;
    planner_find_references(planner->binary, function->vaddr, &candidates);
    candidate.flags ^= FUNCTION_IFUNC | FUNCTION_CANDIDATE;
    vec_each (vaddr, &candidates.direct) {
        candidate.vaddr = *vaddr;
        any |= add_or_skip(planner, &candidate, selector, source);
    }
    return any;
}

int plan_functions(struct planner *planner, const struct selector *selector, uint32_t *found,
                   struct error *err)
{
    struct binary *binary = planner->binary;
    int status = 0;

    if (!match_file(binary, selector->file))
        return 0;
    struct function_matches matches = match_functions(binary, selector->pattern);
    if (matches.functions.count && !selector->file && binary_is_dynamic_linker(binary)) {
        if (!matches.exact)
            planner_skip(
                planner, binary_name(binary),
                REFUSAL(DIAG_DYNAMIC_LINKER,
                        "the dynamic linker is traced only when named, as in -f 'ld-linux:NAME'"));
        matches.functions.count = 0;
    }
    struct source *source = matches.functions.count
                                ? source_open(binary, matches.functions.count, SOURCE_BUDGET_BYTES)
                                : NULL;
    for (size_t i = 0; !status && i < matches.functions.count; i++) {
        const struct binary_function *function = matches.functions.items[i];
        uint64_t registers;

        if (i % FUNCTIONS_PER_DROP == 0)
            binary_drop_pages(binary);
        status = try_args(planner, function, NULL, selector, &registers, err);
        if (status)
            error_set(err, status, "-f '%s': %s", selector->text, err->text);
        else if ((matches.exact && add_unbound(planner, function, selector, source)) ||
                 add_or_skip(planner, function, selector, source))
            *found |= FOUND_ANY;
    }
    source_close(source);
    vec_free(&matches.functions);
    return status;
}

void plan_function_at(struct binary *binary, uint64_t vaddr, const struct plan_options *options,
                      struct plan *plan)
{
    AUTO(planner_close) struct planner planner = planner_open(binary, options, plan);
    struct binary_function unnamed = {.vaddr = vaddr};

    binary_load_functions(binary);
    const struct binary_function *function = binary_function_at(binary, vaddr);
    struct source *source = source_open(binary, 1, SOURCE_BUDGET_BYTES / 4);
    add_or_skip(&planner, function && function->vaddr == vaddr ? function : &unnamed, NULL, source);
    source_close(source);
}
