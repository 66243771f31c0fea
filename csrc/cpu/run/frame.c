#include "cpu/run/frame.h"

#include <stdlib.h>

#include "cpu/run/fault.h"

/* What a recursive call costs beyond its local variables. A GPU needs at least this much. */
enum { RECURSION_BYTES = 16 };

/* A worker owns all its pieces until the grid ends, so a fault has nothing to unwind. */
typedef struct Piece {
    struct Piece *next, *next_free;
    unsigned size_class;
    _Alignas(64) char bytes[];
} Piece;

void *take_piece(Worker *worker, size_t size)
{
    unsigned size_class = 64 - (unsigned)__builtin_clzll((size - 1) | 63);
    Piece *piece = worker->free_pieces[size_class];
    if (piece) {
        worker->free_pieces[size_class] = piece->next_free;
        return piece->bytes;
    }
    piece = aligned_alloc(64, sizeof *piece + ((size_t)1 << size_class));
    if (!piece)
        return NULL;
    piece->next = worker->pieces;
    piece->size_class = size_class;
    worker->pieces = piece;
    return piece->bytes;
}

void return_piece(Worker *worker, void *bytes)
{
    if (!bytes)
        return;
    Piece *piece = (Piece *)((char *)bytes - offsetof(Piece, bytes));
    piece->next_free = worker->free_pieces[piece->size_class];
    worker->free_pieces[piece->size_class] = piece;
}

void free_pieces(Worker *worker)
{
    for (Piece *piece = worker->pieces, *next; piece; piece = next) {
        next = piece->next;
        free(piece);
    }
}

int grow_stack(Warp *warp, const Instruction *in, Lanes lanes, uint64_t top, uint64_t stack_used)
{
    size_t limit = warp->worker->grid->launch->stack_size;
    if (stack_used > limit)
        return fault(warp, in, first_lane(lanes), EXEC_ILLEGAL_ADDRESS,
                     "stack overflow: recursion and alloca need more than the %zu bytes of the "
                     "device's stack_size; raise it",
                     limit);
    /* Arguments and padding take room here that a GPU would not charge, hence the margin. */
    if (top > (uint64_t)8 * MAX_LOCAL_BYTES)
        return fault(warp, in, first_lane(lanes), EXEC_ILLEGAL_ADDRESS,
                     "stack overflow: the thread needs more than %d bytes of local memory",
                     MAX_LOCAL_BYTES);
    if (top <= warp->local_stride)
        return 0;
    uint32_t stride = 1U << (32 - __builtin_clz(((uint32_t)top - 1) | 63));
    char *local = take_piece(warp->worker, (size_t)stride * WARP_SIZE);
    if (!local)
        return fault(warp, in, first_lane(lanes), EXEC_OUT_OF_MEMORY, "no room for local memory");
    for (unsigned lane = 0; warp->local && lane < WARP_SIZE; lane++)
        memcpy(local + (size_t)lane * stride, local_memory(warp, lane, 0), warp->local_stride);
    return_piece(warp->worker, warp->local);
    warp->local = local;
    warp->local_stride = stride;
    return 0;
}

/* A GPU's driver sizes the stack for every chain of calls that it can foresee, so only recursion
 * counts against the limit. */
static uint64_t stack_after_call(const Frame *caller, const Function *function)
{
    for (const Frame *frame = caller; frame; frame = frame->caller)
        if (frame->function == function)
            return caller->stack_used + function->kernel.local_bytes + RECURSION_BYTES;
    return caller ? caller->stack_used : 0;
}

Frame *push_frame(Warp *warp, const Function *function, const Instruction *call, Lanes lanes)
{
    Frame *caller = call ? warp->frame : NULL;
    const Instruction *in = call ? call : function->code;
    /* The gap makes a callee's base higher than its caller's even when both are empty. */
    uint64_t base = caller ? align_to(caller->local_top + 1, function->local_alignment) : 0;
    uint64_t top = base + function->local_bytes, stack_used = stack_after_call(caller, function);
    if (grow_stack(warp, in, lanes, top, stack_used) < 0)
        return NULL;
    Frame *frame = take_piece(warp->worker, sizeof *frame + function->register_bytes);
    if (!frame) {
        fault(warp, in, first_lane(lanes), EXEC_OUT_OF_MEMORY, "no room for registers");
        return NULL;
    }
    uint64_t chain = caller ? caller->chain : 0;
    if (caller && caller->function != function)
        chain = (chain + (uintptr_t)call) * UINT64_C(0x9E3779B97F4A7C15);
    *frame =
        (Frame){function, caller, call, lanes, (uint32_t)base, (uint32_t)top, stack_used, chain};
    fill_plane(frame->registers + slot_offset(FRAME_ADDRESS_SLOT), PLANE_NARROW, base);
    return frame;
}

void leave_frame(Warp *warp, Frame *frame, Lanes lanes)
{
    frame->lanes &= ~lanes;
    if (!frame->lanes)
        return_piece(warp->worker, frame);
}
