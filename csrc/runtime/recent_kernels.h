/* The kernels to name if a fault shows: those of a stream since its last wait, or of a graph. */
#ifndef CX_RUNTIME_RECENT_KERNELS_H
#define CX_RUNTIME_RECENT_KERNELS_H

#include <stdint.h>

#include "base/likely.h"
#include "base/linked_list.h"

enum { MAX_RECENT_KERNELS = 8, RECENT_NAME_BYTES = 120 };

typedef struct {
    int count;
    bool overflowed;
    uint64_t ids[MAX_RECENT_KERNELS];
    char names[MAX_RECENT_KERNELS][RECENT_NAME_BYTES];
    ListNode link;
} RecentKernels;

/* In all of these, `all` lists the sets that are not empty. It is NULL for a graph's. */
void recent_kernels_insert(LinkedList *all, RecentKernels *recent, uint64_t id, const char *name);
void recent_kernels_clear(LinkedList *all, RecentKernels *recent);
/* Appends their names to `text`, and clears them. */
void recent_kernels_report(LinkedList *all, char *text, size_t capacity);

static inline void recent_kernels_add(LinkedList *all, RecentKernels *recent, uint64_t id,
                                      const char *name)
{
    for (int i = 0; i < recent->count; i++)
        if (likely(recent->ids[i] == id))
            return;
    recent_kernels_insert(all, recent, id, name);
}

#endif
