#include "linux/bpf/sampler.h"

#include "linux/bpf/skeleton.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#define RING_BYTES (8 << 20)
#define THREADS_PER_READ 64

void sampler_leave_out(struct tracer_bpf *skeleton)
{
    struct bpf_program *own[] = {skeleton->progs.on_sampling_timer, skeleton->progs.list_threads,
                                 skeleton->progs.on_waking, skeleton->progs.on_resume,
                                 skeleton->progs.on_resume_probe};

    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        bpf_program__set_autoload(own[i], false);
}

static int load(struct tracer_bpf *skeleton, const struct tracer_bpf *tracer, enum stack_mode mode,
                bool has_resume_tracepoint)
{
    bool waits = mode == STACKS_WHOLE;

    bpf_program__set_autoload(skeleton->progs.on_sampling_timer, true);
    bpf_program__set_autoload(skeleton->progs.list_threads, true);
    bpf_program__set_autoload(skeleton->progs.on_waking, waits);
    bpf_program__set_autoload(skeleton->progs.on_resume, waits && has_resume_tracepoint);
    bpf_program__set_autoload(skeleton->progs.on_resume_probe, waits && !has_resume_tracepoint);
    bpf_map__set_max_entries(skeleton->maps.captures, RING_BYTES);
    skeleton->rodata->settings.stacks = mode;
    return skeleton_load_beside(skeleton, tracer, skeleton->maps.captures);
}

/* The first code that a thread runs after a switch. Compilers rename it. */
static struct bpf_link *probe_resume(const struct bpf_program *program)
{
    static const char *const names[] = {"finish_task_switch.isra.0", "finish_task_switch"};
    struct bpf_link *link = NULL;

    for (size_t i = 0; !link && i < ARRAY_LEN(names); i++)
        link = bpf_program__attach_kprobe(program, false, names[i]);
    return link;
}

int sampler_load(struct sampler *sampler, const struct tracer_bpf *tracer, enum stack_mode mode,
                 bool has_resume_tracepoint, struct error *err)
{
    struct tracer_bpf *skeleton = sampler->skeleton = skeleton_open_beside(tracer);
    int result = skeleton ? load(skeleton, tracer, mode, has_resume_tracepoint) : -ENOMEM;

    if (result || (result = tracer_bpf__attach(skeleton)))
        return error_set(err, result,
                         "the kernel refused the BPF programs for stacks: %s; use --no-stacks, or "
                         "set SCOPETOP_DEBUG=1 for the verifier's log",
                         strerror(-result));
    if (bpf_program__autoload(skeleton->progs.on_resume_probe))
        skeleton->links.on_resume_probe = probe_resume(skeleton->progs.on_resume_probe);
    sampler->switches = &tracer->bss->sampler;
    sampler->timer_program_fd = bpf_program__fd(skeleton->progs.on_sampling_timer);
    sampler->ring_fd = bpf_map__fd(skeleton->maps.captures);
    sampler->ring_bytes = RING_BYTES;
    sampler->sees_waits = skeleton->links.on_resume || skeleton->links.on_resume_probe;
    sampler->switches->waits = mode == STACKS_WHOLE;
    return 0;
}

void sampler_free(struct sampler *sampler)
{
    tracer_bpf__destroy(sampler->skeleton);
    *sampler = (struct sampler){0};
}

void sampler_list_threads(const struct sampler *sampler, size_t most,
                          struct thread_captures *threads)
{
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(sampler->skeleton->links.list_threads));
    size_t bytes = 0;

    threads->count = 0;
    for (ssize_t got = fd >= 0; got > 0 && threads->count < most;) {
        vec_reserve(threads, threads->count + THREADS_PER_READ);
        got = read(fd, (char *)threads->items + bytes,
                   threads->capacity * sizeof *threads->items - bytes);
        bytes += got > 0 ? (size_t)got : 0;
        threads->count = bytes / sizeof *threads->items;
    }
    if (threads->count > most)
        threads->count = most;
}
