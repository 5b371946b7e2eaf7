#include "elf/notes/operand.h"
#include "fuzz.h"

static bool find_symbol(void *context, const char *name, uint64_t *value)
{
    (void)context;
    *value = UINT64_MAX - strlen(name);
    return name[0] != 'z';
}

static bool is_register(enum arch arch, uint8_t number)
{
    if (number >= REGISTER_SITE)
        return true;
    return arch == ARCH_ARM64 ? number <= ARM64_SP : number <= X86_RDI || number == X86_RSP;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = fuzz_text(data, size);
    size_t count = operand_count(text);

    for (enum arch arch = ARCH_X86_64; arch <= ARCH_ARM64; arch++) {
        struct operand_context context = {arch, 0x1000, 64, NULL, find_symbol};
        struct operand operand;
        struct error err;

        REQUIRE(operand_parse(text, count, &context, &operand, &err) < 0);
        for (size_t i = 0; i < count && i < 16; i++) {
            if (operand_parse(text, i, &context, &operand, &err) < 0)
                continue;
            REQUIRE(is_register(arch, operand.base) && is_register(arch, operand.index));
            REQUIRE(operand.size <= 8 && __builtin_popcount(operand.size) == 1);
            REQUIRE(__builtin_popcount(operand.scale) == 1);
        }
    }
    return 0;
}
