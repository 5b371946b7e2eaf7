#include "cli/presets/shelf.h"

#include "base/near.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <strings.h>

#define ENDING ".preset"
#define MACHINE_FOLDER "/etc/scopetop/presets"

static const struct built_in {
    const char *name, *text;
} built_ins[] = {
#include "presets.inc"
};

struct preset_source {
    char *name, *path;
    const char *text; /* if it is built in */
};

struct preset_sources {
    struct preset_source *items;
    size_t count, capacity;
};

static void sources_free(struct preset_sources *sources)
{
    vec_each (source, sources) {
        free(source->name);
        free(source->path);
    }
    vec_free(sources);
}

static const struct preset_source *find_source(const struct preset_sources *sources,
                                               const char *name)
{
    vec_each (source, sources)
        if (strcasecmp(source->name, name) == 0)
            return source;
    return NULL;
}

static bool has_ending(const char *file)
{
    const char *dot = strrchr(file, '.');

    return dot && dot != file && strcmp(dot, ENDING) == 0;
}

static char *name_of(const char *path)
{
    const char *file = basename(path);

    return mem_printf("%.*s", (int)(strlen(file) - (has_ending(file) ? strlen(ENDING) : 0)), file);
}

static void list_folder(const char *folder, struct preset_sources *sources)
{
    struct dirent **entries = NULL;
    int count = folder ? scandir(folder, &entries, NULL, alphasort) : 0;

    for (int i = 0; i < count; i++) {
        const char *file = entries[i]->d_name;
        AUTO_FREE char *name = name_of(file);

        if (*file != '.' && has_ending(file) && !find_source(sources, name))
            vec_push(sources, (struct preset_source){mem_strdup(name),
                                                     mem_printf("%s/%s", folder, file), NULL});
        free(entries[i]);
    }
    free(entries);
}

/* sudo sets HOME to root's, but the presets are those of whoever typed the command. */
static char *user_folder(void)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *sudo_user = getenv("SUDO_USER");
    const struct passwd *account = sudo_user ? getpwnam(sudo_user) : NULL;
    const char *home = account ? account->pw_dir : getenv("HOME");

    if (config && *config)
        return mem_printf("%s/scopetop/presets", config);
    return home ? mem_printf("%s/.config/scopetop/presets", home) : NULL;
}

static struct preset_sources list_sources(void)
{
    AUTO_FREE char *own = user_folder();
    struct preset_sources sources = {0};

    list_folder(own, &sources);
    list_folder(MACHINE_FOLDER, &sources);
    for (const struct built_in *at = built_ins; at < built_ins + ARRAY_LEN(built_ins); at++)
        if (!find_source(&sources, at->name))
            vec_push(&sources, (struct preset_source){mem_strdup(at->name),
                                                      mem_printf("%s" ENDING, at->name), at->text});
    return sources;
}

static int parse_file(const char *path, struct preset *preset, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    AUTO_FREE char *text = mem_alloc(PRESET_MAX_BYTES + 1, 1);
    ssize_t size = fd < 0 ? -1 : read(fd, text, PRESET_MAX_BYTES + 1);

    if (size < 0)
        return error_set(err, -errno, "cannot read the preset %s: %m", path);
    if (size > PRESET_MAX_BYTES)
        return error_set(err, -EFBIG, "%s is too large for a preset, which has at most %d KB", path,
                         PRESET_MAX_BYTES >> 10);
    return preset_parse(text, (size_t)size, path, preset, err);
}

static int load(const struct preset_source *source, struct preset *preset, struct error *err)
{
    int code = source->text
                   ? preset_parse(source->text, strlen(source->text), source->path, preset, err)
                   : parse_file(source->path, preset, err);

    if (code < 0)
        preset_free(preset);
    else
        preset->name = mem_strdup(source->name);
    return code;
}

void shelf_load(struct preset_shelf *shelf)
{
    AUTO(sources_free) struct preset_sources sources = list_sources();

    vec_each (source, &sources) {
        struct preset preset = {0};
        struct error err;

        if (load(source, &preset, &err) < 0)
            vec_push(&shelf->faults, mem_strdup(err.text));
        else
            vec_push(&shelf->presets, preset);
    }
}

void shelf_free(struct preset_shelf *shelf)
{
    vec_each (preset, &shelf->presets)
        preset_free(preset);
    vec_each (fault, &shelf->faults)
        free(*fault);
    vec_free(&shelf->presets);
    vec_free(&shelf->faults);
}

static int refuse(const struct preset_sources *sources, const char *name, struct error *err)
{
    AUTO_FREE const char **names = mem_alloc(sources->count + 1, sizeof *names);
    struct near near = {.wanted = name};

    for (size_t i = 0; i < sources->count; i++)
        near_offer(&near, names[i] = sources->items[i].name);
    if (near.best)
        return error_set(err, -ENOENT, "there is no preset '%s'; did you mean '%s'?", name,
                         near.best);
    AUTO_FREE char *choices = options_join_choices(names);
    return error_set(err, -ENOENT,
                     "there is no preset '%s'; choose %s, or give auto, none or a file's path",
                     name, choices);
}

int shelf_find(const char *name, struct preset *preset, struct error *err)
{
    if (strchr(name, '/') || has_ending(name)) {
        AUTO_FREE char *short_name = name_of(name);
        AUTO_FREE char *path = mem_strdup(name);

        return load(&(struct preset_source){short_name, path, NULL}, preset, err);
    }

    AUTO(sources_free) struct preset_sources sources = list_sources();
    const struct preset_source *source = find_source(&sources, name);
    return source ? load(source, preset, err) : refuse(&sources, name, err);
}
