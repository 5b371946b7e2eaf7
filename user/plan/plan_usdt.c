/* Plans -u and --enable: other programs' USDT probes. */
#include "code/long_nop.h"
#include "elf/demangle.h"
#include "elf/notes/operand.h"
#include "elf/unwind_table.h"
#include "plan/code_view.h"
#include "plan/planner.h"

#include <errno.h>
#include <string.h>

const struct refusal *planner_note_site(const struct planner *planner, const struct usdt_note *note,
                                        struct plan_site *site)
{
    const struct binary *binary = planner->binary;
    bool x86 = binary_arch(binary) == ARCH_X86_64;

    *site = (struct plan_site){.vaddr = note->vaddr,
                               .scope = PLAN_NO_SCOPE,
                               .cost = COST_EMULATED,
                               .spec.frame_register = x86 ? X86_RSP : ARM64_SP};
    if (binary_has_long_nop(binary, note))
        site->cost = COST_NOP;
    if (binary_is_on_long_nop(binary, note)) {
        struct code_view view = code_view_of(planner->binary);
        struct code_site safe;

        if (!code_plan_long_nop(&view, note->vaddr, &safe))
            return REFUSAL(
                DIAG_NO_SAFE_SITE,
                "it is at a long nop, which some kernels turn into a call that could overwrite "
                "the function's data, and no instruction beside it can stand in");
        site->vaddr = safe.vaddr;
        site->cost = safe.cost;
    }
    if (note->semaphore_vaddr && !binary_semaphore_offset(binary, note, &site->semaphore_offset))
        return REFUSAL(
            DIAG_BAD_SEMAPHORE,
            "its semaphore is not in the file's writable data, so the kernel cannot raise it");
    return NULL;
}

static bool find_symbol(void *context, const char *name, uint64_t *value)
{
    return binary_find_symbol(context, name, value);
}

struct note_site {
    struct binary *binary;
    const struct usdt_note *note;
    uint64_t vaddr;
};

static int read_note_arg(void *context, const struct selector_value *value, enum access_wish wish,
                         struct value_access *out, struct error *err)
{
    const struct note_site *site = context;
    struct operand_context place = {binary_arch(site->binary), site->vaddr,
                                    binary_tls_size(site->binary), site->binary, find_symbol};

    (void)wish;
    *out = (struct value_access){0};
    if (value->source != ARG_NUMBERED || *value->steps)
        return error_set(err, -EINVAL, "its arguments have no names or fields; use argN");
    return operand_parse(site->note->operands, value->index, &place, &out->value.operand, err);
}

int planner_note_args(struct planner *planner, const struct usdt_note *note, struct plan_site *site,
                      const struct selector_arg *key, const struct selector *selector,
                      struct error *err)
{
    struct note_site context = {planner->binary, note, site->vaddr};
    struct arg_reader reader = {&context, read_note_arg, strcmp(note->provider, "hotspot") == 0};

    return planner_add_args(&site->spec, key, selector, &reader, err);
}

/* ---- Semaphores alone ---- */

static size_t semaphore_rank(const struct usdt_notes *notes, uint64_t semaphore_vaddr)
{
    struct map lower = {0};

    vec_each (note, &notes->all)
        if (note->semaphore_vaddr && note->semaphore_vaddr < semaphore_vaddr)
            map_put(&lower, note->semaphore_vaddr, 0, note);
    size_t rank = lower.count;
    map_free(&lower);
    return rank;
}

/* The kernel raises a semaphore only for a probe, and the note's own would trap at each hit. Any
 * probe in the file will do, so it goes on padding. Each semaphore has its own piece, the same for
 * every tracer, as the kernel refuses two semaphores at one offset. */
static const struct refusal *raise_semaphore(struct planner *planner, const struct usdt_note *note,
                                             uint32_t scope)
{
    struct plan_site site;
    const struct refusal *reason = planner_note_site(planner, note, &site);

    if (reason || !site.semaphore_offset)
        return reason;
    vec_each (other, &planner->plan->sites)
        if (other->semaphore_offset == site.semaphore_offset &&
            (scope == PLAN_NO_SCOPE || other->scope == scope))
            return NULL;
    uint64_t padding = unwind_table_padding(
        planner->binary, semaphore_rank(binary_usdt_notes(planner->binary), note->semaphore_vaddr));
    if (padding) {
        site.vaddr = padding;
        site.cost = COST_EMULATED;
    }
    site.scope = scope;
    planner_add_site(planner, site);
    return NULL;
}

int plan_enable(struct planner *planner, const struct selector *selector, uint32_t *found,
                struct error *err)
{
    const struct usdt_notes *notes = binary_usdt_notes(planner->binary);

    (void)err;
    vec_each (note, &notes->all) {
        struct usdt_role role = usdt_role_of(notes, note);
        AUTO_FREE char *stem = mem_printf("%.*s", (int)role.stem_length, note->name);

        if (!name_matches(selector->provider, note->provider) ||
            (!name_matches(selector->pattern, note->name) && strcmp(selector->pattern, stem) != 0))
            continue;
        const struct refusal *reason = raise_semaphore(planner, note, PLAN_NO_SCOPE);
        AUTO_FREE char *name = mem_printf("%s:%s", note->provider, note->name);
        if (reason)
            planner_skip(planner, name, reason);
        else
            *found |= FOUND_ANY;
    }
    return 0;
}

/* CPython 3.11 reaches its function probes reliably only on the path that traces lines. That path
 * is several times slower, so it is the scope's, and goes when the scope is paused or removed. */
static void raise_python_line(struct planner *planner, uint32_t scope)
{
    vec_each (note, &binary_usdt_notes(planner->binary)->all)
        if (strcmp(note->provider, "python") == 0 && strcmp(note->name, "line") == 0)
            raise_semaphore(planner, note, scope);
}

/* ---- Scopes ---- */

struct chosen {
    const struct usdt_note *note;
    struct usdt_role role;
    char *name;
    struct plan_site site;
};

/* A pair answers to its stem. One probe of it, named in full, is counted alone. */
static bool choose(const struct usdt_notes *notes, const struct selector *selector,
                   const struct usdt_note *note, struct usdt_role *role)
{
    if (!name_matches(selector->provider, note->provider) ||
        (usdt_is_marker(note) && name_is_glob(selector->provider)))
        return false;
    *role = usdt_role_of(notes, note);
    AUTO_FREE char *stem = mem_printf("%.*s", (int)role->stem_length, note->name);
    if (name_matches(selector->pattern, stem) && (role->begins || role->ends))
        return true;
    bool paired = role->begins || role->ends;
    role->begins = role->ends = role->nests = false;
    if (paired)
        return strcmp(selector->pattern, note->name) == 0;
    return name_matches(selector->pattern, note->name);
}

static int compare_chosen(const void *left, const void *right)
{
    const struct chosen *a = left, *b = right;
    int order = strcmp(a->name, b->name);

    if (!order)
        order = COMPARE(a->role.begins || a->role.ends, b->role.begins || b->role.ends);
    return order ? order : COMPARE(a->note, b->note);
}

static bool same_scope(const struct chosen *a, const struct chosen *b)
{
    return strcmp(a->name, b->name) == 0 &&
           (a->role.begins || a->role.ends) == (b->role.begins || b->role.ends);
}

/* All of a scope's sites or none: a missing one would make its numbers wrong. */
static int add_scope(struct planner *planner, const struct selector *selector, struct chosen *sites,
                     size_t count, uint32_t *found, struct error *err)
{
    bool paired = sites->role.begins || sites->role.ends;
    struct scope_info info = {.kind = paired ? SCOPE_USDT : SCOPE_INSTANT, .name = sites->name};
    uint64_t key = map_hash_text(sites->name);

    for (struct chosen *one = sites; one < sites + count; one++) {
        const struct refusal *reason = planner_note_site(planner, one->note, &one->site);
        int status = reason || one->role.ends
                         ? 0
                         : planner_note_args(planner, one->note, &one->site, NULL, selector, err);

        if (status && !name_is_glob(selector->pattern))
            return error_set(err, status, "-u '%s' cannot read what was asked of %s:%s: %s",
                             selector->text, one->note->provider, one->note->name, err->text);
        if (reason || status) {
            planner_skip(planner, info.name,
                         reason ? reason : &(struct refusal){DIAG_UNREADABLE_ARGUMENT, err->text});
            return 0;
        }
        info.flags |= one->role.nests ? SCOPE_NESTS : 0;
    }
    *found |= FOUND_ANY;
    if (map_get(&planner->planned, key, info.kind))
        return 0;
    map_put(&planner->planned, key, info.kind, planner->plan);

    uint32_t scope = planner_add_scope(planner, &info, selector);
    for (struct chosen *one = sites; one < sites + count; one++) {
        one->site.scope = scope;
        one->site.role = !paired            ? ROLE_INSTANT
                         : one->role.begins ? ROLE_PAIR_BEGIN
                                            : ROLE_PAIR_END;
        planner_add_site(planner, one->site);
    }
    if (strncmp(info.name, "python:function", 15) == 0)
        raise_python_line(planner, scope);
    return 0;
}

int plan_usdt(struct planner *planner, const struct selector *selector, uint32_t *found,
              struct error *err)
{
    const struct usdt_notes *notes = binary_usdt_notes(planner->binary);
    VEC(struct chosen) chosen = {0};
    int status = 0;

    vec_each (note, &notes->all) {
        struct chosen one = {.note = note};

        if (choose(notes, selector, note, &one.role)) {
            one.name = usdt_scope_name(note, &one.role);
            vec_push(&chosen, one);
        }
    }
    vec_sort(&chosen, compare_chosen);
    for (size_t first = 0, end; !status && first < chosen.count; first = end) {
        for (end = first + 1;
             end < chosen.count && same_scope(&chosen.items[first], &chosen.items[end]);)
            end++;
        status = add_scope(planner, selector, &chosen.items[first], end - first, found, err);
    }
    vec_each (one, &chosen)
        free(one->name);
    vec_free(&chosen);
    return status;
}
