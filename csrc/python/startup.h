/* Chooses and opens the driver, at first use. */
#ifndef CX_PYTHON_STARTUP_H
#define CX_PYTHON_STARTUP_H

#include "python/runtime_calls.h"

int startup_register(PyObject *module);
__attribute__((cold, noinline)) int start_driver(void);

static inline int ensure_started(void)
{
    return runtime_is_started() ? 0 : start_driver();
}

#endif
