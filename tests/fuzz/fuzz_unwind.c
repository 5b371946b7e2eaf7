/* Damages the unwind tables of a real file, this process's vDSO, and unwinds a made-up stack. */
#include "fuzz.h"
#include "unwind/rules.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define MOST_FRAMES 32
#define STACK 0x10000

struct input {
    struct {
        uint16_t offset;
        uint8_t value;
    } __attribute__((packed)) damage[16];
    uint16_t registers[UNWIND_REGISTERS], pc;
    uint16_t stack[64];
};

static bool find(void *rules, uint64_t address, struct unwind_code *code)
{
    *code = (struct unwind_code){.rules = rules, .vaddr = address};
    return address < STACK;
}

/* Small numbers, so that they are likely to be addresses of the code or of the stack. */
static uint64_t widen(uint16_t number)
{
    return number & 0x8000 ? STACK + (number & 0x1f8u) : number & 0x3fffu;
}

static struct binary *open_damaged(const struct input *input)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    AUTO_FREE uint8_t *image = mem_copy(header, size);
    int fd = memfd_create("damaged", 0);
    struct binary *binary = NULL;
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(input->damage); i++)
        image[input->damage[i].offset % size] ^= input->damage[i].value;
    REQUIRE(write(fd, image, size) == (ssize_t)size);
    binary_open(fd, "damaged", "", &binary, &err);
    return binary;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {0};
    uint64_t stack[ARRAY_LEN(input.stack)];
    struct unwind_frame frames[MOST_FRAMES];
    bool complete;

    if (size < sizeof input)
        return 0;
    memcpy(&input, data, sizeof input);
    struct binary *binary = open_damaged(&input);
    if (!binary)
        return 0;
    struct unwind_input thread = {binary_arch(binary),
                                  {.pc = widen(input.pc)},
                                  {STACK, (const uint8_t *)stack, sizeof stack},
                                  find,
                                  unwind_rules_new(binary),
                                  stack,
                                  ARRAY_LEN(stack)};
    for (size_t i = 0; i < UNWIND_REGISTERS; i++)
        thread.registers.values[i] = widen(input.registers[i]);
    for (size_t i = 0; i < ARRAY_LEN(stack); i++)
        stack[i] = widen(input.stack[i]);

    size_t count = unwind(&thread, frames, MOST_FRAMES, &complete);
    REQUIRE(count >= 1 && count <= MOST_FRAMES);
    for (size_t i = 1; i < count; i++)
        REQUIRE(frames[i].address <= STACK);
    unwind_rules_free(thread.context);
    binary_free(binary);
    return 0;
}
