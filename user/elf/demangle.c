#include "elf/demangle.h"

#include "elf/binary.h"

#include <ctype.h>
#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

/* Back-references let a short symbol stand for gigabytes of text. */
#define MAX_DEMANGLED_BYTES (256u << 10)
/* The C++ demangler keeps its state on the stack, about 100 bytes for each of the symbol's. */
#define MAX_MANGLED_BYTES (16u << 10)

bool name_is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

static bool starts_with_word(const char *text, const char *word)
{
    size_t length = strlen(word);

    return strncmp(text, word, length) == 0 && (!text[length] || text[length] == '.');
}

size_t name_stem_length(const char *symbol)
{
    static const char *const endings[] = {
        "isra",  "constprop", "part",   "cold",        "llvm",    "lto_priv", "localalias",
        "clone", "__uniq",    "__part", "specialized", "argprom", "argelim",  "warm"};

    for (const char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (dot == symbol)
            continue;
        if (dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
            return dot - symbol;
        for (size_t i = 0; i < ARRAY_LEN(endings); i++)
            /* Rust's older mangling writes :: as two dots, as in core..clone..Clone. */
            if (dot[-1] != '.' && starts_with_word(dot + 1, endings[i]))
                return dot - symbol;
    }
    return strlen(symbol);
}

uint32_t name_clone_flags(const char *symbol)
{
    uint32_t flags = 0;

    for (const char *dot = symbol + name_stem_length(symbol); dot && *dot;
         dot = strchr(dot + 1, '.')) {
        if (starts_with_word(dot + 1, "cold") || starts_with_word(dot + 1, "__part") ||
            starts_with_word(dot + 1, "warm"))
            flags |= FUNCTION_COLD;
        if (starts_with_word(dot + 1, "part"))
            flags |= FUNCTION_PART;
    }
    return flags;
}

struct demangled {
    VEC(char) text;
    jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *context)
{
    struct demangled *out = context;

    if (out->text.count + size > MAX_DEMANGLED_BYTES)
        longjmp(out->too_long, 1);
    vec_reserve(&out->text, out->text.count + size + 1);
    memcpy(out->text.items + out->text.count, piece, size);
    out->text.count += size;
    out->text.items[out->text.count] = '\0';
}

/* Reads one of $LT$, $u20ac$ and so on. Returns its length, or 0 if there is none. */
static size_t read_rust_escape(const char *text, uint32_t *character)
{
    static const char *const named[] = {"@$SP$", "*$BP$", "&$RF$", "<$LT$",
                                        ">$GT$", "($LP$", ")$RP$", ",$C$"};

    for (size_t i = 0; i < ARRAY_LEN(named); i++) {
        const char *escape = &named[i][1];

        *character = (uint8_t)named[i][0];
        if (strncmp(text, escape, strlen(escape)) == 0)
            return strlen(escape);
    }
    size_t digits = strncmp(text, "$u", 2) == 0 ? strspn(text + 2, "0123456789abcdef") : 0;
    if (!digits || digits > 6 || text[2 + digits] != '$')
        return 0;
    *character = (uint32_t)strtoul(text + 2, NULL, 16);
    bool control = *character < 0x20 || (*character >= 0x7f && *character < 0xa0);
    return control || *character > 0x10ffff || *character >> 11 == 0xd800 >> 11 ? 0 : digits + 3;
}

static char *put_utf8(char *to, uint32_t character)
{
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

    *to++ = (char)(more ? 0xff80 >> more | character >> 6 * more : character);
    while (more--)
        *to++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return to;
}

/* In Rust's older mangling, libiberty stops decoding a name at its first escape beyond ASCII. No
 * escape is shorter than what it stands for. */
static void finish_rust_escapes(char *name)
{
    char *to = strstr(name, "$u");

    for (const char *from = to; from && (*to = *from);) {
        uint32_t character;
        size_t length = read_rust_escape(from, &character);

        if (length)
            to = put_utf8(to, character);
        else if (from[0] == '.' && from[1] == '.')
            to = mempcpy(to, "::", length = 2);
        else
            to++;
        from += length ? length : 1;
    }
}

/* The demanglers that take a callback hold no memory, so jumping out of them loses none. */
static bool demangle_into(const char *symbol, bool parameters, struct demangled *out)
{
    if (setjmp(out->too_long))
        return false;
    /* Rust's older mangling is also valid C++, so Rust goes first. It ends with a hash. */
    if ((symbol[1] == 'R' || strstr(symbol, "17h")) &&
        rust_demangle_callback(symbol, 0, append, out)) {
        if (out->text.count)
            finish_rust_escapes(out->text.items);
        return true;
    }
    out->text.count = 0;
    /* Without DMGL_NO_RECURSE_LIMIT, a symbol of over 1,024 bytes is refused. */
    return cplus_demangle_v3_callback(
        symbol, DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT | (parameters ? DMGL_PARAMS : 0),
        append, out);
}

static void drop_abi_tags(char *name)
{
    char *end;

    while ((name = strstr(name, "[abi:")) && (end = strchr(name, ']')))
        memmove(name, end + 1, strlen(end + 1) + 1);
}

/* Rust's newer mangling writes <shop::Cart>::total for what its source calls shop::Cart::total. */
static void drop_impl_brackets(char *name)
{
    size_t depth = 0;

    if (name[0] != '<' || !(isalpha((unsigned char)name[1]) || name[1] == '_'))
        return;
    for (char *at = name; *at && (depth != 1 || *at != ' '); at++) {
        depth += *at == '<';
        if (*at == '>' && at[-1] != '-' && --depth == 0) {
            memmove(at, at + 1, strlen(at + 1) + 1);
            memmove(name, name + 1, strlen(name + 1) + 1);
            return;
        }
    }
}

char *name_of_go(const char *symbol)
{
    char *name = mem_strdup(symbol), *to = name;

    for (; *symbol; symbol++) {
        bool escape = symbol[0] == '%' && strspn(symbol + 1, "0123456789abcdef") >= 2 &&
                      strncmp(symbol, "%00", 3) != 0;

        *to++ = (char)(escape ? strtol((char[]){symbol[1], symbol[2], 0}, NULL, 16) : *symbol);
        symbol += escape ? 2 : 0;
    }
    *to = '\0';
    return name;
}

bool name_drop_go_generics(char *name)
{
    char *to = name;
    size_t depth = 0;
    const char *from = name;

    for (; *from; from++) {
        depth += *from == '[';
        if (!depth)
            *to++ = *from;
        depth -= depth && *from == ']';
    }
    *to = '\0';
    return to != from;
}

char *name_demangle(const char *symbol, bool parameters)
{
    size_t length = name_stem_length(symbol);
    char *stem = memcpy(mem_alloc(length + 1, 1), symbol, length);
    struct demangled out = {0};

    if (!name_is_mangled(stem) || length > MAX_MANGLED_BYTES ||
        !demangle_into(stem, parameters, &out) || !out.text.count) {
        vec_free(&out.text);
        return stem;
    }
    free(stem);
    drop_abi_tags(out.text.items);
    drop_impl_brackets(out.text.items);
    return out.text.items;
}

static bool opens_template(const char *name, const char *at)
{
    if (*at != '<' || at == name || (at - name >= 8 && strncmp(at - 8, "operator", 8) == 0))
        return false;
    return isalnum((unsigned char)at[-1]) || at[-1] == '_';
}

bool name_drop_templates(char *name)
{
    char *to = name;
    const char *from = name;

    while (*from) {
        /* Rust writes a function's own arguments as f::<T>. */
        const char *at = from + (strncmp(from, "::<", 3) == 0 ? 2 : 0);
        size_t depth = 0;

        *to = *from;
        if (at == from && !opens_template(name, to)) {
            to++;
            from++;
            continue;
        }
        for (; *at; at++) {
            depth += *at == '<';
            if (*at == '>' && at[-1] != '-' && --depth == 0)
                break;
        }
        from = *at ? at + 1 : at;
    }
    *to = '\0';
    return to != from;
}

bool name_may_be_implied(const char *word)
{
    static const char implied[] =
        "std allocator basic_string char_traits basic_istream basic_ostream basic_iostream "
        "operator new delete co_await anonymous namespace lambda unnamed type auto default arg "
        "parm this string literal unsigned short int long float double bool void wchar_t char8_t "
        "char16_t char32_t __int128 __float128 decimal32 decimal64 decimal128 half bfloat16_t "
        "_Float16 _Float32x _Float64x _Float128x _Complex _Imaginary __vector const volatile "
        "restrict noexcept throw transaction_safe decltype nullptr sizeof alignof typeid true "
        "false static_cast dynamic_cast const_cast reinterpret_cast non virtual covariant return "
        "thunk to for TLS init wrapper function transaction clone hidden alias initializer module "
        "template typename requires friend "
        "closure shim vtable reify as dyn mut fn unsafe extern str isize usize i8 i16 i32 i64 "
        "i128 u8 u16 u32 u64 u128 f32 f64";

    /* A digit may be part of a number that the mangling writes in another base, and its suffix. */
    return strstr(implied, word) || isdigit((unsigned char)word[0]) || strlen(word) < 4;
}

bool name_is_glob(const char *pattern)
{
    return pattern[strcspn(pattern, "*?[\\")];
}

bool name_matches(const char *pattern, const char *name)
{
    return !pattern || strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}
