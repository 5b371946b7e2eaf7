#include "cli/resolve.h"

#include "base/clock.h"
#include "cli/message.h"
#include "cli/naming/by_cgroup.h"
#include "cli/naming/by_name.h"
#include "cli/presets/recognise.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define LOOK_AGAIN_NS (20 * NS_PER_MS)
#define LOOKING_SHARE 10 /* one part in so many, on a machine with very many processes */
#define MOST_SETTLING_LOOKS 25
#define MOST_RECOGNISED 16 /* processes */

int resolve_names(struct process_choice *choice, bool each, struct error *err)
{
    AUTO(process_table_free) struct process_table table = {0};
    int code = 0;

    if (choice->names.count)
        process_table_read(&table);
    for (size_t i = 0; i < choice->names.count && code == 0; i++) {
        const char *name = choice->names.items[i];
        AUTO_FREE char *path = strchr(name, '/') ? realpath(name, NULL) : NULL;

        code = by_name_find(&table, path ? path : name, each, &choice->ids, err);
    }
    return code;
}

static int find_target(struct trace_request *request, struct error *err)
{
    AUTO_FREE char *root = NULL;

    if (!request->unit && !request->container)
        return resolve_names(&request->processes, request->session.no_children, err);

    int code = by_cgroup_root(&root, err);
    if (code < 0)
        return code;
    return request->unit
               ? by_cgroup_unit(root, request->unit, &request->found_cgroup, err)
               : by_cgroup_container(root, request->container, &request->found_cgroup, err);
}

/* A process has its name before its libraries, in which the selectors must find their matches. */
static void let_libraries_load(struct loop *loop, pid_t pid)
{
    size_t before = 0;

    for (int i = 0; i < MOST_SETTLING_LOOKS && !loop->interrupted; i++) {
        AUTO_FREE char *maps = proc_read(pid, "maps");
        size_t size = maps ? strlen(maps) : 0;

        if (size == before)
            return;
        before = size;
        loop_turn(loop, NULL, 0, clock_now_ns() + LOOK_AGAIN_NS);
    }
}

static int await_target(struct trace_request *request, struct loop *loop, struct error *err)
{
    size_t known = request->processes.ids.count;
    int code = find_target(request, err);

    if (code != -ESRCH || !request->wait)
        return code;
    message_note("waiting for %s to start; Ctrl-C stops", request->unit ? request->unit
                                                          : request->container
                                                              ? request->container
                                                              : request->processes.names.items[0]);
    for (uint64_t took_ns = 0; code == -ESRCH;) {
        loop_turn(loop, NULL, 0, clock_now_ns() + MAX(LOOK_AGAIN_NS, LOOKING_SHARE * took_ns));
        if (loop->interrupted)
            return error_set(err, -EINTR, "interrupted before the target had started");

        uint64_t start_ns = clock_now_ns();
        request->processes.ids.count = known;
        code = find_target(request, err);
        took_ns = clock_now_ns() - start_ns;
    }
    if (code == 0 && request->processes.ids.count)
        let_libraries_load(loop, *vec_last(&request->processes.ids));
    return code;
}

static struct preset *recognise_target(const struct preset_shelf *shelf,
                                       const struct session_options *session)
{
    struct pids pids = {0};
    struct preset *found = session->command ? recognise_command(shelf, session->command[0]) : NULL;

    if (session->cgroup)
        proc_list_cgroup(session->cgroup, &pids);
    for (size_t i = 0; i < session->pid_count; i++)
        vec_push(&pids, session->pids[i]);
    for (size_t i = 0; !found && i < MIN(pids.count, MOST_RECOGNISED); i++)
        found = recognise_process(shelf, pids.items[i]);
    vec_free(&pids);
    return found;
}

static void choose_preset(struct trace_request *request)
{
    AUTO(shelf_free) struct preset_shelf shelf = {0};

    shelf_load(&shelf);
    vec_each (fault, &shelf.faults)
        message_warning("%s", *fault);

    struct preset *found = recognise_target(&shelf, &request->session);
    if (found) {
        request->preset = *found;
        *found = (struct preset){0};
    } else if (request->preset_name) {
        message_note("no preset fits this program");
    }
}

/* The user's own selectors follow the preset's. */
static void apply_preset(struct trace_request *request)
{
    struct selection *selection = &request->preset.selection;

    request->preset_selectors = selection->selectors.count;
    vec_each (selector, &request->selection.selectors)
        vec_push(&selection->selectors, *selector);
    vec_free(&request->selection.selectors);
    request->selection = *selection;
    *selection = (struct selection){0};
}

int resolve_request(struct trace_request *request, struct loop *loop, struct error *err)
{
    struct session_options *session = &request->session;
    const char *preset = request->preset_name;
    bool automatic = preset ? strcasecmp(preset, "auto") == 0 : request->preset_by_default;
    int code = proc_check_mount(err);

    if (code == 0 && request->user) {
        session->command_account = &request->account;
        code = account_find(request->user, &request->account, err);
    }
    if (code == 0 && preset && !automatic && strcasecmp(preset, "none") != 0)
        code = shelf_find(preset, &request->preset, err);
    if (code < 0 || (code = await_target(request, loop, err)) < 0)
        return code;
    session->pids = request->processes.ids.items;
    session->pid_count = request->processes.ids.count;
    if (request->found_cgroup)
        session->cgroup = request->found_cgroup;
    if (automatic)
        choose_preset(request);
    if (request->preset.name)
        apply_preset(request);
    return 0;
}
