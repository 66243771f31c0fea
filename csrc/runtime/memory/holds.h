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
/* For a write of packed bytes to `address`, with `pointers` among them. */
int holds_prepare_store(HoldChange *change, Resource *holder, uintptr_t address,
                        const StoredPointer *pointers, size_t count);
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

/* A wrapper holds the memory of ours that it lies in, and the pointers stored through it are that
 * one's. Any other resource is its own base. */
int holds_set_base(Resource *wrapper, Resource *base);
Resource *holds_base(Resource *resource);

/* The host is about to read `layout`. `*claim` is a new resource that holds what the pointers
 * there lead to, or NULL if there are none. */
int holds_claim(Resource *holder, const Layout *layout, Resource **claim);
/* As runtime_held_kinds. */
size_t holds_kinds(Resource *holder, const Layout *layout, uintptr_t kinds[MAX_HELD_KINDS]);

/* The host may have a plain copy of a pointer that it has read. So when one is overwritten, it
 * becomes the former hold of its place, until the next one does or this is called. */
void holds_drop_former(void);
/* Does that, and frees resources that are kept alive only by pointers to each other. */
void holds_collect_cycles(void);

#endif
