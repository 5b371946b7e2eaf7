#include "elf/notes/usdt.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct usdt_notes notes = {0};

    usdt_parse_notes(data, size, size % 2 ? 0x2000 : 0, &notes);
    vec_each (note, &notes.all) {
        struct usdt_role role = usdt_role_of(&notes, note);

        REQUIRE(fuzz_holds(data, size, note->provider) && fuzz_holds(data, size, note->name));
        REQUIRE(fuzz_holds(data, size, note->operands));
        REQUIRE(role.stem_length > 0 && role.stem_length <= strlen(note->name));
        REQUIRE(!(role.begins && role.ends));
    }
    vec_free(&notes.all);
    return 0;
}
