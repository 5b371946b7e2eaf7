#include "code/patch/places.h"

#include "code/patch/relocate.h"

#define MAX_PADDING_BYTES 64
#define MAX_NEIGHBOUR_BYTES (64 << 10)
#define HOP_REACH 128
#define PAGE_BYTES 4096
#define OPCODE_NOP 0x90

static bool takes_one_store(uint64_t vaddr, size_t size)
{
    return vaddr % PAGE_BYTES >= PATCH_PAGE_MARGIN &&
           vaddr % CACHE_LINE_BYTES + size <= CACHE_LINE_BYTES;
}

static uint64_t end_of(const struct code_insn *insn)
{
    return insn->vaddr + insn->size;
}

static bool never_runs_on(const struct code_insn *insn)
{
    return insn->flow == FLOW_JUMP || insn->flow == FLOW_JUMP_INDIRECT ||
           insn->flow == FLOW_RETURN || insn->flow == FLOW_STOP;
}

/* How much of the padding after an instruction a jump over it would take. */
static uint64_t overhang(const struct code_insn *insn)
{
    return insn->size < JUMP_BYTES && insn->flow != FLOW_STOP && never_runs_on(insn)
               ? JUMP_BYTES - insn->size
               : 0;
}

static const uint8_t *bytes_at(const struct code_view *view, uint64_t vaddr)
{
    size_t size;

    return view->bytes(view->context, vaddr, &size);
}

/* The padding that follows a function's last instruction, up to the start of the next function. A
 * call in last place does not return. */
static struct patch_gap gap_after(const struct code_view *view, const struct code_insn *last)
{
    struct patch_gap gap = {end_of(last), end_of(last), 0}, none = gap;
    struct code_range next;
    struct code_insn insn;

    if (!never_runs_on(last) && !code_is_call(last))
        return none;
    for (; gap.end - gap.start <= MAX_PADDING_BYTES; gap.end += insn.size) {
        if (view->extent(view->context, gap.end, &next))
            return next.vaddr == gap.end ? gap : none;
        if (!code_decode_at(view, gap.end, &insn) || !(insn.flags & INSN_PADDING))
            break;
    }
    return none;
}

/* A one-byte nop may be a USDT probe or a statement of its own, with a label that we cannot see. */
static bool is_filler(const struct code_graph *graph, uint32_t index)
{
    const struct code_node *node = &graph->nodes.items[index];

    return node->insn.flags & INSN_PADDING && node->first_in == CODE_NONE &&
           node->first_out == CODE_NONE && !node->open && !node->pass &&
           *bytes_at(graph->view, node->insn.vaddr) != OPCODE_NOP;
}

/* The dead padding after a node of this piece. */
static struct patch_gap padding_after(const struct code_graph *graph,
                                      const struct code_piece *piece, uint32_t index)
{
    const struct code_insn *insn = &graph->nodes.items[index].insn;
    struct patch_gap gap = {end_of(insn), end_of(insn), 0};
    uint32_t end = piece->first + piece->count;

    if (index + 1 == end) {
        gap = gap_after(graph->view, insn);
    } else if (never_runs_on(insn) && insn->flow != FLOW_STOP) {
        while (++index < end && is_filler(graph, index))
            gap.end = end_of(&graph->nodes.items[index].insn);
    }
    return gap;
}

static enum patch_form form_of(const struct code_graph *graph, const struct code_node *node,
                               uint64_t padding)
{
    const struct code_insn *insn = &node->insn;

    if (insn->handling == HANDLING_UNSAFE || !node->stack.is_code ||
        !relocate_is_possible(bytes_at(graph->view, insn->vaddr), insn->size, node->stack.fp_known))
        return PATCH_NONE;
    if (code_is_call(insn))
        return insn->size <= JUMP_BYTES + 1 && takes_one_store(insn->vaddr, insn->size)
                   ? PATCH_CALL
                   : PATCH_NONE;
    if (insn->size + padding >= JUMP_BYTES && takes_one_store(insn->vaddr, JUMP_BYTES))
        return PATCH_JUMP;
    return insn->size >= SHORT_JUMP_BYTES && takes_one_store(insn->vaddr, SHORT_JUMP_BYTES)
               ? PATCH_HOP
               : PATCH_NONE;
}

struct known_row {
    uint64_t row, start, end;
};

/* Addresses mostly come in order, many to a row. */
static uint64_t row_at(const struct code_view *view, struct known_row *last, uint64_t vaddr)
{
    if (vaddr < last->start || vaddr >= last->end) {
        last->start = vaddr;
        last->row = view->unwind_row(view->context, vaddr, &last->end);
    }
    return last->row;
}

static void find_in_piece(struct patch_places *places, const struct code_piece *piece)
{
    const struct code_graph *graph = places->graph;
    struct known_row last = {0};

    for (uint32_t i = piece->first; i < piece->first + piece->count; i++) {
        const struct code_node *node = &graph->nodes.items[i];
        struct patch_gap gap = piece->own ? padding_after(graph, piece, i) : (struct patch_gap){0};
        enum patch_form form = form_of(graph, node, node->exit ? gap.end - gap.start : 0);

        places->nodes[i] = (struct patch_place){
            {form, node->insn.size, 0},
            node->insn.handling,
            form == PATCH_HOP ? row_at(graph->view, &last, node->insn.vaddr) : 0};
        if (form == PATCH_JUMP)
            gap.start += overhang(&node->insn);
        if (gap.end - gap.start < JUMP_BYTES)
            continue;
        gap.unwind_row = row_at(graph->view, &last, gap.start);
        if (gap.unwind_row == row_at(graph->view, &last, gap.end - 1))
            vec_push(&places->gaps, gap);
    }
}

void patch_places_find(struct patch_places *places, struct code_graph *graph)
{
    *places = (struct patch_places){.graph = graph,
                                    .nodes = mem_alloc(graph->nodes.count, sizeof *places->nodes)};
    for (uint32_t i = 0; i < graph->piece_count; i++)
        find_in_piece(places, &graph->pieces[i]);
}

void patch_places_free(struct patch_places *places)
{
    free(places->nodes);
    vec_free(&places->gaps);
}

/* An owner takes hops from the end of a gap, so a borrower starts at its other end. */
static void borrow_from(struct patch_places *places, struct code_range neighbour)
{
    AUTO(code_graph_free) struct code_graph graph = {0};
    AUTO(patch_places_free) struct patch_places theirs = {0};

    if (neighbour.size > MAX_NEIGHBOUR_BYTES || code_graph_piece(places->graph, neighbour.vaddr) ||
        code_is_fragment(places->graph->view, neighbour.vaddr) ||
        code_graph_build(&graph, places->graph->view, neighbour.vaddr) ||
        code_graph_analyse(&graph))
        return;
    patch_places_find(&theirs, &graph);
    vec_each (gap, &theirs.gaps)
        for (uint64_t at = gap->start; gap->end - at >= JUMP_BYTES &&
                                       gap->start - neighbour.vaddr <= neighbour.size + JUMP_BYTES;
             at += JUMP_BYTES)
            vec_push(&places->gaps, (struct patch_gap){at, at + JUMP_BYTES, gap->unwind_row});
}

static void borrow_between(struct patch_places *places, uint64_t start, uint64_t end)
{
    const struct code_view *view = places->graph->view;
    struct code_range neighbour;

    for (uint64_t at = start; at < end; at++) {
        if (view->extent(view->context, at, &neighbour) && neighbour.vaddr + neighbour.size > at) {
            borrow_from(places, neighbour);
            at = neighbour.vaddr + neighbour.size - 1;
        }
    }
}

bool patch_places_borrow(struct patch_places *places)
{
    struct code_range own = places->graph->pieces[0].range;
    size_t before = places->gaps.count;

    if (places->borrowed)
        return false;
    places->borrowed = true;
    borrow_between(places, own.vaddr > HOP_REACH ? own.vaddr - HOP_REACH : 0, own.vaddr);
    borrow_between(places, own.vaddr + own.size, own.vaddr + own.size + HOP_REACH);
    return places->gaps.count > before;
}

/* The gap whose end can take a hop from this node, or NULL.
 *
 * Both are on one page, since a program that drops a page of its code gets the file's bytes back on
 * that page alone. And a signal may find a thread on the hop, so the unwind tables must say the
 * same there as at the node, or nothing: else a backtrace() in the handler follows a wild pointer.
 */
static struct patch_gap *gap_near(const struct patch_places *places, uint32_t index)
{
    uint64_t vaddr = places->graph->nodes.items[index].insn.vaddr;

    vec_each (gap, &places->gaps) {
        uint64_t hop = gap->end - JUMP_BYTES;
        int64_t distance = (int64_t)(hop - vaddr - SHORT_JUMP_BYTES);

        if (gap->end - gap->start >= JUMP_BYTES && distance >= INT8_MIN && distance <= INT8_MAX &&
            takes_one_store(hop, JUMP_BYTES) && hop / PAGE_BYTES == vaddr / PAGE_BYTES &&
            (!gap->unwind_row || gap->unwind_row == places->nodes[index].unwind_row))
            return gap;
    }
    return NULL;
}

static enum code_handling handling_of(const struct patch_places *places, uint32_t index)
{
    const struct patch_place *place = &places->nodes[index];

    if (!places->preferred)
        return place->uprobe_handling;
    if (place->patch.form != PATCH_HOP)
        return place->patch.form ? HANDLING_EMULATED : HANDLING_UNSAFE;
    if (place->patch.hop_distance)
        return HANDLING_EMULATED;
    return gap_near(places, index) ? HANDLING_STEPPED : HANDLING_UNSAFE;
}

void patch_places_prefer(struct patch_places *places, bool on)
{
    places->preferred = on;
    for (uint32_t i = 0; places->graph && i < places->graph->nodes.count; i++)
        places->graph->nodes.items[i].insn.handling = handling_of(places, i);
}

static void release(struct patch_places *places, uint32_t index)
{
    struct code_patch *patch = &places->nodes[index].patch;
    uint64_t hop = places->graph->nodes.items[index].insn.vaddr + (uint64_t)patch->hop_distance;
    const struct code_view *view = places->graph->view;

    if (patch->hop_distance)
        vec_push(&places->gaps, (struct patch_gap){hop, hop + JUMP_BYTES,
                                                   row_at(view, &(struct known_row){0}, hop)});
    patch->hop_distance = 0;
}

void patch_places_release(struct patch_places *places, const struct code_site *site)
{
    release(places, code_graph_find(places->graph, site->vaddr));
}

bool patch_places_claim(struct patch_places *places, struct code_site *sites, size_t count)
{
    AUTO_FREE uint32_t *claimed = mem_alloc(count + 1, sizeof *claimed);
    size_t hops = 0;

    for (size_t i = 0; i < count; i++) {
        uint32_t index = code_graph_find(places->graph, sites[i].vaddr);
        struct code_patch *patch = &places->nodes[index].patch;
        bool needs_hop = patch->form == PATCH_HOP && !patch->hop_distance;
        struct patch_gap *gap = needs_hop ? gap_near(places, index) : NULL;

        /* A trampoline can test the flags, but not where a jump is about to lead. */
        if (!patch->form || (needs_hop && !gap) || sites[i].condition.kind > CONDITION_FLAGS) {
            patch->form = PATCH_NONE;
            while (hops)
                release(places, claimed[--hops]);
            return false;
        }
        if (gap) {
            gap->end -= JUMP_BYTES;
            patch->hop_distance = (int16_t)(gap->end - sites[i].vaddr);
            claimed[hops++] = index;
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct patch_place *place =
            &places->nodes[code_graph_find(places->graph, sites[i].vaddr)];

        sites[i].patch = place->patch;
        sites[i].cost = place->uprobe_handling == HANDLING_EMULATED ? COST_EMULATED : COST_STEPPED;
    }
    return true;
}
