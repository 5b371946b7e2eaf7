#include "linux/bpf/skeleton.h"

#include <bpf/libbpf.h>

struct tracer_bpf *skeleton_open_beside(const struct tracer_bpf *first)
{
    struct tracer_bpf *skeleton = tracer_bpf__open();
    struct bpf_program *program;

    if (!skeleton)
        return NULL;
    bpf_object__for_each_program(program, skeleton->obj) bpf_program__set_autoload(program, false);
    *skeleton->rodata = *first->rodata;
    return skeleton;
}

int skeleton_load_beside(struct tracer_bpf *skeleton, const struct tracer_bpf *first,
                         const struct bpf_map *own)
{
    struct bpf_map *map, *shared = NULL;
    int result = 0;

    bpf_object__for_each_map(map, skeleton->obj)
    {
        shared = bpf_object__next_map(first->obj, shared);
        if (!result && map != own && map != skeleton->maps.rodata)
            result = bpf_map__reuse_fd(map, bpf_map__fd(shared));
    }
    return result ?: tracer_bpf__load(skeleton);
}
