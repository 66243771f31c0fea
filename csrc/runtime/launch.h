/* Checks a launch against the limits of the device and the kernel, and queues it. */
#ifndef CX_RUNTIME_LAUNCH_H
#define CX_RUNTIME_LAUNCH_H

#include "runtime/module.h"
#include "runtime/work.h"

static inline bool launch_is_empty(const LaunchShape *shape)
{
    return !shape->grid[0] || !shape->grid[1] || !shape->grid[2];
}

/* Fills in the grid, and the block too unless `has_block`, to cover `threads`. */
void launch_cover(LaunchShape *shape, const Function *function, const uint64_t threads[3],
                  bool has_block);
/* Also opts in to more shared memory or larger clusters where the shape needs it. */
int launch_check(Module *module, Function *function, const LaunchShape *shape);
/* `work` has the module and the arguments' resources, and has not begun. */
int launch_queue(Work *work, Stream *stream, Module *module, const Function *function,
                 const LaunchShape *shape, void **parameters);
/* launch_check and launch_queue in one step, for work that is routine. 1 if it is queued,
 * 0 if it needs those two. `resources` start with the module, and need no references. */
int launch_routine(Stream *stream, Resource *const *resources, size_t count, Function *function,
                   const LaunchShape *shape, void **parameters);
/* Blocks per multiprocessor. */
int launch_occupancy(Module *module, Function *function, const LaunchShape *shape, int *blocks);

#endif
