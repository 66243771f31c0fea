/* The usual launch in a loop, with no allocation and no reference counting: numbers, and arrays
 * that the stream has just used. Anything else is left to the full way. The few errors that it
 * raises come from checks that both ways share. */
#ifndef CX_PYTHON_ARGUMENTS_QUICK_LAUNCH_H
#define CX_PYTHON_ARGUMENTS_QUICK_LAUNCH_H

#include "python/arguments/plan.h"
#include "python/types/module.h"
#include "runtime/launch.h"

/* 1 if it is queued, 0 if it needs the full way. There is one value for each parameter. */
int launch_quickly(ModuleObject *module, Plan *plan, const LaunchShape *shape,
                   PyObject *stream_argument, PyObject *const *values);

#endif
