/* What a stream or a graph can be given to do. */
#ifndef CX_CPU_DRIVER_COMMAND_H
#define CX_CPU_DRIVER_COMMAND_H

#include "cpu/driver/watch.h"

typedef struct Command Command;

typedef struct {
    /* Called with the lock held, which it may drop unless the command is quick.
     * A failure, with its reason, is kept for the next wait. May be NULL. */
    CUresult (*run)(Command *command, const Watch *watch);
    void (*finalise)(Command *command); /* may be NULL */
    bool is_kernel;
    bool uses_memory;
} CommandType;

/* What to do. A graph pushes the same one again and again. */
struct Command {
    const CommandType *type;
    uint64_t references;
    bool slow;         /* too long for a query to run on its caller's thread */
    bool is_move;      /* a kernel that stands for a copy or a fill */
    size_t held_bytes; /* of memory that it holds while queued */
};

/* A copy or fill of up to this many bytes is not slow. */
enum { QUICK_BYTES = 64 << 10 };

/* A zeroed command of `size` bytes with one reference, or NULL. */
void *command_new(const CommandType *type, size_t size);
void command_release(Command *command);

#endif
