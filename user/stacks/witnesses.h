/* Those through whose /proc a process's files may be reached, as it may have ended by then. */
#pragma once

enum witness {
    WITNESS_PROCESS,
    WITNESS_THREAD, /* for a process whose main thread has exited */
    /* These probably see the same files. */
    WITNESS_PARENT,
    WITNESS_TRACER,
    WITNESS_COUNT,
};
