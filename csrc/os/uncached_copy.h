/* Copies that keep their lines out of the core's own caches, where the processor can do that. */
#ifndef CX_OS_UNCACHED_COPY_H
#define CX_OS_UNCACHED_COPY_H

#include <stdbool.h>
#include <stddef.h>

/* To *demote* a line is to move it from the core's caches to the one that all cores share. */
typedef enum {
    CACHE_AS_USUAL = 0,
    CACHE_BYPASS = 1, /* the stores go straight to memory */
    CACHE_DEMOTE_TARGET = 2,
    CACHE_DEMOTE_SOURCE = 4,
    CACHE_BYPASS_AND_DEMOTE_SOURCE = CACHE_BYPASS | CACHE_DEMOTE_SOURCE,
} CacheUse;

/* Nothing may be demoted unless it can. */
bool cache_can_demote(void);
void cache_demote(const char *memory, size_t nbytes);
/* Starts to fetch it. It may lie beyond all that is mapped. */
void cache_prefetch(const char *memory, size_t nbytes);

void uncached_copy(char *target, const char *source, size_t nbytes, CacheUse use);
/* Other threads and devices are sure to see the stores only after this. */
void uncached_copy_finish(void);

#endif
