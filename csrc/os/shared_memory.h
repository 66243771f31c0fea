/* Memory that another process can map. It lies in a sealed memory file, which that process opens
 * through /proc. The functions that can fail return -1. */
#ifndef CX_OS_SHARED_MEMORY_H
#define CX_OS_SHARED_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the other process needs to be told. */
typedef struct {
    int32_t process;
    int32_t file;
    uint64_t inode;
    uint64_t size;
} SharedMemoryName;

/* Moves mapped pages into a new file, at the same address, and returns the file. Nothing may write
 * to them meanwhile. These two set errno. */
int shared_memory_create(void *pages, size_t size);
int shared_memory_name(int file, SharedMemoryName *name);

bool shared_memory_is_own(const SharedMemoryName *name);
/* Returns the file. */
int shared_memory_open(const SharedMemoryName *name);
/* Replaces mapped pages with the file's. */
int shared_memory_map(int file, void *pages, size_t size);
/* Its mappings stay. */
void shared_memory_close(int file);

#endif
