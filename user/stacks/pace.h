/* Keeps the number of stacks that are taken within a budget, however busy the target is. */
#pragma once

#include <stdint.h>

#define PACE_LEAST_QUANTUM_NS 10000
#define PACE_WAITS_PER_SECOND 500
#define PACE_SAMPLES_PER_SECOND 1500

/* The next quantum (see bpf/sample.h), after `taken` waits were taken in `elapsed_ns`. */
uint64_t pace_quantum(uint64_t quantum_ns, uint32_t taken, uint64_t elapsed_ns);
/* The next stride, after `taken` samples of running threads. */
uint32_t pace_stride(uint32_t stride, uint32_t taken, uint64_t elapsed_ns);
