/* A launch's sizes, against the limits of the device and the kernel. */
#ifndef CX_RUNTIME_LAUNCH_LIMITS_H
#define CX_RUNTIME_LAUNCH_LIMITS_H

#include "runtime/loader.h"

/* As runtime_cover. */
void launch_cover(LaunchShape *shape, const Function *function, const uint64_t threads[3],
                  bool has_block);
/* Also opts in to more shared memory or larger clusters where the shape needs it. */
int launch_check(Device *device, Function *function, const LaunchShape *shape);
/* Blocks per multiprocessor. */
int launch_occupancy(Device *device, Function *function, const LaunchShape *shape, int *blocks);
/* Words the driver's refusal of a launch that passed the check. */
__attribute__((cold)) int launch_fail(Device *device, const Function *function,
                                      const LaunchShape *shape, CUresult code);

#endif
