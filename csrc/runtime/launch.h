/* The one path of every kernel launch. */
#ifndef CX_RUNTIME_LAUNCH_H
#define CX_RUNTIME_LAUNCH_H

#include "runtime/runtime.h"

int launch_run(const Launch *launch);

#endif
