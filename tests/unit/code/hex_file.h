/* A made-up file, whose code is written out in hexadecimal. */
#pragma once

#include "code/insn.h"

/* Piece N lies at BASE + N * STRIDE. Piece 6 is the PLT and piece 7 is data. */
#define BASE 0x10000
#define STRIDE 0x100
#define PIECES 8
#define PLT 6
#define DATA 7

struct file {
    enum arch arch;
    const char *code[PIECES]; /* hexadecimal: bytes, or words of eight digits */
    const char *names[PIECES];
    bool shadow_stack;
    struct code_request request;
    uint8_t bytes[PIECES * STRIDE];
    size_t sizes[PIECES];
};

/* Fills in the bytes and the sizes, and asks for the first piece. */
struct code_view hex_file_load(struct file *file);
