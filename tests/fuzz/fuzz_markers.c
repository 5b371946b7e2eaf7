#include "elf/notes/markers.h"
#include "fuzz.h"

/* The input is a whole file, loaded at address 0. */
struct input {
    const uint8_t *data;
    size_t size;
};

static const uint8_t *read_bytes(void *context, uint64_t vaddr, size_t *size)
{
    const struct input *input = context;

    *size = vaddr < input->size ? input->size - vaddr : 0;
    return *size ? input->data + vaddr : NULL;
}

static uint64_t read_pointer(void *context, uint64_t vaddr)
{
    size_t size;
    const uint8_t *bytes = read_bytes(context, vaddr, &size);

    /* Two of its bytes, so that a random pointer often lands in the file. */
    REQUIRE(bytes && size >= 8);
    return bytes[0] | (bytes[1] & 3u) << 8;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    struct marker_source source = {&input, read_pointer, read_bytes};
    struct markers markers = {0};
    uint64_t previous = 0;

    markers_scan(data, size, 0, &source, &markers);
    vec_each (site, &markers.sites) {
        REQUIRE(fuzz_holds(data, size, site->category));
        REQUIRE(!site->name || fuzz_holds(data, size, site->name));
        REQUIRE(site->id > previous && site->id == scopetop_site_id_(site));
        previous = site->id;
    }
    vec_free(&markers.sites);
    return 0;
}
