#include "runtime/holds.h"

#include <stdlib.h>

static Holds *all_holds;

uintptr_t layout_address_at(const Layout *layout, size_t offset)
{
    uintptr_t address = layout->address + offset % layout->itemsize;
    size_t index = offset / layout->itemsize;
    for (int axis = layout->ndim - 1; axis >= 0; axis--) {
        size_t length = (size_t)layout->shape[axis];
        address += (uintptr_t)((ptrdiff_t)(index % length) * layout->strides[axis]);
        index /= length;
    }
    return address;
}

/* The inverse, leaving out broadcast axes. Views nest their axes, so the widest stride
 * goes first. */
static bool offset_of_address(const Layout *layout, uintptr_t address, size_t *offset)
{
    uintptr_t low, high;
    layout_bounds(layout, &low, &high);
    if (address < low || address >= high)
        return false;
    size_t rest = address - low, index[LAYOUT_MAX_DIMS] = {0};
    for (size_t above = SIZE_MAX;;) {
        int widest = -1;
        size_t width = 0;
        for (int axis = 0; axis < layout->ndim; axis++) {
            size_t stride = (size_t)labs(layout->strides[axis]);
            if (layout->shape[axis] > 1 && stride < above && stride > width) {
                widest = axis;
                width = stride;
            }
        }
        if (widest < 0)
            break;
        size_t steps = rest / width, length = (size_t)layout->shape[widest];
        if (steps >= length)
            return false;
        index[widest] = layout->strides[widest] < 0 ? length - 1 - steps : steps;
        rest -= steps * width;
        above = width;
    }
    size_t element = 0;
    for (int axis = 0; axis < layout->ndim; axis++)
        element = element * (size_t)layout->shape[axis] + index[axis];
    *offset = element * layout->itemsize + rest;
    return rest < layout->itemsize;
}

static int reserve_room(HoldChange *change, const Resource *holder)
{
    change->room_count = change->added_count + (holder->holds ? holder->holds->count : 0);
    change->room = allocate(sizeof(Holds) + change->room_count * sizeof(Hold));
    if (change->room)
        return 0;
    holds_abandon(change);
    return -1;
}

int holds_prepare(HoldChange *change, Resource *holder, const Hold *added, size_t count)
{
    *change = (HoldChange){0};
    if (count == 0)
        return 0;
    change->added = allocate(count * sizeof(Hold));
    if (!change->added)
        return -1;
    for (size_t i = 0; i < count; i++) {
        resource_outlive_call(resource_retain(added[i].target));
        change->added[i] = added[i];
    }
    change->added_count = count;
    return reserve_room(change, holder);
}

/* How far the `repeat`th broadcast copy of an element lies from the first one, in `target`. */
static ptrdiff_t broadcast_step(const Layout *target, const Layout *source, size_t repeat)
{
    ptrdiff_t step = 0;
    for (int axis = 0; axis < source->ndim; axis++)
        if (source->strides[axis] == 0) {
            step += (ptrdiff_t)(repeat % (size_t)source->shape[axis]) * target->strides[axis];
            repeat /= (size_t)source->shape[axis];
        }
    return step;
}

int holds_prepare_copy(HoldChange *change, Resource *holder, const Layout *target,
                       const Resource *source_holder, const Layout *source)
{
    *change = (HoldChange){0};
    const Holds *holds = source_holder->holds;
    if (!holds || layout_count(source) == 0)
        return 0;
    size_t repeats = 1, count = 0, offset;
    for (int axis = 0; axis < source->ndim; axis++)
        if (source->strides[axis] == 0)
            repeats *= (size_t)source->shape[axis];
    for (size_t i = 0; i < holds->count; i++)
        count += offset_of_address(source, holds->items[i].address, &offset) ? repeats : 0;
    if (count == 0)
        return 0;
    change->added = allocate(count * sizeof(Hold));
    if (!change->added)
        return -1;
    for (size_t i = 0; i < holds->count; i++) {
        if (!offset_of_address(source, holds->items[i].address, &offset))
            continue;
        uintptr_t first = layout_address_at(target, offset);
        for (size_t repeat = 0; repeat < repeats; repeat++)
            change->added[change->added_count++] =
                (Hold){first + (uintptr_t)broadcast_step(target, source, repeat),
                       resource_retain(holds->items[i].target)};
    }
    return reserve_room(change, holder);
}

static void attach(Resource *holder, Holds *holds)
{
    holder->holds = holds;
    holds->holder = holder;
    holds->previous = NULL;
    holds->next = all_holds;
    if (all_holds)
        all_holds->previous = holds;
    all_holds = holds;
}

static Holds *detach(Resource *holder)
{
    Holds *holds = holder->holds;
    if (holds) {
        if (holds->next)
            holds->next->previous = holds->previous;
        *(holds->previous ? &holds->previous->next : &all_holds) = holds->next;
        holder->holds = NULL;
    }
    return holds;
}

static void release_table(Holds *holds)
{
    for (size_t i = 0; holds && i < holds->count; i++)
        resource_release(holds->items[i].target);
    free(holds);
}

static bool overwrites_any(const Holds *holds, const Layout *written)
{
    size_t offset;
    for (size_t i = 0; holds && i < holds->count; i++)
        if (offset_of_address(written, holds->items[i].address, &offset))
            return true;
    return false;
}

void holds_apply(HoldChange *change, Resource *holder, const Layout *written)
{
    if (!change->added_count && !overwrites_any(holder->holds, written))
        return;
    size_t needed = change->added_count + (holder->holds ? holder->holds->count : 0), offset;
    if (needed > change->room_count) {
        free(change->room);
        change->room = host_allocate(sizeof(Holds) + needed * sizeof(Hold));
    }
    Holds *fresh = change->room;
    if (!fresh) { /* holding too much, for good, is the safe way to fail */
        free(change->added);
        *change = (HoldChange){0};
        return;
    }
    /* Releases run host code, so they come last, from the old table. */
    Holds *old = detach(holder);
    size_t dropped = 0;
    for (size_t i = 0; old && i < old->count; i++) {
        if (offset_of_address(written, old->items[i].address, &offset))
            old->items[dropped++] = old->items[i];
        else
            fresh->items[fresh->count++] = old->items[i];
    }
    if (old)
        old->count = dropped;
    for (size_t i = 0; i < change->added_count; i++) {
        if (change->added[i].target == holder)
            holder->references--; /* the caller has one too */
        else
            fresh->items[fresh->count++] = change->added[i];
    }
    free(change->added);
    *change = (HoldChange){0};
    if (fresh->count)
        attach(holder, fresh);
    else
        free(fresh);
    release_table(old);
}

void holds_abandon(HoldChange *change)
{
    for (size_t i = 0; i < change->added_count; i++)
        resource_release(change->added[i].target);
    free(change->added);
    free(change->room);
    *change = (HoldChange){0};
}

void holds_clear(Resource *holder)
{
    release_table(detach(holder));
}

static void add_to_target_references(int step)
{
    for (Holds *holds = all_holds; holds; holds = holds->next)
        for (size_t i = 0; i < holds->count; i++)
            holds->items[i].target->references += (size_t)step;
}

void holds_collect_cycles(void)
{
    uint64_t reachable = resource_new_visit();
    Resource *pending = NULL; /* `next` is free while a resource has references */
    add_to_target_references(-1);
    for (Holds *holds = all_holds; holds; holds = holds->next)
        if (holds->holder->references) {
            holds->holder->visit = reachable;
            holds->holder->next = pending;
            pending = holds->holder;
        }
    add_to_target_references(1);
    while (pending) {
        Holds *holds = pending->holds;
        pending = pending->next;
        for (size_t i = 0; i < holds->count; i++) {
            Resource *target = holds->items[i].target;
            if (target->holds && target->visit != reachable) {
                target->visit = reachable;
                target->next = pending;
                pending = target;
            }
        }
    }
    Holds *garbage = NULL;
    for (Holds *holds = all_holds, *next; holds; holds = next) {
        next = holds->next;
        if (holds->holder->visit != reachable) {
            detach(holds->holder);
            holds->next = garbage;
            garbage = holds;
        }
    }
    for (Holds *next; garbage; garbage = next) {
        next = garbage->next;
        release_table(garbage);
    }
}
