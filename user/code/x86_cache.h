/* Spares decoding an x86-64 instruction whose like has been decoded before. The bytes up to its
 * displacement or immediate decide all that is known of it but for one number. Private to code/. */
#pragma once

#include "code/insn.h"

/* Where the decoder found the instruction's numbers; a size of 0 means that it has no such. */
struct x86_layout {
    struct x86_number {
        uint8_t offset, size;
    } displacement, immediate;
    bool cacheable;
};

typedef bool x86_decoder(const uint8_t *bytes, size_t size, struct code_insn *insn,
                         struct x86_layout *layout);

/* As `decode`, with an `insn` that arrives blank. `cache` may be NULL. */
bool x86_cache_decode(struct code_cache *cache, x86_decoder *decode, const uint8_t *bytes,
                      size_t size, struct code_insn *insn);
