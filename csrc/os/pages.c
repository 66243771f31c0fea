#include "os/pages.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* since Linux 5.14 */
#endif

enum { LARGEST_MMAP_THRESHOLD = 32 << 20 };

size_t page_size(void)
{
    return (size_t)getpagesize();
}

uint64_t physical_memory_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * page_size();
}

static void *map(void *address, size_t size, int protection, int flags)
{
    void *pages = mmap(address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *pages_map_dense(size_t size)
{
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *pages = map(NULL, size + slack, PROT_READ | PROT_WRITE, 0);
    if (!pages || slack == 0)
        return pages;
    size_t head = -(uintptr_t)pages % HUGE_PAGE;
    if (head > 0)
        munmap(pages, head);
    munmap(pages + head + size, slack - head);
    madvise(pages + head, size, MADV_HUGEPAGE);
    return pages + head;
}

void *pages_map_sparse(size_t size)
{
    return map(NULL, size, PROT_READ | PROT_WRITE, MAP_NORESERVE);
}

void pages_unmap(void *pages, size_t size)
{
    munmap(pages, size);
}

void pages_set_access(void *pages, size_t size, bool has_access)
{
    mprotect(pages, size, has_access ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void pages_revoke(void *pages, size_t size)
{
    map(pages, size, PROT_NONE, MAP_NORESERVE | MAP_FIXED);
}

void pages_offer(void *pages, size_t size)
{
    madvise(pages, size, MADV_FREE);
}

bool pages_populate(void *pages, size_t size)
{
    return madvise(pages, size, MADV_POPULATE_WRITE) == 0;
}

bool pages_are_writable(const void *bytes, size_t size)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    bool are_writable = true;
    char *line = NULL, *rest;
    for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
        /* start-end rwxp */
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (start < (uintptr_t)bytes + size && (uintptr_t)bytes < end)
            are_writable &= rest[2] == 'w';
    }
    free(line);
    if (maps)
        fclose(maps);
    return are_writable;
}

bool page_is_absent(void *page)
{
    unsigned char resident;
    return mincore(page, 1, &resident) == 0 && !(resident & 1);
}

/* The address of a mapping that the kernel placed, kept only if it is above the boundary. */
static uintptr_t reserve(size_t size, uintptr_t boundary)
{
    void *pages = map(NULL, size, PROT_NONE, MAP_NORESERVE);
    if (pages && (uintptr_t)pages < boundary)
        munmap(pages, size);
    return (uintptr_t)pages;
}

/* Containers forbid turning address randomisation off. But mappings are placed from the top down,
 * so once all above a fixed boundary is reserved, the next ones repeat. */
bool pages_pin_addresses(void)
{
    /* At 13/16 of the address space: below the random libraries, above the random executable. */
    uintptr_t stack = (uintptr_t)__builtin_frame_address(0);
    size_t sixteenth = (size_t)1 << (60 - __builtin_clzl(stack));
    uintptr_t boundary = 13 * sixteenth;
    size_t page = page_size();
    for (size_t size = sixteenth; size >= page; size /= 2)
        while (reserve(size, boundary) >= boundary)
            continue;
    /* Or one large allocation would move all that is mapped after it. */
    mallopt(M_MMAP_THRESHOLD, LARGEST_MMAP_THRESHOLD);
    return reserve(page, boundary) == boundary - page;
}
