#include "fuzz.h"
#include "linux/maps.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(maps_free) struct maps maps = {0};

    maps_parse((const char *)data, size, &maps);
    vec_each (mapping, &maps.mappings) {
        const struct mapping *holder = maps_find_address(&maps, mapping->start);

        REQUIRE(mapping->start < mapping->end && strlen(mapping->path) < size);
        REQUIRE(!holder || (holder->start <= mapping->start && mapping->start < holder->end));
        REQUIRE(maps_find_file(&maps, mapping->device, mapping->inode));
        maps_address_of(&maps, mapping->device, mapping->inode, mapping->file_offset);
    }
    return 0;
}
