#include "cli/progress.h"

#include "base/clock.h"

#include <stdio.h>
#include <unistd.h>

#define DELAY_NS (300 * NS_PER_MS)
#define REDRAW_NS (100 * NS_PER_MS)
#define LINE_WIDTH 48

struct progress progress_start(void)
{
    return (struct progress){.enabled = isatty(STDERR_FILENO),
                             .next_ns = clock_now_ns() + DELAY_NS};
}

void progress_show(struct progress *progress, const char *what, double share)
{
    static const char full[] = "##############################";
    const int width = sizeof full - 1;

    if (!progress->enabled || clock_now_ns() < progress->next_ns)
        return;
    fprintf(stderr, "\r%-8s [%-*.*s] %3d%%", what, width, (int)(share * width), full,
            (int)(share * 100));
    progress->drawn = true;
    progress->next_ns = clock_now_ns() + REDRAW_NS;
}

void progress_clear(struct progress *progress)
{
    if (progress->drawn)
        fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    progress->drawn = false;
}
