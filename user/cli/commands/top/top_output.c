/* The output of a command that top has started. */
#include "cli/commands/top/top_run.h"

#include "cli/files/private_file.h"
#include "cli/message.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define SHOWN_BYTES 65536

int command_output_open(struct command_output *output, const char *path, struct error *err)
{
    const char *directory = getenv("TMPDIR");
    struct stat status = {0};

    output->temporary = !path;
    if (path) {
        bool created;

        output->path = mem_strdup(path);
        output->fd = private_file_open(path, O_RDWR | O_APPEND, &created, err);
        if (output->fd < 0 && err->text[0])
            return output->fd;
        errno = -output->fd;
    } else {
        output->path =
            mem_printf("%s/scopetop-XXXXXX.log", directory && *directory ? directory : "/tmp");
        output->fd = mkostemps(output->path, strlen(".log"), O_APPEND | O_CLOEXEC);
        if (output->fd >= 0)
            private_file_adopt(output->fd);
    }
    output->shown_path = text_clean(output->path);
    if (output->fd < 0)
        return error_set(err, -errno,
                         "cannot open %s for the command's output: %m; name another file with "
                         "--command-output",
                         output->path);
    if (fstat(output->fd, &status) == 0 && S_ISFIFO(status.st_mode))
        return error_set(
            err, -EINVAL,
            "%s is a pipe, which could block the command; give --command-output a file",
            output->path);
    output->size_before = status.st_size;
    return 0;
}

void command_output_show(struct command_output *output, struct top *top)
{
    struct stat status;

    if (!output->path || top_choices(top).paused || fstat(output->fd, &status) < 0 ||
        status.st_size == output->size_shown)
        return;

    AUTO_FREE char *bytes = mem_alloc(SHOWN_BYTES, 1);
    off_t from = MAX(status.st_size - SHOWN_BYTES, 0);
    ssize_t size = pread(output->fd, bytes, SHOWN_BYTES, from);
    if (size < 0)
        return;

    const char *newline = from ? memchr(bytes, '\n', (size_t)size) : NULL;
    size_t cut = newline ? (size_t)(newline + 1 - bytes) : 0;
    top_set_output(top, bytes + cut, (size_t)size - cut);
    output->size_shown = status.st_size;
}

void command_output_close(struct command_output *output, bool command_runs)
{
    struct stat status;

    if (output->path && output->fd >= 0 && fstat(output->fd, &status) == 0) {
        if (command_runs || status.st_size > output->size_before)
            message_note("the command's output %s %s", command_runs ? "goes to" : "is in",
                         output->path);
        else if (output->temporary)
            unlink(output->path);
    }
    if (output->path)
        mem_auto_close(&output->fd);
    free(output->path);
    free(output->shown_path);
    *output = (struct command_output){0};
}
