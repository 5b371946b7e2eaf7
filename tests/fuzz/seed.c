/* Compiled into the first inputs of fuzz_elf and fuzz_code: a little of all that they read. */
#include <scopetop.h>

int puts(const char *text);
long pick(long kind, long (*handler)(long));
long marked(long number);

long total;

static long __attribute__((noinline)) step(long number)
{
    while (number > 9)
        total += number--;
    return number;
}

long pick(long kind, long (*handler)(long))
{
    switch (kind) {
    case 0:
        return handler(kind) + 1;
    case 1:
        return step(total);
    case 2:
        return puts("two");
    case 3:
        return handler(total);
    case 4:
        return step(kind + total) * 3;
    default:
        return 0;
    }
}

long marked(long number)
{
    SCOPETOP_SCOPE("seed", "marked", "number", number);
    return step(number);
}
