#include "runtime/transfer/result_memory.h"

#include <stdint.h>
#include <string.h>

#include "os/lock.h"
#include "os/pages.h"
#include "os/thread.h"

enum {
    MAX_KEPT_BLOCKS = 32,
    MAX_KEPT_BYTES = 512 << 20,
    RECLAIMABLE_BYTES = 32 << 20, /* below this, offering pages to the kernel costs too much */
};

typedef struct {
    void *memory;
    size_t size;
} Block;

static Mutex lock = MUTEX_INIT;
static Once fork_handlers = ONCE_INIT;
static Block kept[MAX_KEPT_BLOCKS]; /* oldest first */
static int kept_count;
static size_t kept_bytes;

static void lock_blocks(void)
{
    mutex_lock(&lock);
}

static void unlock_blocks(void)
{
    mutex_unlock(&lock);
}

/* A forked child inherits results, and frees them. */
static void install_fork_handlers(void)
{
    at_fork(lock_blocks, unlock_blocks, unlock_blocks);
}

/* Eight sizes to each power of two, so that results of nearly one size share blocks. */
static size_t block_size(size_t nbytes)
{
    size_t step = page_size();
    while (step <= nbytes / 16)
        step *= 2;
    if (nbytes > MAX_KEPT_BYTES)
        step = HUGE_PAGE;
    return nbytes == 0 ? step : (nbytes + step - 1) / step * step;
}

static Block remove_block(int index)
{
    Block block = kept[index];
    kept_count--;
    kept_bytes -= block.size;
    memmove(&kept[index], &kept[index + 1], (size_t)(kept_count - index) * sizeof *kept);
    return block;
}

void *result_memory_take(size_t nbytes)
{
    if (nbytes > PTRDIFF_MAX)
        return NULL;
    run_once(&fork_handlers, install_fork_handlers);
    size_t size = block_size(nbytes);
    void *memory = NULL;
    lock_blocks();
    for (int i = kept_count - 1; i >= 0 && !memory; i--) {
        if (kept[i].size == size)
            memory = remove_block(i).memory;
    }
    unlock_blocks();
    if (!memory)
        memory = pages_map_dense(size);
    if (!memory) {
        result_memory_trim();
        memory = pages_map_dense(size);
    }
    return memory;
}

/* Unmaps the oldest blocks until `room` bytes and `slots` entries are free, then keeps `block`. */
static void make_room(size_t room, int slots, const Block *block)
{
    Block evicted[MAX_KEPT_BLOCKS];
    int count = 0;
    lock_blocks();
    while (kept_bytes + room > MAX_KEPT_BYTES || kept_count + slots > MAX_KEPT_BLOCKS)
        evicted[count++] = remove_block(0);
    if (block) {
        kept[kept_count++] = *block;
        kept_bytes += block->size;
    }
    unlock_blocks();
    for (int i = 0; i < count; i++)
        pages_unmap(evicted[i].memory, evicted[i].size);
}

void result_memory_give(void *memory, size_t nbytes)
{
    if (!memory)
        return;
    Block block = {memory, block_size(nbytes)};
    if (block.size > MAX_KEPT_BYTES) {
        pages_unmap(memory, block.size);
        return;
    }
    /* The pages stay, unless the system runs short of memory. */
    if (block.size >= RECLAIMABLE_BYTES)
        pages_offer(memory, block.size);
    make_room(block.size, 1, &block);
}

void result_memory_trim(void)
{
    make_room(MAX_KEPT_BYTES, MAX_KEPT_BLOCKS, NULL);
}
