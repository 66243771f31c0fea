/* Pointers and texture handles that the host stored in device memory, and what they keep alive. */
#ifndef CX_RUNTIME_HOLDS_H
#define CX_RUNTIME_HOLDS_H

#include "base/layout.h"
#include "runtime/resource.h"

typedef struct {
    uintptr_t address; /* where the pointer is stored */
    Resource *target;
} Hold;

struct Holds {
    Resource *holder;
    Holds *next, *previous; /* all that exist */
    size_t count;
    Hold items[];
};

/* The address of the byte at `offset` in the C-ordered elements of `layout`. */
uintptr_t layout_address_at(const Layout *layout, size_t offset);

/* A change is prepared before the write that it describes and applied after it, so that a failure
 * of either leaves the old pointers held. */
typedef struct {
    Hold *added; /* with references */
    size_t added_count;
    Holds *room; /* for the holder's new table */
    size_t room_count;
} HoldChange;

/* Takes its own references to the targets. */
int holds_prepare(HoldChange *change, Resource *holder, const Hold *added, size_t count);
/* For a copy between layouts of one shape: the pointers in `source` will be in `target` too. */
int holds_prepare_copy(HoldChange *change, Resource *holder, const Layout *target,
                       const Resource *source_holder, const Layout *source);
/* Lets go of what `written` held, and ends the change. */
void holds_apply(HoldChange *change, Resource *holder, const Layout *written);
void holds_abandon(HoldChange *change);

/* After a write that stores no pointers. */
static inline void holds_overwrite(Resource *holder, const Layout *written)
{
    if (holder->holds)
        holds_apply(&(HoldChange){0}, holder, written);
}

void holds_clear(Resource *holder);
/* Frees resources that are kept alive only by pointers to each other. */
void holds_collect_cycles(void);

#endif
