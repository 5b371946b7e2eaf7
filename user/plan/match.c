#include "plan/match.h"

#include "elf/demangle.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

enum fit {
    FIT_NONE,
    FIT_GLOB,
    FIT_EXACT,
};

struct matcher {
    const char *pattern;
    char *word; /* in every mangled symbol that can match, or NULL */
    bool glob, everything, mangled, parameters, version;
};

/* Demangling is the cost of a search, and one word of the pattern rules out most symbols. */
static char *required_word(const char *pattern)
{
    char *best = NULL;

    /* A bracket's letters are alternatives, and what follows the name is not mangled. */
    for (const char *at = pattern; *at && !strchr("[@\\", *at);) {
        int length = 0;

        while (isalnum((unsigned char)at[length]) || at[length] == '_')
            length++;
        char *word = mem_printf("%.*s", length, at);
        if (!name_may_be_implied(word) && !strstr("part", word) &&
            (!best || strlen(word) > strlen(best))) {
            free(best);
            best = word;
        } else {
            free(word);
        }
        at += length ? length : 1;
    }
    return best;
}

static enum fit fit_of(const struct matcher *matcher, const char *name)
{
    if (strcmp(matcher->pattern, name) == 0)
        return FIT_EXACT;
    return matcher->glob && fnmatch(matcher->pattern, name, 0) == 0 ? FIT_GLOB : FIT_NONE;
}

static enum fit better(enum fit a, enum fit b)
{
    return a > b ? a : b;
}

/* f, f@V1 and f@@V2. */
static enum fit fit_versioned(const struct matcher *matcher, const struct binary_function *function,
                              const char *name)
{
    if (!matcher->version || !function->version)
        return fit_of(matcher, name);
    AUTO_FREE char *any = mem_printf("%s@%s", name, function->version);
    AUTO_FREE char *current = mem_printf("%s@@%s", name, function->version);
    return better(fit_of(matcher, any),
                  function->flags & FUNCTION_OLD_VERSION ? FIT_NONE : fit_of(matcher, current));
}

static enum fit fit_demangled(const struct matcher *matcher, const struct binary_function *function,
                              bool parameters)
{
    AUTO_FREE char *name = name_demangle(function->symbol, parameters);

    if ((function->flags & FUNCTION_PART) && (function->flags & FUNCTION_SPLIT)) {
        AUTO_FREE char *part = mem_printf("%s.part", name);
        return fit_of(matcher, part);
    }
    enum fit fit = fit_versioned(matcher, function, name);
    if (fit != FIT_EXACT && strchr(name, '<') && name_drop_templates(name))
        fit = better(fit, fit_of(matcher, name));
    return fit;
}

static enum fit fit_go(const struct matcher *matcher, const char *symbol)
{
    if (!strpbrk(symbol, "%["))
        return FIT_NONE;
    AUTO_FREE char *name = name_of_go(symbol);
    enum fit fit = fit_of(matcher, name);

    return name_drop_go_generics(name) ? better(fit, fit_of(matcher, name)) : fit;
}

static enum fit fit_function(const struct matcher *matcher, const struct binary *binary,
                             const struct binary_function *function)
{
    const char *symbol = function->symbol;
    bool mangled = name_is_mangled(symbol);
    enum fit fit = FIT_NONE;

    if (matcher->everything)
        return FIT_GLOB;
    if (!mangled || matcher->mangled)
        fit = fit_versioned(matcher, function, symbol);
    if (function->flags & FUNCTION_GO)
        return better(fit, fit_go(matcher, symbol));
    if (fit == FIT_EXACT || (!mangled && !strchr(symbol, '.')) ||
        (matcher->word && !strstr(symbol, matcher->word)))
        return fit;

    enum fit demangled = fit_demangled(matcher, function, false);
    if (mangled && matcher->parameters)
        demangled = better(demangled, fit_demangled(matcher, function, true));
    if (mangled && strstr(matcher->pattern, " [deleting]")) {
        AUTO_FREE char *name = binary_function_name(binary, function);
        demangled = strcmp(name, matcher->pattern) == 0 ? FIT_EXACT : FIT_NONE;
    }
    /* f.cold is traced as a piece of f, and is no second function of that name. */
    if (demangled == FIT_EXACT && (function->flags & FUNCTION_COLD))
        return FIT_NONE;
    return better(fit, demangled);
}

/* An IFUNC's symbol and its resolver's share an address, but are different functions. */
static bool has_alias(const struct function_matches *matches,
                      const struct binary_function *function)
{
    for (size_t i = matches->functions.count;
         i > 0 && matches->functions.items[i - 1]->vaddr == function->vaddr; i--)
        if (!((matches->functions.items[i - 1]->flags ^ function->flags) & FUNCTION_IFUNC))
            return true;
    return false;
}

struct function_matches match_functions(struct binary *binary, const char *pattern)
{
    struct function_matches matches = {0};
    struct matcher matcher = {
        .pattern = pattern,
        .word = required_word(pattern),
        .glob = name_is_glob(pattern),
        .everything = strcmp(pattern, "*") == 0,
        .mangled = name_is_mangled(pattern),
        .parameters = strchr(pattern, '('),
        .version = strchr(pattern, '@'),
    };
    size_t count;

    binary_load_functions(binary);
    const struct binary_function *all = binary_functions(binary, &count);
    for (size_t i = 0; i < count; i++) {
        const struct binary_function *function = &all[i];
        enum fit fit = fit_function(&matcher, binary, function);

        if (i % BINARY_NAMES_PER_DROP == BINARY_NAMES_PER_DROP - 1)
            binary_drop_pages(binary);
        if (fit == FIT_EXACT && !matches.exact) {
            matches.exact = true;
            matches.functions.count = 0;
        }
        if (fit >= (matches.exact ? FIT_EXACT : FIT_GLOB) && !has_alias(&matches, function))
            vec_push(&matches.functions, function);
    }
    free(matcher.word);
    return matches;
}

void match_remove(struct binary *binary, const char *pattern, struct function_matches *matches)
{
    if (!matches->functions.count)
        return;
    struct function_matches named = match_functions(binary, pattern);
    size_t kept = 0, at = 0;

    vec_each (function, &matches->functions) {
        while (at < named.functions.count && named.functions.items[at]->vaddr < (*function)->vaddr)
            at++;
        if (at == named.functions.count || named.functions.items[at]->vaddr != (*function)->vaddr)
            matches->functions.items[kept++] = *function;
    }
    matches->functions.count = kept;
    vec_free(&named.functions);
}

static bool is_same_file(const struct binary *binary, const char *root, const char *file)
{
    AUTO_FREE char *path = mem_printf("%s%s", root, file);
    struct stat status;

    return stat(path, &status) == 0 && status.st_dev == binary_status(binary)->st_dev &&
           status.st_ino == binary_status(binary)->st_ino;
}

bool match_file(const struct binary *binary, const char *file)
{
    if (!file)
        return true;
    if (!strchr(file, '/')) {
        const char *name = binary_name(binary);
        /* People know a program by the link that they ran, such as python3 for python3.11. */
        AUTO_FREE char *link =
            mem_printf("%.*s%s", (int)(name - binary_path(binary)), binary_path(binary), file);

        return strncmp(name, file, strlen(file)) == 0 || name_matches(file, name) ||
               is_same_file(binary, binary_root(binary), link);
    }
    AUTO_FREE char *resolved = realpath(file, NULL);
    return strcmp(file, binary_path(binary)) == 0 ||
           (resolved && strcmp(resolved, binary_path(binary)) == 0) ||
           is_same_file(binary, "", file) || is_same_file(binary, binary_root(binary), file);
}
