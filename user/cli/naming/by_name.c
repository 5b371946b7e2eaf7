#include "cli/naming/by_name.h"

#include "base/near.h"

#include <errno.h>
#include <string.h>

#define KERNEL_NAME_MAX 15
#define MOST_LISTED 8
#define LISTED_COMMAND 70

static bool is_base_name(const char *path, size_t length, const char *name)
{
    size_t wanted = strlen(name);

    return length >= wanted && strncmp(path + length - wanted, name, wanted) == 0 &&
           (length == wanted || path[length - wanted - 1] == '/');
}

static bool has_name(const struct process_entry *entry, const char *name)
{
    if (strchr(name, '/'))
        return strcmp(entry->program, name) == 0;
    if (strcmp(entry->name, name) == 0 ||
        is_base_name(entry->program, strlen(entry->program), name) ||
        is_base_name(entry->command, strcspn(entry->command, " "), name))
        return true;
    /* The kernel has cut a script's long name short, and the command line has all of it. */
    return strlen(entry->name) == KERNEL_NAME_MAX &&
           strncmp(entry->name, name, KERNEL_NAME_MAX) == 0 && strstr(entry->command, name);
}

static bool has_ancestor_named(const struct process_table *table, const struct process_entry *entry,
                               const char *name)
{
    /* The table was not read in one instant, so reused ids could make a circle. */
    for (size_t steps = table->entries.count;
         steps-- && (entry = process_table_find(table, entry->parent));)
        if (has_name(entry, name))
            return true;
    return false;
}

static int refuse_none(const struct process_table *table, const char *name, struct error *err)
{
    struct near near = {.wanted = name};

    vec_each (entry, &table->entries) {
        near_offer(&near, entry->name);
        near_offer(&near, basename(entry->program));
    }
    vec_each (entry, &table->entries)
        if (!near.best && strcasestr(entry->name, name))
            near.best = entry->name;
    if (near.best && *near.best)
        return error_set(err, -ESRCH, "no process is named '%s'; did you mean '%s'?", name,
                         near.best);
    return error_set(err, -ESRCH,
                     "no process is named '%s'; run scopetop alone to choose from a list, or add "
                     "--wait if it has yet to start",
                     name);
}

static int refuse_several(const struct process_table *table, const char *name,
                          const struct pids *eldest, struct error *err)
{
    error_set(err, 0, "%zu unrelated processes are named '%s':", eldest->count, name);
    for (size_t i = 0; i < eldest->count && i < MOST_LISTED; i++)
        error_set(err, 0, "%s%s %d (%.*s)", err->text, i ? "," : "", eldest->items[i],
                  LISTED_COMMAND, process_table_find(table, eldest->items[i])->command);
    return error_set(err, -ENOTUNIQ, "%s%s; give -p the ids of those that you mean", err->text,
                     eldest->count > MOST_LISTED ? " and more" : "");
}

int by_name_find(const struct process_table *table, const char *name, bool each, struct pids *pids,
                 struct error *err)
{
    struct pids eldest = {0};

    vec_each (entry, &table->entries)
        if (has_name(entry, name) && !has_ancestor_named(table, entry, name))
            vec_push(&eldest, entry->pid);

    int code = !eldest.count      ? refuse_none(table, name, err)
               : eldest.count > 1 ? refuse_several(table, name, &eldest, err)
                                  : 0;
    vec_each (entry, &table->entries) {
        bool wanted =
            eldest.count == 1 && (each ? has_name(entry, name) : entry->pid == eldest.items[0]);

        vec_each (known, pids)
            wanted &= *known != entry->pid;
        if (wanted)
            vec_push(pids, entry->pid);
    }
    vec_free(&eldest);
    return code;
}
