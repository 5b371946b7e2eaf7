#include "code/x86_cache.h"

#include <string.h>

#define MAX_INSN_BYTES 15
#define MAX_BRANCHES 8192
#define IS_FORM 0x8000 /* in a branch's entry; the rest is the index */

/* How a number of the instruction becomes `value.offset` or `target`. */
enum number_use {
    USE_NONE,
    USE_SIGNED,
    USE_UNSIGNED,
    USE_NEGATED,
    USE_RELATIVE,
    USE_TARGET,
    USE_COUNT,
};

struct insn_form {
    struct code_insn insn;
    struct x86_number number;
    enum number_use use;
};

/* A trie. No instruction's leading bytes are the start of another's. */
struct code_cache {
    VEC(struct insn_form) forms;
    /* The next instruction's place depends on these alone, so they are kept close together. */
    uint8_t sizes[IS_FORM];
    uint16_t branch_count;
    uint16_t branches[MAX_BRANCHES][256]; /* 0 for nothing yet; touched only as they are needed */
};

struct code_cache *code_cache_new(void)
{
    return mem_alloc(1, sizeof(struct code_cache));
}

void code_cache_free(struct code_cache *cache)
{
    if (cache)
        vec_free(&cache->forms);
    free(cache);
}

static void apply(const struct insn_form *form, const uint8_t *bytes, struct code_insn *insn)
{
    uint64_t vaddr = insn->vaddr, number = 0;

    *insn = form->insn;
    insn->vaddr = vaddr;
    if (form->use == USE_NONE || !form->number.size)
        return;
    if (form->number.size == 4)
        memcpy(&number, bytes + form->number.offset, 4);
    else
        for (unsigned i = form->number.size; i-- > 0;)
            number = number << 8 | bytes[form->number.offset + i];
    uint64_t sign = UINT64_C(1) << (8 * form->number.size - 1);
    if (form->use != USE_UNSIGNED)
        number = (number ^ sign) - sign;
    if (form->use == USE_RELATIVE || form->use == USE_TARGET)
        number += vaddr + insn->size;
    if (form->use == USE_TARGET)
        insn->target = number;
    else
        insn->value.offset = (int64_t)(form->use == USE_NEGATED ? -number : number);
}

/* Finds the use that also explains the instruction with other numbers, at another address. */
static bool find_use(struct insn_form *form, const struct x86_layout *layout, x86_decoder *decode,
                     const uint8_t *bytes, size_t head_size, const struct code_insn *blank)
{
    const struct x86_number numbers[] = {layout->displacement, layout->immediate};
    struct code_insn other = *blank;
    struct x86_layout unused;
    uint8_t changed[MAX_INSN_BYTES];

    for (size_t i = 0; i < form->insn.size; i++)
        changed[i] =
            i < head_size ? bytes[i] : (uint8_t)(0x91 + 7 * i + 2 * (bytes[i] == 0x91 + 7 * i));
    other.vaddr += 0x12345;
    if (!decode(changed, form->insn.size, &other, &unused))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        form->number = numbers[i];
        for (form->use = USE_NONE; form->use < (numbers[i].size ? USE_COUNT : 1); form->use++) {
            struct code_insn own = *blank, guess = {.vaddr = other.vaddr};

            apply(form, bytes, &own);
            apply(form, changed, &guess);
            if (!memcmp(&own, &form->insn, sizeof own) && !memcmp(&guess, &other, sizeof guess))
                return true;
        }
    }
    return false;
}

static void learn(struct code_cache *cache, x86_decoder *decode, const uint8_t *bytes,
                  const struct code_insn *blank, const struct code_insn *insn,
                  const struct x86_layout *layout)
{
    struct insn_form form = {.insn = *insn};
    size_t head_size = layout->displacement.size ? layout->displacement.offset
                       : layout->immediate.size  ? layout->immediate.offset
                                                 : insn->size;
    uint16_t *entry = &cache->branches[0][bytes[0]];

    if (cache->branch_count + head_size >= MAX_BRANCHES || cache->forms.count == IS_FORM ||
        !find_use(&form, layout, decode, bytes, head_size, blank))
        return;
    for (size_t i = 1; i < head_size; i++) {
        if (!*entry)
            *entry = ++cache->branch_count;
        entry = &cache->branches[*entry][bytes[i]];
    }
    *entry = (uint16_t)(IS_FORM | cache->forms.count);
    cache->sizes[cache->forms.count] = insn->size;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a vector with capacity has items */
    vec_push(&cache->forms, form);
}

static const struct insn_form *find(const struct code_cache *cache, const uint8_t *bytes,
                                    size_t size)
{
    uint16_t entry = 0;

    for (size_t i = 0; i < size && (entry = cache->branches[entry][bytes[i]]); i++)
        if (entry & IS_FORM)
            return &cache->forms.items[entry - IS_FORM];
    return NULL;
}

bool x86_cache_decode(struct code_cache *cache, x86_decoder *decode, const uint8_t *bytes,
                      size_t size, struct code_insn *insn)
{
    const struct insn_form *form = cache ? find(cache, bytes, size) : NULL;

    if (form) {
        uint8_t own_size = cache->sizes[form - cache->forms.items];

        if (own_size > size)
            return false;
        apply(form, bytes, insn);
        insn->size = own_size;
        return true;
    }

    const struct code_insn blank = *insn;
    struct x86_layout layout;
    if (!decode(bytes, size, insn, &layout))
        return false;
    if (cache && layout.cacheable)
        learn(cache, decode, bytes, &blank, insn, &layout);
    return true;
}
