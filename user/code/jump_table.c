/* Recognises the jump tables of switch statements and turns their entries into edges.
 *
 * A surplus edge only costs a cheaper site, while a missing one could hide a way out. So a table
 * whose bound is not certain is read for as long as its entries lead to instructions. */
#include "code/graph.h"

#include <string.h>

#define MAX_ENTRIES 65536
#define MAX_CHAIN 32         /* instructions searched for the sum and the load before a jump */
#define MAX_SEARCH (1 << 22) /* nodes searched for table addresses, in one function */

/* target = origin + entry * scale */
struct jump_table {
    uint64_t vaddr, origin;
    uint32_t load; /* the node that reads the entry */
    uint8_t index; /* its index register */
    uint8_t entry_size, scale;
    bool is_signed;
};

struct table_reader {
    struct code_graph *graph;
    uint32_t *seen; /* per node: the last search that came by */
    uint32_t search, budget;
    VEC(uint32_t) queue;
};

static const struct code_insn *insn_of(const struct table_reader *reader, uint32_t node)
{
    return &reader->graph->nodes.items[node].insn;
}

static bool is_copy(const struct code_insn *insn, uint8_t reg)
{
    return insn->assigned == reg && !insn->value.in_memory && insn->value.base != REGISTER_NONE &&
           insn->value.index == REGISTER_NONE && insn->value.offset == 0;
}

/* Filler before an aligned block leads into it, but never runs. */
static uint32_t previous(const struct table_reader *reader, uint32_t node)
{
    uint32_t found = CODE_NONE;

    code_each_in (edge, reader->graph, node) {
        if (edge->kind == EDGE_NEXT && insn_of(reader, edge->from)->flags & INSN_PADDING &&
            (edge->next_in != CODE_NONE || found != CODE_NONE))
            continue;
        if (found != CODE_NONE)
            return CODE_NONE;
        found = edge->from;
    }
    return node ? found : CODE_NONE;
}

/* The instruction that gave `reg` its value at `node`, looking through copies. */
static uint32_t definition(const struct table_reader *reader, uint32_t node, uint8_t reg,
                           bool *extended)
{
    for (unsigned steps = 0; steps < MAX_CHAIN && reg != REGISTER_NONE; steps++) {
        const struct code_insn *insn;

        node = previous(reader, node);
        if (node == CODE_NONE)
            break;
        insn = insn_of(reader, node);
        if (!(insn->writes & code_register_bit(reg)))
            continue;
        if (!is_copy(insn, reg))
            return insn->assigned == reg ? node : CODE_NONE;
        *extended |= insn->value.format == OPERAND_SIGNED;
        reg = insn->value.base;
    }
    return CODE_NONE;
}

static bool is_constant(const struct code_insn *insn, uint8_t reg)
{
    return insn->assigned == reg && !insn->value.in_memory && insn->value.base == REGISTER_NONE &&
           insn->value.index == REGISTER_NONE;
}

/* An address that `node` puts in `reg`: in one step, or in two on arm64. */
static bool address_made(const struct table_reader *reader, uint32_t node, uint8_t reg,
                         uint64_t *address)
{
    const struct code_insn *insn = insn_of(reader, node);
    bool extended = false;
    uint32_t page;

    *address = (uint64_t)insn->value.offset;
    if (is_constant(insn, reg))
        return insn->flags & INSN_RELATIVE || *address > 4096;
    if (!code_offsets_register(insn, reg))
        return false;
    page = definition(reader, node, insn->value.base, &extended);
    if (page == CODE_NONE || !is_constant(insn_of(reader, page), insn_of(reader, page)->assigned))
        return false;
    *address += (uint64_t)insn_of(reader, page)->value.offset;
    return true;
}

/* The one address that reaches `node` in `reg`. It is often loaded far ahead, outside a loop. Other
 * values seem to reach it too, through calls that never return. */
static bool address_in(struct table_reader *reader, uint32_t node, uint8_t reg, uint64_t *address)
{
    bool found = false;

    *address = 0;
    if (reg == REGISTER_NONE)
        return true;
    reader->search++;
    reader->queue.count = 0;
    vec_push(&reader->queue, node);
    while (reader->queue.count) {
        node = reader->queue.items[--reader->queue.count];
        code_each_in (edge, reader->graph, node) {
            uint64_t made;

            if (!reader->budget)
                return false;
            reader->budget--;
            if (reader->seen[edge->from] == reader->search)
                continue;
            reader->seen[edge->from] = reader->search;
            if (!(insn_of(reader, edge->from)->writes & code_register_bit(reg))) {
                vec_push(&reader->queue, edge->from);
            } else if (address_made(reader, edge->from, reg, &made)) {
                if (found && made != *address)
                    return false;
                *address = made;
                found = true;
            }
        }
    }
    return found;
}

static bool read_load(struct table_reader *reader, uint32_t load, struct jump_table *table)
{
    const struct operand *value = &insn_of(reader, load)->value;

    if (!value->in_memory || !value->size || value->size > 8 ||
        insn_of(reader, load)->flags & INSN_RELATIVE)
        return false;
    table->load = load;
    table->entry_size = value->size;
    table->is_signed |= value->format == OPERAND_SIGNED;
    table->index = value->scale == value->size ? value->index : REGISTER_NONE;
    if (value->index == REGISTER_NONE)
        return false;
    /* Unoptimised code scales the index itself, and may then use it as the base. */
    if (!address_in(reader, load, value->base, &table->vaddr)) {
        table->index = REGISTER_NONE;
        if (value->scale != 1 || !address_in(reader, load, value->index, &table->vaddr))
            return false;
    }
    table->vaddr += (uint64_t)value->offset;
    return true;
}

static bool read_relative(struct table_reader *reader, uint32_t sum, uint8_t origin, uint8_t entry,
                          struct jump_table *table)
{
    const struct operand *value = &insn_of(reader, sum)->value;
    uint32_t load;

    table->is_signed = value->size < 8 && value->format == OPERAND_SIGNED;
    table->scale = value->scale;
    load = definition(reader, sum, entry, &table->is_signed);
    return load != CODE_NONE && read_load(reader, load, table) &&
           address_in(reader, sum, origin, &table->origin);
}

/* Unoptimised code without PIC computes an entry's address first: index * 8 + table. */
static bool read_computed(struct table_reader *reader, uint32_t load, struct jump_table *table)
{
    const struct operand *value = &insn_of(reader, load)->value;
    bool extended = false;
    uint32_t sum = definition(reader, load, value->base, &extended);

    if (!value->in_memory || value->index != REGISTER_NONE || value->offset || sum == CODE_NONE)
        return false;
    value = &insn_of(reader, sum)->value;
    if (value->in_memory || value->index != REGISTER_NONE || value->offset < 0x10000)
        return false;
    *table = (struct jump_table){.vaddr = (uint64_t)value->offset,
                                 .load = load,
                                 .index = REGISTER_NONE,
                                 .entry_size = 8,
                                 .scale = 1};
    return true;
}

static bool recognise(struct table_reader *reader, uint32_t jump, struct jump_table *table)
{
    const struct operand *value = &insn_of(reader, jump)->value;
    bool extended = false;
    uint32_t source = value->in_memory ? jump : definition(reader, jump, value->base, &extended);

    *table = (struct jump_table){.scale = 1};
    if (source == CODE_NONE)
        return false;
    value = &insn_of(reader, source)->value;
    reader->graph->nodes.items[jump].indexed = value->index != REGISTER_NONE;
    if (value->in_memory)
        return value->size == 8 &&
               (read_load(reader, source, table) || read_computed(reader, source, table));
    if (value->index == REGISTER_NONE || value->base == REGISTER_NONE || value->offset)
        return false;
    return read_relative(reader, source, value->base, value->index, table) ||
           (value->scale == 1 && read_relative(reader, source, value->index, value->base, table));
}

/* From `cmp $N,index; ja default` on the only way to the load. 0 if there is none. */
static uint32_t entry_count(const struct table_reader *reader, const struct jump_table *table)
{
    uint32_t node = table->load;
    uint8_t reg = table->index;

    for (unsigned steps = 0; steps < MAX_CHAIN && reg != REGISTER_NONE; steps++) {
        uint32_t before = previous(reader, node), compare;
        const struct code_insn *insn;

        if (before == CODE_NONE)
            return 0;
        insn = insn_of(reader, before);
        if (insn->flow == FLOW_BRANCH) {
            bool taken = insn->target == insn_of(reader, node)->vaddr;

            compare = previous(reader, before);
            if (!(insn->flags & (taken ? INSN_NOT_ABOVE : INSN_ABOVE)) || compare == CODE_NONE)
                return 0;
            insn = insn_of(reader, compare);
            return insn->flags & INSN_COMPARE && insn->value.base == reg &&
                           insn->value.offset >= 0 && insn->value.offset < MAX_ENTRIES
                       ? (uint32_t)insn->value.offset + 1
                       : 0;
        }
        if (insn->writes & code_register_bit(reg))
            reg = is_copy(insn, reg) ? insn->value.base : REGISTER_NONE;
        node = before;
    }
    return 0;
}

/* A table ends no later than the next thing that the function refers to. */
static uint64_t room_for(const struct code_graph *graph, uint64_t vaddr)
{
    uint64_t room = UINT64_MAX;

    vec_each (node, &graph->nodes) {
        uint64_t other = (uint64_t)node->insn.value.offset;

        if (node->insn.flags & INSN_RELATIVE && other > vaddr && other - vaddr < room)
            room = other - vaddr;
    }
    return room;
}

static uint64_t entry_target(const struct jump_table *table, const uint8_t *bytes, uint32_t index)
{
    uint64_t entry = 0, sign = UINT64_C(1) << (table->entry_size * 8 - 1);

    memcpy(&entry, bytes + (size_t)index * table->entry_size, table->entry_size);
    if (table->is_signed)
        entry = (entry ^ sign) - sign;
    return table->origin + entry * table->scale;
}

static const struct refusal *link_table(struct table_reader *reader, uint32_t jump,
                                        const struct jump_table *table)
{
    struct code_graph *graph = reader->graph;
    const struct code_view *view = graph->view;
    uint32_t bound = entry_count(reader, table), count = 0, pieces = graph->piece_count;
    size_t size = 0;
    const uint8_t *bytes = view->bytes(view->context, table->vaddr, &size);
    uint64_t room = bound ? (uint64_t)bound * table->entry_size : room_for(graph, table->vaddr);

    if (code_graph_piece(graph, table->vaddr))
        return REFUSAL(DIAG_UNDECODABLE, "has a jump table among its instructions");
    room = (room < size ? room : size) / table->entry_size;
    for (; bytes && count < room && count < MAX_ENTRIES; count++) {
        uint64_t target = entry_target(table, bytes, count);
        struct code_range range;

        /* Cases that cannot happen point at the function's end. */
        if (code_graph_find(graph, target) != CODE_NONE || code_graph_ends_at(graph, target))
            continue;
        /* Past a table's end lies the next function's, so only a fragment is taken on trust. */
        if (bound || (view->extent(view->context, target, &range) &&
                      code_is_fragment(view, range.vaddr) && range.vaddr == target)) {
            const struct refusal *refusal = code_graph_add_part(graph, target);

            if (refusal || graph->piece_count != pieces)
                return refusal;
        }
        break;
    }
    /* An array of pointers to functions is no switch, even if this function comes first in it. */
    if (count < (bound ? bound : 2) ||
        (!bound && entry_target(table, bytes, 0) == graph->pieces[0].range.vaddr))
        return NULL;

    reader->search++;
    while (count--) {
        uint32_t target = code_graph_find(graph, entry_target(table, bytes, count));

        if (target == CODE_NONE || reader->seen[target] == reader->search)
            continue;
        reader->seen[target] = reader->search;
        code_graph_link(graph, jump, target, EDGE_TABLE);
        graph->nodes.items[jump].has_table = true;
    }
    return NULL;
}

const struct refusal *code_graph_read_tables(struct code_graph *graph)
{
    struct table_reader reader = {.graph = graph, .budget = MAX_SEARCH};
    uint32_t count = graph->nodes.count;
    const struct refusal *refusal = NULL;
    bool again = true;

    /* The way from a table's address to its jump may lead through another table. */
    for (unsigned round = 0; again && round < 4; round++) {
        again = false;
        for (uint32_t i = 0; i < count && !refusal && count == graph->nodes.count; i++) {
            struct jump_table table;

            if (insn_of(&reader, i)->flow != FLOW_JUMP_INDIRECT || graph->nodes.items[i].has_table)
                continue;
            if (!reader.seen)
                reader.seen = mem_alloc(count, sizeof *reader.seen);
            if (reader.budget > count && recognise(&reader, i, &table)) {
                reader.budget -= reader.budget > count ? count / 8 : 0;
                refusal = link_table(&reader, i, &table);
            }
            again |= graph->nodes.items[i].has_table;
        }
    }
    free(reader.seen);
    vec_free(&reader.queue);
    return refusal;
}
