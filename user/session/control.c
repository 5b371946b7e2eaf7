/* The control thread: follows the target's processes and keeps their probes right. */
#include "session/control.h"

#include "base/clock.h"

#include <poll.h>
#include <sys/eventfd.h>

#define TICK_NS (100 * NS_PER_MS)
/* How often a thread that neither flushes nor is switched out has its markers drained. */
#define DRAIN_HZ 20

uint64_t control_now_ns(const struct control *control)
{
    return clock_now_ns() - (uint64_t)control->clock_offset_ns;
}

void control_wake(struct control *control)
{
    eventfd_write(control->wake_fd, 1);
}

int control_set_timer(struct control *control, uint32_t sample_hz, struct error *err)
{
    uint32_t least_hz = control->batch && control->has_markers ? DRAIN_HZ : 0;
    uint32_t hz = sample_hz > least_hz ? sample_hz : least_hz;

    if (hz == control->timer_hz)
        return 0;
    control->timer_hz = hz;
    return programs_set_timer(&control->programs, hz, err);
}

static void attend(struct control *control, uint64_t most_ns)
{
    struct pollfd fds[] = {{control->wake_fd, POLLIN, 0},
                           {control->programs.notices_fd, POLLIN, 0},
                           {mmap_events_fd(&control->watch), POLLIN, 0}};
    struct error err;
    eventfd_t ignored;

    poll(fds, ARRAY_LEN(fds), (int)((most_ns + NS_PER_MS - 1) / NS_PER_MS));
    if (fds[0].revents)
        eventfd_read(control->wake_fd, &ignored);
    if (control->stopping)
        return;
    processes_listen(control);
    processes_tick(control, control_now_ns(control));
    if (processes_scan(control, &err))
        event_queue_say(&control->queue, EVENT_WARNING, "%s", err.text);
    attach_update(control);
    if (control->wants_names)
        files_load_names(control);
}

bool control_wait(struct control *control, uint64_t wait_ns)
{
    uint64_t until_ns = control_now_ns(control) + wait_ns;

    for (uint64_t now_ns; !control->stopping && (now_ns = control_now_ns(control)) < until_ns;)
        attend(control, until_ns - now_ns < TICK_NS ? until_ns - now_ns : TICK_NS);
    return !control->stopping;
}

void *control_run(void *argument)
{
    struct control *control = argument;
    const struct session_options *options = control->options;
    bool pick = options->pick_hot && !options->selection->selectors.count && !control->has_markers;
    struct error err;

    meter_restart(control);
    if (pick)
        picker_run(control);
    while (!control->stopping) {
        requests_serve(control);
        attend(control, TICK_NS);
        meter_tick(control, control_now_ns(control));
        /* A library may have brought the first markers. */
        if (control_set_timer(control, options->sample_hz, &err))
            event_queue_say(&control->queue, EVENT_WARNING, "%s", err.text);
    }
    return NULL;
}
