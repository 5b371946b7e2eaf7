#include "output/list/list.h"

#include "cli/files/outfile.h"
#include "cli/message.h"
#include "cli/naming/in_path.h"
#include "cli/resolve.h"
#include "cli/view_options.h"
#include "linux/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct list_run {
    struct process_choice processes;
    int format;
    const char *path;

    VEC(struct binary *) binaries;
    struct warning_list warnings;
    struct outfile out;
    void *writer; /* from the first entry on */
    const struct binary *current;
    int status;
    struct error err;
};

static const char *const format_names[] = {"table", "json", NULL};
static const struct list_format *const formats[] = {&list_table_format, &list_json_format};

static const struct option_spec options[] = {
    {"pid", 'p', "PID|NAME", "List the program and the libraries of this process.",
     OPTION(option_processes, struct list_run, processes)},
    OPTION_FORMAT(struct list_run, format, format_names),
    OPTION_OUTPUT(struct list_run, path),
    {0},
};

static void list_free(struct list_run *run)
{
    vec_each (binary, &run->binaries)
        binary_free(*binary);
    vec_free(&run->binaries);
    warning_list_free(&run->warnings);
    process_choice_free(&run->processes);
    outfile_free(&run->out);
}

static int open_file(struct list_run *run, const char *name)
{
    AUTO_FREE char *path = realpath(name, NULL);
    struct binary *binary;

    if (!path && errno == ENOENT)
        path = in_path_find(name);
    int fd = open(path ? path : name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 && errno == ENOENT && *name && !name[strspn(name, "0123456789")])
        return error_set(&run->err, -ENOENT, "there is no file '%s'; for a process, write -p %s",
                         name, name);
    if (fd < 0)
        return error_set(&run->err, -errno, "cannot open '%s': %m; give a program or a library",
                         name);
    int status = binary_open(fd, path ? path : name, "", &binary, &run->err);
    if (status == 0)
        vec_push(&run->binaries, binary);
    return status;
}

static bool is_open(const struct list_run *run, const struct binary *binary)
{
    const char *build_id = binary_build_id(binary);

    vec_each (other, &run->binaries)
        if (strcmp(binary_path(*other), binary_path(binary)) == 0 &&
            (!build_id || !binary_build_id(*other) ||
             strcmp(binary_build_id(*other), build_id) == 0))
            return true;
    return false;
}

static int open_process(struct list_run *run, pid_t pid)
{
    AUTO(maps_free) struct maps maps = {0};
    int status = proc_check_mount(&run->err) ?: maps_read(pid, &maps, &run->err);

    vec_each (mapping, &maps.mappings) {
        struct binary *binary;
        struct error err;

        if (maps_find_file(&maps, mapping->device, mapping->inode) != mapping)
            continue;
        int fd = maps_open_file(&maps, mapping, &err);
        if (fd < 0 || binary_open(fd, mapping->path, maps.root, &binary, &err) < 0)
            message_warning("%s",
                            warning_list_add(&run->warnings, DIAG_FILE_UNREADABLE, "%s", err.text));
        else if (is_open(run, binary))
            binary_free(binary);
        else
            vec_push(&run->binaries, binary);
    }
    if (status == 0 && !run->binaries.count)
        return error_set(&run->err, -ENOENT, "no file of process %d could be read", pid);
    return status;
}

static void begin_output(struct list_run *run)
{
    struct view view = {0};

    if (run->writer || run->status < 0 || (run->status = outfile_begin(&run->out, &run->err)) < 0)
        return;
    view_fit(&view, run->out.file);
    run->writer = formats[run->format]->begin(run->out.file, &view);
}

static void write_entry(void *context, const struct catalog_entry *entry)
{
    struct list_run *run = context;

    begin_output(run);
    if (run->writer)
        formats[run->format]->entry(run->writer, run->current, entry);
}

static int write_list(struct list_run *run, const char *pattern)
{
    vec_each (binary, &run->binaries) {
        run->current = *binary;
        catalog_visit(
            *binary, pattern,
            (struct catalog_visitor){run, write_entry, formats[run->format] == &list_table_format});
    }
    if (!run->writer && run->status == 0 && pattern)
        return catalog_explain(pattern, run->binaries.items, run->binaries.count, &run->err);
    begin_output(run);
    if (run->status < 0)
        return run->status;
    formats[run->format]->end(run->writer, &run->warnings);

    int status = outfile_close(&run->out, &run->err);
    AUTO_FREE char *advice =
        pattern || status < 0 ? NULL : binary_stripped_advice(run->binaries.items[0]);
    if (advice)
        message_note("%s", advice);
    return status;
}

static int run_list(int argc, char **argv)
{
    AUTO(list_free) struct list_run run = {0};
    AUTO(options_free) struct arguments arguments = {0};
    int status = options_parse(&list_command, argc, argv, &run, &arguments);
    const struct words *words = &arguments.operands;
    size_t files = run.processes.ids.count || run.processes.names.count ? 0 : 1;

    if (status != OPTIONS_PARSED)
        return status;
    if (words->count < files)
        return message_usage(&list_command, "nothing to list; give a FILE or -p PID");
    if (words->count > files + 1)
        return message_usage(&list_command,
                             "'%s' is one word too many; quote a pattern, so that the shell "
                             "leaves its * alone",
                             words->items[files + 1]);

    status =
        files ? open_file(&run, words->items[0]) : resolve_names(&run.processes, false, &run.err);
    for (size_t i = 0; status == 0 && i < run.processes.ids.count; i++)
        status = open_process(&run, run.processes.ids.items[i]);
    if (status == 0)
        status = outfile_open(&run.out, run.path, &run.err);
    vec_each (binary, &run.binaries)
        if (status == 0 && outfile_is(&run.out, binary_path(*binary)))
            return message_usage(&list_command, "-o would overwrite %s; name another file",
                                 binary_path(*binary));
    if (status == 0)
        status = write_list(&run, words->count > files ? words->items[files] : NULL);
    return status < 0 ? message_error("%s", run.err.text) : EXIT_OK;
}

const struct command list_command = {
    .name = "list",
    .summary = "show what can be traced, and why not",
    .usage = (const char *const[]){"FILE [PATTERN] [OPTIONS]", "-p PID [PATTERN] [OPTIONS]", NULL},
    .description = "Lists the markers, USDT probes and functions of a program, a library or a "
                   "process, under the names that -m, -u and -f take, and gives the reason for "
                   "each that cannot be traced. PATTERN is a glob, as those options take it.\n"
                   "It only reads files, so a FILE needs no privilege.",
    .groups = (const struct option_group[]){{"Options", options, 0}, {0}},
    .examples =
        (const struct example[]){
            {"scopetop list ./server", "Everything in one program."},
            {"scopetop list -p 1234 '*Command'", "Matching names, in a process and its libraries."},
            {"scopetop list -p 1234 'postgresql:*'", "One provider's USDT probes."},
            {"scopetop list -p 1234 'libc:str*' --format json", "One library's, with probe sites."},
            {0},
        },
    .run = run_list,
};
