#include "fuzz.h"
#include "symbolize/symbol_list.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (enum symbol_format format = SYMBOLS_PERF_MAP; format <= SYMBOLS_KERNEL; format++) {
        AUTO(symbol_list_free) struct symbol_list list = {0};
        size_t used = symbol_list_add(&list, format, (const char *)data, size / 2);

        symbol_list_find(&list, 0);
        REQUIRE(symbol_list_add(&list, format, (const char *)data + used, size - used) <=
                size - used);
        for (size_t i = 0; i < list.symbols.count; i++) {
            const char *name = symbol_list_find(&list, list.symbols.items[i].start);

            REQUIRE(name && *name && strlen(name) <= SYMBOL_LIST_MAX_NAME && !strchr(name, '\n'));
            REQUIRE(!i || list.symbols.items[i - 1].start <= list.symbols.items[i].start);
        }
    }
    return 0;
}
