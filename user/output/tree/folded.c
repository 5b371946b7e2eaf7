#include "output/tree/folded.h"

#include "profile/stacks/tree.h"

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

/* A wait ends in a frame that names its kind, so that it cannot be taken for running. */
static void write_sampled(const struct tree_node *node, enum time_set set, const char *above,
                          FILE *out)
{
    static const char *const endings[TIME_KIND_COUNT] = {"", ";[runqueue]", ";[blocked]",
                                                         ";[idle]"};
    AUTO_FREE char *frame = mem_strdup(node->name);

    make_inert(frame);
    AUTO_FREE char *path = mem_printf("%s%s%s", above, above[0] ? ";" : "", frame);
    for (unsigned kind = 0; kind < TIME_KIND_COUNT; kind++)
        if (set & (1U << kind) && node->self.ns[kind])
            fprintf(out, "%s%s %" PRIu64 "\n", path, endings[kind], node->self.ns[kind]);
    vec_each (child, &node->children)
        write_sampled(*child, set, path, out);
}

void folded_write(FILE *out, const struct profile *profile, const struct view *view)
{
    enum time_set set = view_times(view, profile);

    if (set) {
        struct stack_tree *tree =
            stack_tree_new(&(struct tree_shape){.kernel = true, .by_thread = view->split});
        const struct tree_node *top = stack_tree_update(tree, profile);

        vec_each (root, &top->children)
            write_sampled(*root, set, "", out);
        stack_tree_free(tree);
        return;
    }
    vec_each (root, &profile->root->children) {
        AUTO_FREE char *owner = profile_owner((*root)->row);

        make_inert(owner);
        write_node(profile, *root, owner, out);
    }
}
