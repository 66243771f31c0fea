/* One call of a kernel: its sizes, its arguments and the launch. */
#ifndef CX_PYTHON_TYPES_LAUNCH_H
#define CX_PYTHON_TYPES_LAUNCH_H

#include "python/arguments/plan.h"

/* The keyword arguments of a launch. */
enum {
    GIVEN_GRID,
    GIVEN_BLOCK,
    GIVEN_STREAM,
    GIVEN_SHARED,
    GIVEN_THREADS,
    GIVEN_COOPERATIVE,
    GIVEN_CLUSTER,
    GIVEN_PDL,
    GIVEN_COUNT
};

/* A launch with no more parameters than this allocates nothing for them. */
enum { STACK_SLOTS = 32 };

/* `given` has GIVEN_COUNT items, NULL where absent. */
int parse_launch_shape(const Plan *plan, PyObject *const *given, LaunchShape *shape);
/* `stream_argument` may be NULL. There is one value for each parameter. */
int launch_kernel(ModuleObject *module, Plan *plan, const LaunchShape *shape,
                  PyObject *stream_argument, PyObject *const *values);

#endif
