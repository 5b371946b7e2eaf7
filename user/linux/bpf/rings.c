#include "linux/bpf/rings.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* The kernel repeats the data after its end, so a record that wraps can be read in one piece. */
static size_t mapped_size(const struct ring *ring)
{
    size_t repeated = ring->largest_record + ring->page_size;

    return ring->page_size + ring->size + (repeated < ring->size ? repeated : ring->size);
}

int ring_open_for(struct ring *ring, int map_fd, size_t size, size_t largest_record)
{
    *ring = (struct ring){
        .size = size, .largest_record = largest_record, .page_size = (size_t)getpagesize()};

    void *consumer = mmap(NULL, ring->page_size, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
    if (consumer == MAP_FAILED)
        return -errno;
    ring->consumer_page = consumer;

    void *producer =
        mmap(NULL, mapped_size(ring), PROT_READ, MAP_SHARED, map_fd, (off_t)ring->page_size);
    if (producer == MAP_FAILED)
        return -errno;
    ring->producer_page = producer;
    return 0;
}

void ring_close(struct ring *ring)
{
    if (ring->consumer_page)
        munmap(ring->consumer_page, ring->page_size);
    if (ring->producer_page)
        munmap(ring->producer_page, mapped_size(ring));
    *ring = (struct ring){0};
}

uint64_t ring_end(const struct ring *ring)
{
    return atomic_load((_Atomic uint64_t *)ring->producer_page);
}

uint64_t ring_start(const struct ring *ring)
{
    return atomic_load((_Atomic uint64_t *)ring->consumer_page);
}

uint64_t ring_waiting(const struct ring *ring)
{
    return ring_end(ring) - ring_start(ring);
}

bool ring_read(struct ring *ring, uint64_t end, size_t most, ring_visitor *visit, void *context)
{
    _Atomic uint64_t *consumed = ring->consumer_page;
    char *data = (char *)ring->producer_page + ring->page_size;
    uint64_t at = *consumed, stop = end - at < most ? end : at + most;

    while (at < stop) {
        char *header = data + (at & (ring->size - 1));
        uint32_t size = atomic_load_explicit((_Atomic uint32_t *)header, memory_order_acquire);

        if (size & BPF_RINGBUF_BUSY_BIT)
            break;
        visit(context, header + BPF_RINGBUF_HDR_SZ, size);
        at += BPF_RINGBUF_HDR_SZ + ((size + 7) & ~7u);
    }
    /* Once: every producer reads this cache line. */
    *consumed = at;
    return at >= end;
}
