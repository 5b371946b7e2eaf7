#include "stacks/pace.h"

#include "base/clock.h"
#include "bpf/sample.h"

#include <math.h>

#define MOST_STRIDE 1024

static double load(uint32_t taken, uint64_t elapsed_ns, double allowed_per_second)
{
    return taken * (double)NS_PER_S / (allowed_per_second * fmax((double)elapsed_ns, 1));
}

uint64_t pace_quantum(uint64_t quantum_ns, uint32_t taken, uint64_t elapsed_ns)
{
    double step = fmin(fmax(load(taken, elapsed_ns, PACE_WAITS_PER_SECOND), 0.5), 8);

    return (uint64_t)fmin(fmax((double)quantum_ns * step, PACE_LEAST_QUANTUM_NS), MAX_QUANTUM_NS);
}

uint32_t pace_stride(uint32_t stride, uint32_t taken, uint64_t elapsed_ns)
{
    double wanted = ceil(stride * load(taken, elapsed_ns, PACE_SAMPLES_PER_SECOND));

    return (uint32_t)fmin(fmax(wanted, 1), MOST_STRIDE);
}
