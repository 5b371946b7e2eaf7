/* The codes of warnings and of reasons for skipping, one to a line. docs/warnings.md explains each.
 * A name is released: it never changes. The order means nothing, since files store the name.
 *
 * This list is included wherever it is needed, with X(identifier, name) defined. */

/* Probes and their cost */
X(OVERHEAD_HIGH, "overhead-high")
X(PROBED_IN_SLICES, "probed-in-slices")
X(ENDS_AT_TAIL_CALL, "ends-at-tail-call")
X(COST_ASSUMED, "cost-assumed")
X(CPU_STOLEN, "cpu-stolen")
X(COUNTER_CAVEAT, "counter-caveat")
X(COUNTER_NEVER_RAN, "counter-never-ran")
X(COUNTERS_UNTRIED, "counters-untried")
X(SAMPLING_FAILED, "sampling-failed")
X(PERF_FORBIDDEN, "perf-forbidden")

/* Stacks */
X(NO_PERF_MAP, "no-perf-map")
X(PERF_MAP_TOO_LARGE, "perf-map-too-large")
X(NO_KERNEL_NAMES, "no-kernel-names")
X(WAITS_UNSEEN, "waits-unseen")
X(STACKS_LOST, "stacks-lost")
X(TOO_MANY_STACKS, "too-many-stacks")

/* The target */
X(NO_MARKERS, "no-markers")
X(CGROUP_EMPTY, "cgroup-empty")
X(CGROUP_UNREADABLE, "cgroup-unreadable")
X(PROCESS_UNREADABLE, "process-unreadable")
X(FILE_UNREADABLE, "file-unreadable")
X(PLAN_FAILED, "plan-failed")
X(ATTACH_FAILED, "attach-failed")
X(PROBES_DID_NOT_TAKE, "probes-did-not-take")
X(PICKED_UP_LATE, "picked-up-late")
X(LOADS_UNSEEN, "loads-unseen")
X(REATTACHED, "reattached")
X(CODE_MOVED, "code-moved")
X(FILE_REWRITTEN, "file-rewritten")
X(DEBUGGER_ATTACHED, "debugger-attached")
X(STRICT_SECCOMP, "strict-seccomp")
X(ANOTHER_TRACER, "another-tracer")

/* Patches */
X(NOT_PATCHED, "not-patched")
X(PATCHES_LEFT_OVER, "patches-left-over")
X(PATCHES_REMAIN, "patches-remain")
X(PATCHES_HIDE_STACKS, "patches-hide-stacks")

/* Limits */
X(EVENTS_LOST, "events-lost")
X(TOO_MANY_PROBES, "too-many-probes")
X(TOO_MANY_LABELS, "too-many-labels")
X(TOO_MANY_OPEN_CALLS, "too-many-open-calls")
X(TOO_MANY_ASYNC_CALLS, "too-many-async-calls")
X(REORDER_OVERFLOW, "reorder-overflow")
X(RESULT_TOO_LATE, "result-too-late")
X(TOO_MANY_ROWS, "too-many-rows")
X(TREE_TOO_DEEP, "tree-too-deep")
X(TREE_TOO_LARGE, "tree-too-large")
X(TOO_MANY_HOT_FUNCTIONS, "too-many-hot-functions")
X(TOO_MANY_COUNTERS, "too-many-counters")
X(TOO_MANY_SKIPPED, "too-many-skipped")
X(TOO_MANY_WARNINGS, "too-many-warnings")

/* Recordings */
X(RECORDING_DAMAGED, "recording-damaged")
X(RECORDING_CUT_SHORT, "recording-cut-short")
X(RECORDING_TRAILING_BYTES, "recording-trailing-bytes")
X(RECORDING_EMPTY, "recording-empty")
X(ALL_FILTERED_OUT, "all-filtered-out")
X(SLOW_FILTER_FULL, "slow-filter-full")
X(WINDOW_SHORTENED, "window-shortened")

/* Comparing runs */
X(CPU_CONTENDED, "cpu-contended")
X(DIFFERENT_HOSTS, "different-hosts")
X(STACKS_NOT_COMPARED, "stacks-not-compared")
X(PASSED_AS_NOISE, "passed-as-noise")

/* Reasons for skipping */
X(KERNEL_REFUSED, "kernel-refused")
X(CODE_DIFFERS, "code-differs")
X(NOT_A_FUNCTION, "not-a-function")
X(PART_OF_FUNCTION, "part-of-function")
X(SWITCHES_STACK, "switches-stack")
X(INLINED, "inlined")
X(NO_SIZE, "no-size")
X(UNDECODABLE, "undecodable")
X(NO_SAFE_SITE, "no-safe-site")
X(IFUNC_UNBOUND, "ifunc-unbound")
X(GO_ASSEMBLY, "go-assembly")
X(DYNAMIC_LINKER, "dynamic-linker")
X(BAD_SEMAPHORE, "bad-semaphore")
X(UNREADABLE_ARGUMENT, "unreadable-argument")
X(NEWER_MARKERS, "newer-markers")

/* Reasons for not patching */
X(NO_ROOM_AT_ENTRY, "no-room-at-entry")
X(NO_ROOM_AT_EXIT, "no-room-at-exit")
X(NO_ROOM_IN_CALLEE, "no-room-in-callee")
X(MANAGED_RUNTIME, "managed-runtime")
X(CANCELS_THREADS, "cancels-threads")
X(TEXT_RELOCATIONS, "text-relocations")
X(WRITABLE_CODE, "writable-code")
X(RESTARTABLE_SEQUENCES, "restartable-sequences")
X(OTHER_PROCESSOR, "other-processor")
