#include "elf/golang.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct go_table table;

    if (!go_table_open(data, size, &table))
        return 0;
    table.text_vaddr = size % 2 ? 0x401000 : UINT64_MAX - 16;
    for (uint32_t i = 0; i < table.count; i++) {
        struct go_function function, found;
        uint32_t line;
        int32_t depth;

        if (!go_function_get(&table, i, &function))
            continue;
        const char *file = go_function_source(&table, &function, &line);
        uint64_t middle = function.vaddr + go_function_size(&table, &function) / 2;
        REQUIRE(fuzz_holds(data, size, function.name));
        REQUIRE(!file || fuzz_holds(data, size, file));
        REQUIRE(!go_stack_depth(&table, &function, middle, &depth) || depth >= 0);
        REQUIRE(!go_function_find(&table, middle, &found) || found.vaddr <= middle);
    }
    return 0;
}
