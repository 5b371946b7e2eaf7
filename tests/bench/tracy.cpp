/* The benchmark's loop of scopes, with Tracy's zones. It prints its own thread's CPU time, which
 * leaves out the thread on which Tracy compresses and sends. */
#include "../fixtures/steps.h"

#define TRACY_ENABLE
#include <tracy/Tracy.hpp>

static void scopes(long count)
{
    long start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    while (count--) {
        ZoneScopedN("scope");
    }
    printf("%ld\n", clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

int main()
{
    static const struct step steps[] = {{"scopes", scopes}, {nullptr, nullptr}};

    return run_steps(steps);
}
