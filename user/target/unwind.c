/* Steps by the unwind tables, else by the frame pointer, else to the next word that looks like a
 * return address. That last way also finds stale ones, so it is only for the gaps. */
#include "target/unwind.h"

#include "plan/code_view.h"

#define LARGEST_FRAME (1 << 20)

static bool follows_call(const struct binary *binary, uint64_t vaddr)
{
    size_t size;
    const uint8_t *code = binary_bytes(binary, vaddr - 8, &size);

    if (!code || size < 8)
        return false;
    if (binary_arch(binary) == ARCH_ARM64)
        return (code[7] & 0xfc) == 0x94 || (code[7] == 0xd6 && code[6] == 0x3f); /* bl, blr */
    for (int length = 2; length <= 7; length++)
        if (code[8 - length] == 0xff && (code[9 - length] & 0x38) == 0x10)
            return true;
    return code[3] == 0xe8;
}

static struct target_file *locate(const struct walk *walk, uint64_t address, uint64_t *vaddr)
{
    struct target_file *file = target_locate(walk->target, walk->sample->pid, address, vaddr);

    return file && file->named ? file : NULL;
}

/* NULL if the sample does not reach there. */
static const uint64_t *word_at(const struct walk *walk, uint64_t slot)
{
    const struct sampled_stack *stack = &walk->sample->stack;
    uint64_t index = (slot - stack->sp) / sizeof(uint64_t);

    return stack->sp && slot >= walk->sp && index < SAMPLE_STACK_WORDS
               ? (const uint64_t *)&stack->words[index]
               : NULL;
}

static bool return_by(struct walk *walk, uint64_t slot)
{
    const uint64_t *word = word_at(walk, slot);
    uint64_t vaddr;
    const struct target_file *file = word ? locate(walk, *word, &vaddr) : NULL;

    if (!file || !follows_call(file->binary, vaddr))
        return false;
    walk->address = *word;
    walk->sp = slot + sizeof *word;
    walk->returns = true;
    return true;
}

static bool step(struct walk *walk, struct binary *binary, uint64_t vaddr)
{
    uint8_t reg = REGISTER_NONE;
    int64_t offset = 0;

    if (binary && binary_arch(binary) == ARCH_X86_64)
        code_view_of(binary).frame(binary, vaddr, &reg, &offset);
    if (reg == X86_RSP)
        return return_by(walk, walk->sp + (uint64_t)offset - sizeof(uint64_t));

    const uint64_t *saved_fp = word_at(walk, walk->fp);
    if (saved_fp && return_by(walk, walk->fp + sizeof(uint64_t))) {
        walk->fp = *saved_fp;
        return true;
    }
    /* The frame is merely larger than the sample. */
    if (reg == X86_RBP || (walk->returns && walk->fp - walk->sp < LARGEST_FRAME))
        return false;
    for (uint64_t slot = walk->sp; word_at(walk, slot); slot += sizeof(uint64_t))
        if (return_by(walk, slot))
            return true;
    return false;
}

struct walk walk_start(const struct target_set *target, const struct stack_sample *sample)
{
    return (struct walk){target,           sample,           sample->address,
                         sample->stack.sp, sample->stack.fp, false};
}

struct target_file *walk_next(struct walk *walk, uint64_t *vaddr)
{
    struct target_file *file = NULL;

    while (!file && walk->address) {
        *vaddr = 0;
        file = locate(walk, walk->address - walk->returns, vaddr);
        if (!step(walk, file ? file->binary : NULL, *vaddr))
            walk->address = 0;
    }
    return file;
}
