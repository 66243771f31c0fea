/* Pointers and texture handles that the host stored in device memory, and what they keep alive. */
#ifndef CX_RUNTIME_MEMORY_HOLDS_H
#define CX_RUNTIME_MEMORY_HOLDS_H

#include "runtime/memory/resource.h"

/* A change is prepared before the write that it describes and applied after it, so that a failure
 * of either leaves the old pointers held. Both cost no more than the write's size. */
typedef struct {
    Hold *added; /* with references */
    size_t count;
} HoldChange;

/* For a copy between layouts of one shape: the pointers in `source` will be in `target` too. */
int holds_prepare_copy(HoldChange *change, Resource *holder, const Layout *target,
                       Resource *source_holder, const Layout *source);
/* Lets go of what `written` held, and ends the change. */
void holds_apply(HoldChange *change, Resource *holder, const Layout *written);
void holds_abandon(HoldChange *change);

/* For new memory that has just been written, with `pointers` among its bytes. */
int holds_store(Resource *holder, const StoredPointer *pointers, size_t count);

/* After a write that stores no pointers. */
static inline void holds_overwrite(Resource *holder, const Layout *written)
{
    if (holder->holds.count)
        holds_apply(&(HoldChange){0}, holder, written);
}

/* Frees resources that are kept alive only by pointers to each other. */
void holds_collect_cycles(void);

#endif
