// A third of the calls end by an exception, which a return probe would turn into an abort.
#include <cstdio>
#include <scopetop.h>
#include <stdexcept>

__attribute__((noinline)) int risky(int i)
{
    SCOPETOP_SCOPE("vm", "guarded");
    if (i % 3 == 0)
        throw std::runtime_error("a multiple of three");
    return i;
}

int main(int argc, char **)
{
    int sum = 0, caught = 0;

    for (int i = 0; i < 30 * argc; i++) {
        try {
            sum += risky(i);
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    std::printf("%d %d\n", sum, caught);
}
