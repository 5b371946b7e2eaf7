#include "session/overflow.h"

#include "base/clock.h"
#include "base/mem.h"

#include <inttypes.h>

#define QUIET_NS (500 * NS_PER_MS) /* without a loss, which ends a run of them */
#define LASTING_NS (2 * NS_PER_S)
#define MOST_ADVISED_BYTES (1U << 30)

/* In all. Each ring has the same size, a power of two. */
static uint64_t enough_bytes(const struct overflow *overflow)
{
    uint64_t excess = overflow->run_bytes / (uint64_t)__builtin_popcount(overflow->full_rings);
    uint64_t bytes = 2 * overflow->ring_bytes;

    while (bytes <= MOST_ADVISED_BYTES && bytes - overflow->ring_bytes < excess + excess / 4)
        bytes *= 2;
    return bytes * overflow->ring_count;
}

static char *advise(struct overflow *overflow, bool lasting)
{
    uint64_t bytes = enough_bytes(overflow);

    if (lasting || bytes > MOST_ADVISED_BYTES)
        bytes = UINT64_MAX;
    if (bytes <= overflow->advised_bytes)
        return NULL;
    overflow->advised_bytes = bytes;
    if (bytes == UINT64_MAX)
        return mem_printf(
            "events came faster than they could be read, for longer than a --buffer "
            "lasts; limit them with --max-overhead, or trace fewer or colder scopes%s",
            overflow->could_add_readers ? ", or raise --readers if several threads are busy" : "");
    bool large = bytes >= 1U << 20;
    return mem_printf("a burst of events overflowed the rings; --buffer %" PRIu64
                      "%s would have held it",
                      bytes >> (large ? 20 : 10), large ? "MB" : "KB");
}

char *overflow_step(struct overflow *overflow, uint64_t now_ns, uint64_t lost_bytes, bool last)
{
    if (lost_bytes && overflow->full_rings) {
        overflow->began_ns = overflow->run_bytes ? overflow->began_ns : now_ns;
        overflow->latest_ns = now_ns;
        overflow->run_bytes += lost_bytes;
    }
    bool lasting = overflow->latest_ns - overflow->began_ns >= LASTING_NS;

    if (!overflow->run_bytes || !(last || lasting || now_ns - overflow->latest_ns >= QUIET_NS))
        return NULL;
    char *advice = advise(overflow, lasting);

    overflow->run_bytes = overflow->full_rings = 0;
    return advice;
}
