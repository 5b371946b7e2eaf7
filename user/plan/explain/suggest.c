#include "plan/explain/suggest.h"

#include "elf/demangle.h"
#include "elf/notes/probe_notes.h"
#include "plan/match.h"

#include <string.h>
#include <sys/param.h>

char *suggest_wanted(const char *pattern)
{
    char *wanted = mem_strdup(pattern), *to = wanted;

    for (; *pattern; pattern++)
        if (*pattern != '*' && *pattern != '?')
            *to++ = *pattern;
    *to = '\0';
    return wanted;
}

static bool holds_piece(const char *symbol, const char *start, size_t length)
{
    char piece[NEAR_MAX_NAME + 1] = {0};

    return strcasestr(symbol, memcpy(piece, start, MIN(length, NEAR_MAX_NAME)));
}

/* A quick test on a mangled symbol, to spare demangling most. A slip leaves whole either one half
 * of the last word, or the word before it. */
static bool may_hold(const char *wanted, const char *symbol)
{
    const char *word = near_last_part(wanted), *owner_end = word, *owner;
    size_t length = strcspn(word, "(<"), half = length / 2;

    while (owner_end > wanted && owner_end[-1] == ':')
        owner_end--;
    for (owner = owner_end; owner > wanted && owner[-1] != ':';)
        owner--;
    return holds_piece(symbol, word, half) || holds_piece(symbol, word + length - half, half) ||
           (owner < owner_end && holds_piece(symbol, owner, (size_t)(owner_end - owner)));
}

void suggest_functions(struct binary *binary, struct near *near)
{
    size_t count;

    binary_load_functions(binary);
    const struct binary_function *all = binary_functions(binary, &count);
    for (const struct binary_function *function = all; function && function < all + count;
         function++) {
        if (!name_is_mangled(function->symbol) || may_hold(near->wanted, function->symbol)) {
            AUTO_FREE char *name = function->flags & FUNCTION_GO
                                       ? name_of_go(function->symbol)
                                       : name_demangle(function->symbol, false);

            name_drop_templates(name);
            near_offer_qualified(near, name);
        }
    }
    binary_drop_pages(binary);
}

/* Libraries are nearly always stripped; it is the program that the user has in mind. */
char *suggest_symbols(struct searched_files files, const char *file)
{
    const struct binary *meant = NULL;

    for (size_t i = 0; i < files.count; i++) {
        const struct binary *binary = files.items[i];

        if (match_file(binary, file) &&
            (!meant || (strstr(binary_name(meant), ".so") && !strstr(binary_name(binary), ".so"))))
            meant = binary;
    }
    return meant ? binary_stripped_advice(meant) : NULL;
}

size_t suggest_probes(struct searched_files files, bool whole_names, struct near *near)
{
    size_t count = 0;

    for (size_t i = 0; i < files.count; i++) {
        const struct usdt_notes *notes = binary_usdt_notes(files.items[i]);

        vec_each (note, &notes->all) {
            struct usdt_role role = whole_names ? (struct usdt_role){0} : usdt_role_of(notes, note);
            AUTO_FREE char *name = usdt_scope_name(note, &role);

            near_offer_qualified(near, name);
            count += !usdt_is_marker(note);
        }
    }
    return count;
}

void suggest_markers(struct searched_files files, struct near *near)
{
    for (size_t i = 0; i < files.count; i++) {
        struct markers markers = binary_read_markers(files.items[i]);

        vec_each (site, &markers.sites) {
            AUTO_FREE char *name =
                mem_printf("%s:%s", site->category, site->name ? site->name : "*");

            near_offer_qualified(near, name);
        }
        vec_free(&markers.sites);
    }
}
