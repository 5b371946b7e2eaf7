#include "base/truncation.h"

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void replace_page(int number, siginfo_t *info, void *context)
{
    uintptr_t size = (uintptr_t)getpagesize(), page = (uintptr_t)info->si_addr & -size;
    int saved = errno;

    (void)number;
    (void)context;
    if (info->si_code != BUS_ADRERR ||
        mmap((void *)page, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS,
             -1, 0) == MAP_FAILED)
        abort();
    errno = saved;
}

void truncation_survive(void)
{
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = replace_page, .sa_flags = SA_SIGINFO},
              NULL);
}
