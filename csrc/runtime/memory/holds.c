#include "runtime/memory/holds.h"

#include <stdlib.h>

#include "runtime/memory/lease.h"

/* The inverse of layout_address_at, leaving out broadcast axes. Views nest their axes, so the
 * widest stride goes first. */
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

/* Goes through the holds that start within a layout. Looks each word of it up, or if that is more
 * work, tries every hold. */
typedef struct {
    PointerMap *map;
    const Layout *layout;
    bool is_packed;
    size_t run_bytes, run_count; /* of adjacent bytes; no runs if every hold is tried */
    size_t index;                /* of the next slot, or the next run */
    uintptr_t word, end;         /* what is left of this run */
    size_t offset;               /* of the hold just found, as for layout_address_at */
} HoldSearch;

static HoldSearch search_in(PointerMap *map, const Layout *layout)
{
    size_t count = layout_count(layout);
    bool packed = layout_is_contiguous(layout);
    HoldSearch search = {.map = map, .layout = layout, .is_packed = packed};
    search.run_bytes = packed ? count * layout->itemsize : layout->itemsize;
    size_t run_count = packed ? 1 : count;
    bool repeats = false;
    for (int axis = 0; axis < layout->ndim; axis++)
        repeats |= layout->shape[axis] > 1 && layout->strides[axis] == 0;
    if (!repeats && run_count * (search.run_bytes / POINTER_BYTES + 2) < map->capacity)
        search.run_count = run_count;
    return search;
}

static Hold *next_candidate(HoldSearch *search)
{
    while (!search->run_count && search->index < search->map->capacity)
        if (search->map->slots[search->index++].target)
            return &search->map->slots[search->index - 1];
    while (search->word < search->end || search->index < search->run_count) {
        if (search->word >= search->end) {
            uintptr_t start =
                layout_address_at(search->layout, search->index++ * search->run_bytes);
            search->word = start - start % POINTER_BYTES;
            search->end = start + search->run_bytes;
        }
        Hold *hold = pointer_map_find(search->map, search->word);
        search->word += POINTER_BYTES;
        if (hold && hold->address < search->end && hold->address >= search->end - search->run_bytes)
            return hold;
    }
    return NULL;
}

static bool is_within(HoldSearch *search, const Hold *hold)
{
    if (!search->is_packed)
        return offset_of_address(search->layout, hold->address, &search->offset);
    search->offset = hold->address - search->layout->address;
    return search->offset < search->run_bytes;
}

static Hold *next_hold(HoldSearch *search)
{
    Hold *hold = search->run_bytes ? next_candidate(search) : NULL;
    while (hold && !is_within(search, hold))
        hold = next_candidate(search);
    return hold;
}

static void remove_found(HoldSearch *search, Resource *holder, Hold *hold)
{
    Hold old = *hold;
    pointer_map_remove(search->map, hold);
    search->index -= !search->run_count; /* another may have moved into its slot */
    if (old.target->was_read && old.target != holder) {
        holder->has_former = true;
        old.target =
            pointer_map_put(search->map, (Hold){FORMER_PLACES | old.address, old.target, 0});
    }
    resource_release_held(holder, old.target);
}

static void list_holder(Resource *holder)
{
    if (!holder->holds.count)
        resource_drop_holds(holder);
    else if (holder->has_former)
        list_put_first(&holders, &holder->holder_link);
    else
        list_put_last(&holders, &holder->holder_link);
}

int holds_set_base(Resource *wrapper, Resource *base)
{
    if (!pointer_map_reserve(&wrapper->holds, 1))
        return fail_without_words(FAIL_HOST_MEMORY);
    pointer_map_put(&wrapper->holds, (Hold){BASE_PLACE, resource_retain(base), 0});
    list_holder(wrapper);
    return 0;
}

Resource *holds_base(Resource *resource)
{
    const Hold *base = resource->is_wrapper ? pointer_map_find(&resource->holds, BASE_PLACE) : NULL;
    return base ? base->target : resource;
}

static int begin_change(HoldChange *change, Resource *holder, size_t count)
{
    if (pointer_map_reserve(&holds_base(holder)->holds, count))
        change->added = allocate(count * sizeof(Hold));
    else
        fail_without_words(FAIL_HOST_MEMORY);
    return change->added ? 0 : -1;
}

static void holds_add(HoldChange *change, uintptr_t address, Resource *target, uintptr_t kind)
{
    resource_outlive_call(target);
    change->added[change->count++] = (Hold){address, resource_retain(target), kind};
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
                       Resource *source_holder, const Layout *source)
{
    *change = (HoldChange){0};
    if (!source_holder->holds.count || layout_count(source) == 0)
        return 0;
    source_holder = holds_base(source_holder);
    size_t repeats = 1, count = 0;
    for (int axis = 0; axis < source->ndim; axis++)
        if (source->strides[axis] == 0)
            repeats *= (size_t)source->shape[axis];
    HoldSearch search = search_in(&source_holder->holds, source);
    while (next_hold(&search))
        count += repeats;
    if (count == 0 || begin_change(change, holder, count) < 0)
        return count ? -1 : 0;
    search = search_in(&source_holder->holds, source);
    for (const Hold *hold; (hold = next_hold(&search));) {
        uintptr_t first = layout_address_at(target, search.offset);
        for (size_t repeat = 0; repeat < repeats; repeat++)
            holds_add(change, first + (uintptr_t)broadcast_step(target, source, repeat),
                      hold->target, hold->kind);
    }
    return 0;
}

void holds_apply(HoldChange *change, Resource *holder, const Layout *written)
{
    holder = holds_base(holder);
    PointerMap *holds = &holder->holds;
    HoldSearch search = search_in(holds, written);
    for (Hold *hold; holds->count && (hold = next_hold(&search));)
        remove_found(&search, holder, hold);
    /* Another thread may have taken the room. Holding too much, for good, is the safe way to
     * fail. */
    bool has_room = pointer_map_reserve(holds, change->count);
    for (size_t i = 0; has_room && i < change->count; i++) {
        resource_release_held(holder, pointer_map_put(holds, change->added[i]));
        holder->references -= change->added[i].target == holder;
    }
    free(change->added);
    *change = (HoldChange){0};
    list_holder(holder);
    resources_settle();
}

void holds_abandon(HoldChange *change)
{
    for (size_t i = 0; i < change->count; i++)
        resource_release(change->added[i].target);
    free(change->added);
    *change = (HoldChange){0};
}

int holds_prepare_store(HoldChange *change, Resource *holder, uintptr_t address,
                        const StoredPointer *pointers, size_t count)
{
    *change = (HoldChange){0};
    if (count == 0 || begin_change(change, holder, count) < 0)
        return count ? -1 : 0;
    for (size_t i = 0; i < count; i++) {
        Resource *target = lease_resource(pointers[i].target);
        if (!target) {
            holds_abandon(change);
            return -1;
        }
        holds_add(change, address + pointers[i].offset, target, pointers[i].kind);
    }
    return 0;
}

int holds_store(Resource *holder, const StoredPointer *pointers, size_t count)
{
    HoldChange change;
    if (holds_prepare_store(&change, holder, holder->address, pointers, count) < 0)
        return -1;
    if (count)
        holds_apply(&change, holder, &(Layout){0});
    return 0;
}

int holds_claim(Resource *holder, const Layout *layout, Resource **claim)
{
    static const ResourceType CLAIM = {0};
    holder = holds_base(holder);
    *claim = NULL;
    if (!holder->holds.count)
        return 0;
    size_t count = 0;
    HoldSearch search = search_in(&holder->holds, layout);
    while (next_hold(&search))
        count++;
    if (count == 0 || !(*claim = resource_new(sizeof **claim, &CLAIM, holder->device)))
        return count ? -1 : 0;
    if (!pointer_map_reserve(&(*claim)->holds, count)) {
        resource_discard(*claim);
        return fail_without_words(FAIL_HOST_MEMORY);
    }
    search = search_in(&holder->holds, layout);
    for (const Hold *hold; (hold = next_hold(&search));) {
        resource_note_read(resource_retain(hold->target), hold->kind);
        resource_release_later(pointer_map_put(&(*claim)->holds, *hold));
    }
    list_holder(*claim);
    return 0;
}

size_t holds_kinds(Resource *holder, const Layout *layout, uintptr_t kinds[MAX_HELD_KINDS])
{
    PointerMap *holds = &holds_base(holder)->holds;
    if (!layout || !holds->kind) {
        kinds[0] = holds->kind;
        return holds->kind == MIXED_KINDS ? SIZE_MAX : holds->kind != 0;
    }
    size_t count = 0;
    HoldSearch search = search_in(holds, layout);
    for (const Hold *hold; count < MAX_HELD_KINDS && (hold = next_hold(&search));) {
        size_t known = 0;
        while (known < count && kinds[known] != hold->kind)
            known++;
        if (known == count && hold->kind)
            kinds[count++] = hold->kind;
    }
    return count;
}

static Resource *holder_at(ListNode *node)
{
    return LIST_ITEM(node, Resource, holder_link);
}

void holds_drop_former(void)
{
    while (holders.first && holder_at(holders.first)->has_former) {
        Resource *holder = resource_retain(holder_at(holders.first));
        PointerMap *holds = &holder->holds;
        for (size_t i = 0; i < holds->capacity; i++)
            while (holds->slots[i].target && holds->slots[i].address & FORMER_PLACES) {
                resource_release_later(holds->slots[i].target);
                pointer_map_remove(holds, &holds->slots[i]);
            }
        holder->has_former = false;
        list_holder(holder);
        resource_release_later(holder);
    }
    resources_settle();
}

static void add_to_target_references(int step)
{
    for (ListNode *node = holders.first; node; node = node->next) {
        const PointerMap *holds = &holder_at(node)->holds;
        for (size_t i = 0; i < holds->capacity; i++)
            if (holds->slots[i].target && holds->slots[i].target != holder_at(node))
                holds->slots[i].target->references += (size_t)step;
    }
}

/* `next` is free while a resource has references. */
static void push_visit(Resource **stack, Resource *resource, uint64_t visit)
{
    resource->visit = visit;
    resource->next = *stack;
    *stack = resource;
}

void holds_collect_cycles(void)
{
    holds_drop_former();
    uint64_t reachable = resource_new_visit();
    Resource *pending = NULL;
    add_to_target_references(-1);
    for (ListNode *node = holders.first; node; node = node->next)
        if (holder_at(node)->references)
            push_visit(&pending, holder_at(node), reachable);
    add_to_target_references(1);
    while (pending) {
        const PointerMap *holds = &pending->holds;
        pending = pending->next;
        for (size_t i = 0; i < holds->capacity; i++) {
            Resource *target = holds->slots[i].target;
            if (target && target->holds.count && target->visit != reachable)
                push_visit(&pending, target, reachable);
        }
    }
    /* Dropping holds takes others off the list, so the garbage is set apart first. */
    for (ListNode *node = holders.first; node; node = node->next)
        if (holder_at(node)->visit != reachable)
            push_visit(&pending, resource_retain(holder_at(node)), reachable);
    for (Resource *next; pending; pending = next) {
        next = pending->next;
        resource_drop_holds(pending);
        resource_release_later(pending);
    }
    resources_settle();
}
