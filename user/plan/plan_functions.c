/* Plans -f: from a symbol to its scope and its entry and exit sites. */
#include "code/special.h"
#include "elf/demangle.h"
#include "elf/unwind_table.h"
#include "plan/call_values.h"
#include "plan/code_view.h"
#include "plan/match.h"

#include <inttypes.h>
#include <string.h>

/* For one function that the live view adds, debug information is read up to this size. */
#define SOURCE_BUDGET_BYTES (6u << 20)
/* Functions show their parameters unasked only if a selector matches no more than so many in a
 * file: each set of parameters is a form of probe, and a session has room for only so many. */
#define MOST_WITH_PARAMETERS 256
#define MOST_SHARERS_NAMED 3
/* After this many functions, the pages read so far are given back. */
#define FUNCTIONS_PER_DROP 256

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
    if (planner->lookahead && !(function->flags & (FUNCTION_IFUNC | FUNCTION_CANDIDATE)))
        return lookahead_take(planner->lookahead, function, &out->code);
    request.vaddr = out->vaddr;
    request.go = out->go;
    return code_plan_function(&view, &request, &out->code);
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

/* Libraries give one function several names on purpose: read and __libc_read, open and open64. */
static bool is_alias(const char *own, const char *other)
{
    size_t length = strlen(own);

    return (other[0] == '_' && strstr(other, own + strspn(own, "_"))) ||
           (strncmp(other, own, length) == 0 && (!other[length] || !strcmp(other + length, "64")));
}

/* A linker or compiler may fold functions with the same code into one. The caller frees it. */
static char *sharers_note(const struct binary *binary, const struct binary_function *function)
{
    size_t total, count = 0;
    const struct binary_function *all = binary_functions(binary, &total);
    const struct binary_function *first = binary_function_at(binary, function->vaddr);
    AUTO_FREE char *own = NULL, *names = NULL;

    for (const struct binary_function *other = first;
         function->symbol && other && other < all + total && other->vaddr == function->vaddr;
         other++) {
        if (other->symbol == function->symbol ||
            ((other->flags | function->flags) & (FUNCTION_IFUNC | FUNCTION_CANDIDATE)))
            continue;
        own = own ? own : name_demangle(function->symbol, true);
        AUTO_FREE char *name =
            count < MOST_SHARERS_NAMED ? name_demangle(other->symbol, true) : NULL;
        if (name && (is_alias(own, name) || is_alias(name, own)))
            continue;
        if (name) {
            AUTO_FREE char *before = names;
            names = mem_printf("%s%s%.200s", before ? before : "", before ? ", " : "", name);
        }
        count++;
    }
    if (!count)
        return NULL;
    return mem_printf("shares its code with %s%s, whose calls count here too", names,
                      count > MOST_SHARERS_NAMED ? " and others" : "");
}

static bool misses_results(const struct decoded_function *decoded)
{
    vec_each (site, &decoded->code.sites)
        if ((site->role == ROLE_LEAVE || site->role == ROLE_RETURNED) && !site->sees_result)
            return true;
    return false;
}

static char *note_of(const struct call_values *values, const struct decoded_function *decoded,
                     bool inlined)
{
    const struct binary_function *function = values->function;
    const char *own = NULL;
    char *note = sharers_note(values->binary, function);

    if (function->flags & FUNCTION_CANDIDATE)
        own = "an IFUNC that was not bound yet: counts every call of the implementations that its "
              "resolver names";
    else if ((function->flags & (FUNCTION_PART | FUNCTION_SPLIT)) == FUNCTION_PART)
        own = "exists only as .part: its first lines are inlined, and calls that end there are "
              "not seen";
    else if ((function->flags & (FUNCTION_PART | FUNCTION_SPLIT)) == FUNCTION_SPLIT)
        own = "partly inlined: calls that go straight to its .part are not seen";
    else if (inlined && !(function->flags & FUNCTION_PART))
        own = "inlined in places: those calls are not seen";
    else if (function->flags & FUNCTION_IFUNC)
        own = "an IFUNC: counts its implementation, which other names may share";
    planner_add_note(&note, own);
    planner_add_note(&note, values->note);
    planner_add_note(&note, decoded->code.note);
    if (values->needs_result && misses_results(decoded))
        planner_add_note(&note, "a call that ends there has no result yet, so its retval is null");
    return note;
}

static bool reads_only_registers(const struct probe_spec *operands)
{
    for (uint32_t i = 0; i < operands->operand_count; i++)
        if (!operand_is_register(operands, i))
            return false;
    return true;
}

/* What a result points at may have changed by the time that a caller has it. */
static bool needs_memory(const struct call_values *values)
{
    return values->needs_result && !reads_only_registers(&values->exit);
}

static uint32_t add_scope(struct planner *planner, const struct call_values *values,
                          const struct decoded_function *decoded, const struct selector *selector,
                          struct source *source)
{
    struct source_place place = source_find(source, decoded->vaddr, values->function->symbol);
    AUTO_FREE char *name = name_of(planner->binary, values->function, selector);
    AUTO_FREE char *note = note_of(values, decoded, place.inlined);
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
    call_values_describe(values, &info);
    uint32_t scope = planner_add_scope(planner, &info, selector);
    vec_last(&planner->plan->scopes)->vaddr = decoded->vaddr;
    vec_last(&planner->plan->scopes)->needs_own_exits = decoded->code.note || needs_memory(values);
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

static void add_sites(struct planner *planner, const struct call_values *values,
                      const struct decoded_function *decoded, uint32_t scope)
{
    bool return_probe = planner->options->fast_returns && takes_return_probe(decoded);

    vec_each (code, &decoded->code.sites) {
        struct plan_site site = planner_code_site(code, scope, decoded->go);

        if (code->role == ROLE_ENTER)
            call_values_apply(&values->entry, &site);
        else if (return_probe)
            continue;
        else
            call_values_apply_exit(values, code, &site);
        planner_add_site(planner, site);
    }
    if (return_probe) {
        uint8_t sp = binary_arch(planner->binary) == ARCH_X86_64 ? X86_RSP : ARM64_SP;
        /* A tail callee's return probe fires first, and ends this call too. */
        struct plan_site site = {.vaddr = decoded->vaddr,
                                 .scope = scope,
                                 .role =
                                     decoded->code.tail_callees.count ? ROLE_RETURNED : ROLE_LEAVE,
                                 .cost = COST_EMULATED,
                                 .flags = PLAN_RETURN_PROBE,
                                 .spec.frame_register = sp};

        call_values_apply(&values->exit, &site);
        planner_add_site(planner, site);
    }
}

const struct refusal *planner_add_function(struct planner *planner,
                                           const struct binary_function *function,
                                           const struct selector *selector, struct source *source)
{
    bool asks = selector && selector->args.count;
    AUTO(call_values_close)
    struct call_values values =
        call_values_open(planner->binary, function, asks || planner->offers_values ? source : NULL);

    if (asks && call_values_ask(&values, selector, &planner->failure)) {
        planner->refusal = (struct refusal){DIAG_UNREADABLE_ARGUMENT, planner->failure.text};
        return &planner->refusal;
    }
    struct code_request request = {.keep_registers = call_values_registers(&values.entry),
                                   .exact_entry = planner->options->fast_returns &&
                                                  !(function->flags & FUNCTION_GO),
                                   .exact_exits = values.needs_result,
                                   .patch = planner->options->patch,
                                   .uprobe_entry = !reads_only_registers(&values.entry),
                                   .uprobe_exits = !reads_only_registers(&values.exit),
                                   .ends_at = selector ? selector->ends_at.items : NULL,
                                   .ends_at_count = selector ? selector->ends_at.count : 0};
    struct decoded_function decoded;
    const struct refusal *reason = planner_decode(planner, function, request, &decoded);

    if (!reason && !map_get(&planner->planned, decoded.vaddr, 0)) {
        if (planner->offers_values)
            call_values_offer(&values, &decoded);
        map_put(&planner->planned, decoded.vaddr, 0, planner->plan);
        add_sites(
            planner, &values, &decoded,
            add_scope(planner, &values, &decoded, asks ? &values.selector : selector, source));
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

void plan_functions(struct planner *planner, const struct selector *selector, uint32_t *found)
{
    struct binary *binary = planner->binary;

    if (!planner_is_file(planner, selector->file))
        return;
    struct function_matches matches = match_functions(binary, selector->pattern);
    vec_each (pattern, &selector->exceptions)
        match_remove(binary, *pattern, &matches);
    if (matches.functions.count && !selector->file && binary_is_dynamic_linker(binary)) {
        if (!matches.exact)
            planner_skip(
                planner, binary_name(binary),
                REFUSAL(DIAG_DYNAMIC_LINKER,
                        "the dynamic linker is traced only when named, as in -f 'ld-linux:NAME'"));
        matches.functions.count = 0;
    }
    size_t count = matches.functions.count;
    planner->offers_values =
        !planner->only_asked_values && !selector->has_arg_option && count <= MOST_WITH_PARAMETERS;
    struct source *source =
        count ? call_values_source(binary, selector, count, planner->offers_values) : NULL;
    /* These make each function's request its own. */
    if (!selector->args.count && !planner->options->fast_returns)
        planner->lookahead =
            lookahead_start(binary, &matches,
                            (struct code_request){.patch = planner->options->patch,
                                                  .ends_at = selector->ends_at.items,
                                                  .ends_at_count = selector->ends_at.count});
    for (size_t i = 0; i < count; i++) {
        const struct binary_function *function = matches.functions.items[i];

        if (i % FUNCTIONS_PER_DROP == FUNCTIONS_PER_DROP - 1)
            binary_drop_pages(binary);
        if ((matches.exact && add_unbound(planner, function, selector, source)) ||
            add_or_skip(planner, function, selector, source))
            *found |= FOUND_ANY;
    }
    lookahead_free(planner->lookahead);
    planner->lookahead = NULL;
    source_close(source);
    vec_free(&matches.functions);
}

void plan_function_at(struct binary *binary, uint64_t vaddr, const struct plan_options *options,
                      struct plan *plan)
{
    AUTO(planner_close) struct planner planner = planner_open(binary, options, plan);
    struct binary_function unnamed = {.vaddr = vaddr};

    binary_load_functions(binary);
    const struct binary_function *function = binary_function_at(binary, vaddr);
    struct source *source = source_open(binary, 1, SOURCE_BUDGET_BYTES);
    planner.offers_values = !planner.only_asked_values;
    add_or_skip(&planner, function && function->vaddr == vaddr ? function : &unnamed, NULL, source);
    source_close(source);
}
