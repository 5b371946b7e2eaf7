#include "cli/view_options.h"

#include "cli/message.h"
#include "output/column.h"

#include <errno.h>
#include <langinfo.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>

static int parse_split(const struct option_spec *spec, void *field, const char *text,
                       struct error *err)
{
    enum profile_split *split = field, wanted = spec->type->variant;

    (void)text;
    if (*split != SPLIT_NONE && *split != wanted)
        return error_set(err, -EINVAL, "choose one of --per-thread and --per-process");
    *split = wanted;
    return 0;
}

static const struct option_type thread_type = {parse_split, .variant = SPLIT_THREAD},
                                process_type = {parse_split, .variant = SPLIT_PROCESS};

static const char *const time_names[] = {"wall", "running", "waiting", "measured", NULL};

const struct option_spec view_options[] = {
    {"tree", 0, NULL, "Also show the call tree; with stacks, show more of it.",
     OPTION(option_flag, struct view, tree)},
    {"histogram", 0, NULL, "Also show how each scope's durations are spread.",
     OPTION(option_flag, struct view, histogram)},
    {"time", 0, "KIND", "With stacks, which time the tree shows; the first is the default.",
     OPTION_CHOICE(struct view, time, time_names)},
    {"idle", 0, NULL, "With stacks, count threads that only wait for work as waiting.",
     OPTION(option_flag, struct view, idle)},
    {"per-thread", 0, NULL, "A row for each scope and thread.",
     OPTION(thread_type, struct view, split)},
    {"per-process", 0, NULL, "A row for each scope and process.",
     OPTION(process_type, struct view, split)},
    {"sort", 0, "COLUMN",
     "Largest first by total (the default), self, calls, mean, p99, max, cpu or any other column, "
     "counter or metric; or by name.",
     OPTION(option_text, struct view, sort)},
    {0},
};

/* `counters` is -e's list. */
static bool may_be_counter(const char *name, const char *counters)
{
    size_t length = strlen(name);

    if (!counters || strcasestr(counters, "default"))
        return true;
    for (const char *at = counters; (at = strcasestr(at, name)); at++) {
        if ((at == counters || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    }
    return false;
}

int view_check(const struct view *view, const struct command *command, const char *counters)
{
    const char *names[COLUMN_FIXED_COUNT + 3] = {"name"};
    struct column column;

    if (!view->sort || strcasecmp(view->sort, "name") == 0 ||
        column_find(NULL, view->sort, &column) || may_be_counter(view->sort, counters))
        return OPTIONS_PARSED;
    for (size_t i = 0; i < COLUMN_FIXED_COUNT; i++)
        names[i + 1] = fixed_columns[i].name;
    names[COLUMN_FIXED_COUNT + 1] = "a counter given to -e";

    AUTO_FREE char *list = options_join_choices(names);
    return message_usage(command, "--sort: no column is named '%s'; choose %s", view->sort, list);
}

void view_warn_of_sort(const struct view *view, const struct profile *profile)
{
    struct column column;

    if (view->sort && strcasecmp(view->sort, "name") != 0 &&
        !column_find(profile, view->sort, &column))
        message_warning("--sort: this run has no column '%s'; sorting by total", view->sort);
}

void view_fit(struct view *view, FILE *file)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    struct winsize size;

    if (ioctl(fileno(file), TIOCGWINSZ, &size) < 0)
        return;
    view->width = size.ws_col;
    view->colour = !(no_colour && *no_colour) && terminal && strcmp(terminal, "dumb") != 0;
    view->ascii = strcmp(nl_langinfo(CODESET), "UTF-8") != 0;
}
