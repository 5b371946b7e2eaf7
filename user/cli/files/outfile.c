#include "cli/files/outfile.h"

#include "cli/files/private_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int fail(const struct outfile *out, int code, struct error *err)
{
    const char *remedy = code == EPIPE ? "its reader has gone"
                         : code == ENOSPC || code == EDQUOT
                             ? "free some space, or name another place with -o"
                         : code == ENOENT ? "create its directory first"
                                          : "name another place with -o";

    return error_set(err, -code, "cannot write to %s: %s; %s",
                     out->path ? out->path : "standard output", strerror(code), remedy);
}

int outfile_open(struct outfile *out, const char *path, struct error *err)
{
    *out = (struct outfile){.file = stdout};
    if (!path || strcmp(path, "-") == 0)
        return 0;

    *out = (struct outfile){.path = path};
    int fd = private_file_open(path, O_WRONLY, &out->created, err);
    if (fd < 0)
        return err->text[0] ? fd : fail(out, -fd, err);
    out->file = fdopen(fd, "w");
    return out->file ? 0 : fail(out, errno, err);
}

bool outfile_is(const struct outfile *out, const char *path)
{
    struct stat ours, other;

    return fstat(fileno(out->file), &ours) == 0 && stat(path, &other) == 0 &&
           S_ISREG(ours.st_mode) && ours.st_dev == other.st_dev && ours.st_ino == other.st_ino;
}

int outfile_begin(struct outfile *out, struct error *err)
{
    /* With -o /dev/stdout or /dev/stderr, the shell has chosen the mode. */
    if (out->path && !out->begun && !outfile_is(out, "/dev/stdout") &&
        !outfile_is(out, "/dev/stderr"))
        private_file_adopt(fileno(out->file));
    /* EINVAL is a pipe or a device, which has nothing to empty. */
    if (out->path && !out->begun && ftruncate(fileno(out->file), 0) < 0 && errno != EINVAL)
        return fail(out, errno, err);
    out->begun = true;
    return 0;
}

static int outfile_flush(struct outfile *out, struct error *err)
{
    if (fflush(out->file) != 0 || ferror(out->file))
        return fail(out, errno ? errno : EIO, err);
    return 0;
}

int outfile_close(struct outfile *out, struct error *err)
{
    int code = outfile_flush(out, err);

    if (out->path && fclose(out->file) != 0 && code == 0)
        code = fail(out, errno, err);
    out->file = NULL;
    return code;
}

void outfile_free(struct outfile *out)
{
    if (out->file && out->path) {
        fclose(out->file);
        if (out->created && !out->begun)
            unlink(out->path);
    }
    out->file = NULL;
}
