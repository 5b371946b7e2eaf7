#include "tui/term/names.h"

#include "base/mem.h"

#include <stdbool.h>
#include <string.h>

static bool opens_parameters(const char *name, const char *at)
{
    return at > name && at[-1] != ' ' && at[1] != ')' && at[1] != '*';
}

char *names_without_arguments(const char *name)
{
    char *out = mem_alloc(3 * strlen(name) + 1, 1), *to = out;
    int depth = 0;

    for (const char *at = name; *at; at++) {
        bool is_operator = at - name >= 8 && strncmp(at - 8, "operator", 8) == 0;
        size_t symbols = is_operator ? strspn(at, "<>=-") : 0;

        if (symbols) {
            to = depth ? to : mempcpy(to, at, symbols);
            at += symbols - 1;
        } else if ((*at == '<' && (depth || at > name)) ||
                   (*at == '(' && (depth || opens_parameters(name, at)))) {
            to = depth++ ? to : stpcpy(to, *at == '<' ? "<…" : "(…");
        } else if (depth && (*at == '>' || *at == ')')) {
            to = --depth ? to : mempcpy(to, at, 1);
        } else if (!depth) {
            *to++ = *at;
        }
    }
    return out;
}
