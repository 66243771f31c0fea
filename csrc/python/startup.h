/* Chooses and opens the driver, at first use. */
#ifndef CX_PYTHON_STARTUP_H
#define CX_PYTHON_STARTUP_H

#include "python/core.h"

#include "runtime/device.h"

int startup_register(PyObject *module);
int start_driver(void);

static inline int ensure_started(void)
{
    return runtime.started ? 0 : start_driver();
}

#endif
