#include "elf/notes/operand.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define DIGITS "0123456789"

struct operand_parser {
    const char *at;
    const struct operand_context *context;
    struct operand operand;
    bool relocatable; /* the offset holds an address in the file */
    const char *fault;
};

/* The length of "-4@" or "8f@", or 0. */
static size_t prefix_length(const char *text)
{
    size_t sign = *text == '-', length = sign + strspn(text + sign, DIGITS);

    if (length == sign)
        return 0;
    length += text[length] == 'f';
    return text[length] == '@' ? length + 1 : 0;
}

/* Operands hold blanks too, as in "8@[sp, 16]". The oldest notes have no sizes, and no blanks. */
static const char *operand_end(const char *text)
{
    bool sized = prefix_length(text);
    const char *at = text;

    for (; *at; at++)
        if (*at == ' ' && at[1] != ' ' && (!at[1] || prefix_length(at + 1) || !sized))
            break;
    return at;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " ");
}

size_t operand_count(const char *operands)
{
    size_t count = 0;

    for (const char *at = skip_blanks(operands); *at; at = skip_blanks(operand_end(at)))
        count++;
    return count;
}

static bool accept(struct operand_parser *parser, const char *text)
{
    const char *at = skip_blanks(parser->at);
    bool found = strncmp(at, text, strlen(text)) == 0;

    if (found)
        parser->at = at + strlen(text);
    return found;
}

static bool fail(struct operand_parser *parser, const char *fault)
{
    if (!parser->fault)
        parser->fault = fault;
    return false;
}

static size_t word_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_.$", text[length])))
        length++;
    return length;
}

struct named_register {
    uint8_t number, size, shift;
};

static bool find_x86_register(const char *name, struct named_register *out)
{
    static const struct {
        uint8_t number;
        const char *names[5]; /* 8, 4, 2 and 1 bytes, then the second byte */
    } registers[] = {
        {X86_RAX, {"rax", "eax", "ax", "al", "ah"}},
        {X86_RBX, {"rbx", "ebx", "bx", "bl", "bh"}},
        {X86_RCX, {"rcx", "ecx", "cx", "cl", "ch"}},
        {X86_RDX, {"rdx", "edx", "dx", "dl", "dh"}},
        {X86_RSI, {"rsi", "esi", "si", "sil"}},
        {X86_RDI, {"rdi", "edi", "di", "dil"}},
        {X86_RBP, {"rbp", "ebp", "bp", "bpl"}},
        {X86_RSP, {"rsp", "esp", "sp", "spl"}},
        {X86_R8, {"r8", "r8d", "r8w", "r8b"}},
        {X86_R9, {"r9", "r9d", "r9w", "r9b"}},
        {X86_R10, {"r10", "r10d", "r10w", "r10b"}},
        {X86_R11, {"r11", "r11d", "r11w", "r11b"}},
        {X86_R12, {"r12", "r12d", "r12w", "r12b"}},
        {X86_R13, {"r13", "r13d", "r13w", "r13b"}},
        {X86_R14, {"r14", "r14d", "r14w", "r14b"}},
        {X86_R15, {"r15", "r15d", "r15w", "r15b"}},
        {REGISTER_SITE, {"rip"}},
    };

    for (size_t i = 0; i < ARRAY_LEN(registers); i++) {
        for (unsigned j = 0; j < 5 && registers[i].names[j]; j++) {
            if (strcmp(name, registers[i].names[j]) == 0) {
                *out =
                    (struct named_register){registers[i].number, j < 4 ? 8 >> j : 1, j < 4 ? 0 : 8};
                return true;
            }
        }
    }
    return false;
}

static bool find_arm64_register(const char *name, struct named_register *out)
{
    *out = (struct named_register){.size = name[0] == 'w' ? 4 : 8};
    if (strcmp(name, "sp") == 0) {
        out->number = ARM64_SP;
        return true;
    }
    if (name[0] != 'x' && name[0] != 'w')
        return false;
    if (strcmp(name + 1, "zr") == 0) {
        out->number = REGISTER_NONE;
        return true;
    }
    size_t digits = strspn(name + 1, DIGITS);
    if (digits < 1 || digits > 2 || name[1 + digits])
        return false;
    out->number = (uint8_t)strtoul(name + 1, NULL, 10);
    return out->number <= ARM64_LR;
}

static bool accept_register(struct operand_parser *parser, struct named_register *out)
{
    const char *at = skip_blanks(parser->at);
    char name[8] = {0};

    at += *at == '%';
    size_t length = word_length(at);
    if (length >= sizeof name)
        return false;
    memcpy(name, at, length);
    if (!(parser->context->arch == ARCH_X86_64 ? find_x86_register : find_arm64_register)(name,
                                                                                          out))
        return false;
    parser->at = at + length;
    return true;
}

/* For a base or an index, which BPF takes whole. */
static bool accept_address_register(struct operand_parser *parser, uint8_t *number)
{
    struct named_register found;

    if (!accept_register(parser, &found))
        return false;
    *number = found.number;
    return found.size == 8 || fail(parser, "its address is made from half a register");
}

static bool parse_term(struct operand_parser *parser, bool negative, uint64_t *value)
{
    const struct operand_context *context = parser->context;
    const char *at = skip_blanks(parser->at);
    size_t length = word_length(at);

    if (isdigit((unsigned char)*at)) {
        *value = strtoull(at, (char **)&parser->at, 0);
        return true;
    }
    if (!length || negative || parser->relocatable)
        return false;
    AUTO_FREE char *name = mem_printf("%.*s", (int)length, at);
    parser->at = at + length;
    if (!context->symbol(context->context, name, value))
        return fail(parser, "its symbol is stripped or not unique; install the debug symbols");
    if (accept(parser, "@tpoff") || accept(parser, "@TPOFF"))
        *value -= context->tls_size;
    else
        parser->relocatable = true;
    return true;
}

/* Numbers and at most one symbol, added up into the offset. */
static bool parse_sum(struct operand_parser *parser)
{
    bool negative = accept(parser, "-");

    do {
        uint64_t value;

        if (!parse_term(parser, negative, &value))
            return false;
        parser->operand.offset =
            (int64_t)((uint64_t)parser->operand.offset + (negative ? -value : value));
        negative = accept(parser, "-");
    } while (negative || accept(parser, "+"));
    return true;
}

static bool parse_x86_memory(struct operand_parser *parser)
{
    struct operand *operand = &parser->operand;
    bool thread_local = accept(parser, "%fs:");

    operand->in_memory = true;
    if (*skip_blanks(parser->at) != '(' && !parse_sum(parser))
        return false;
    if (accept(parser, "(")) {
        accept_address_register(parser, &operand->base);
        if (accept(parser, ",")) {
            if (!accept_address_register(parser, &operand->index) ||
                operand->index == REGISTER_SITE)
                return false;
            if (accept(parser, ",")) {
                parser->at = skip_blanks(parser->at);
                if (!*parser->at || !strchr("1248", *parser->at))
                    return false;
                operand->scale = (uint8_t)(*parser->at++ - '0');
            }
        }
        if (!accept(parser, ")"))
            return false;
    }
    /* A symbol without %rip occurs only in a program at a fixed address. */
    if (operand->base == REGISTER_SITE) {
        operand->offset = (int64_t)((uint64_t)operand->offset - parser->context->site_vaddr);
        return parser->relocatable && !thread_local;
    }
    if (thread_local && operand->base != REGISTER_NONE) {
        if (operand->index != REGISTER_NONE)
            return fail(parser, "its address is made from three registers");
        operand->index = operand->base;
    }
    if (thread_local)
        operand->base = REGISTER_TLS;
    return true;
}

static bool parse_arm64_memory(struct operand_parser *parser)
{
    struct operand *operand = &parser->operand;

    operand->in_memory = true;
    if (!accept_address_register(parser, &operand->base))
        return false;
    if (!accept(parser, ","))
        return accept(parser, "]");
    if (accept_address_register(parser, &operand->index)) {
        if (accept(parser, ",")) {
            if (!accept(parser, "lsl"))
                return false;
            accept(parser, "#");
            parser->at = skip_blanks(parser->at);
            if (*parser->at < '0' || *parser->at > '4')
                return false;
            operand->scale = (uint8_t)(1 << (*parser->at++ - '0'));
        }
        return accept(parser, "]");
    }
    accept(parser, "#");
    bool low_bits = accept(parser, ":lo12:");
    if (!parse_sum(parser) || low_bits != parser->relocatable)
        return false;
    if (low_bits)
        operand->offset &= 0xfff;
    return accept(parser, "]");
}

static bool parse_place(struct operand_parser *parser)
{
    struct named_register found;
    const char *at = parser->at;

    if (accept_register(parser, &found) && !*skip_blanks(parser->at)) {
        parser->operand.base = found.number;
        parser->operand.shift = found.shift;
        if (found.size < parser->operand.size)
            parser->operand.size = found.size;
        return found.number != REGISTER_SITE;
    }
    parser->at = at;
    if (parser->context->arch == ARCH_X86_64) {
        if (accept(parser, "%xmm") || accept(parser, "%st"))
            return fail(parser, "BPF cannot read floating-point registers");
        return accept(parser, "$") ? parse_sum(parser) : parse_x86_memory(parser);
    }
    if (accept(parser, "["))
        return parse_arm64_memory(parser);
    accept(parser, "#");
    return strchr("-" DIGITS, *parser->at) && parse_sum(parser) && !parser->relocatable;
}

static bool parse_size(struct operand_parser *parser)
{
    size_t length = prefix_length(parser->at);

    if (!length)
        return true;
    long size = strtol(parser->at + (*parser->at == '-'), NULL, 10);
    if (parser->at[length - 2] == 'f')
        parser->operand.format = OPERAND_FLOAT;
    else if (*parser->at != '-')
        parser->operand.format = OPERAND_UNSIGNED;
    parser->operand.size = (uint8_t)size;
    parser->at += length;
    return size == 8 || size == 4 ||
           ((size == 2 || size == 1) && parser->operand.format != OPERAND_FLOAT) ||
           fail(parser, "its size is not 1, 2, 4 or 8 bytes");
}

int operand_parse(const char *operands, size_t index, const struct operand_context *context,
                  struct operand *out, struct error *err)
{
    const char *start = skip_blanks(operands);

    for (size_t i = 0; i < index && *start; i++)
        start = skip_blanks(operand_end(start));
    if (!*start) {
        size_t count = operand_count(operands);

        if (!count)
            return error_set(err, -EINVAL, "it has no arguments");
        return error_set(err, -EINVAL, "it has no arg%zu; its last is arg%zu", index, count - 1);
    }

    AUTO_FREE char *text = mem_printf("%.*s", (int)(operand_end(start) - start), start);
    struct operand_parser parser = {.at = text,
                                    .context = context,
                                    .operand = {.base = REGISTER_NONE,
                                                .index = REGISTER_NONE,
                                                .scale = 1,
                                                .size = 8,
                                                .format = OPERAND_SIGNED}};
    if (!parse_size(&parser) || !parse_place(&parser) || *skip_blanks(parser.at) || parser.fault)
        return error_set(err, -EINVAL, "its arg%zu, '%.200s', cannot be read: %s", index, text,
                         parser.fault ? parser.fault : "scopetop does not know this form");
    *out = parser.operand;
    return 0;
}
