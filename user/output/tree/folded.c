#include "output/tree/folded.h"

#include <inttypes.h>
#include <string.h>

/* The format has no escapes: a semicolon ends a frame, and flamegraph.pl takes a number at the end
 * of a name for a second count. */
static void make_inert(char *frame)
{
    char *space = strrchr(frame, ' ');

    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    for (char *at = frame; (at = strchr(at, ';')); at++)
        *at = ':';
}

static void write_node(const struct profile *profile, const struct node *node, const char *above,
                       FILE *out)
{
    AUTO_FREE char *frame = profile_title(profile, node->row);

    make_inert(frame);
    AUTO_FREE char *path = mem_printf("%s%s%s", above, above[0] ? ";" : "", frame);
    if (node->calls)
        fprintf(out, "%s %" PRIu64 "\n", path, node->self.wall_ns);
    vec_each (child, &node->children)
        write_node(profile, *child, path, out);
}

void folded_write(const struct profile *profile, FILE *out)
{
    vec_each (root, &profile->root->children) {
        AUTO_FREE char *owner = profile_owner((*root)->row);

        make_inert(owner);
        write_node(profile, *root, owner, out);
    }
}
