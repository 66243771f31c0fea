/* Warnings and tracebacks point at the user's code, and not at the package's Python side. */
#ifndef CX_PYTHON_FRAMES_H
#define CX_PYTHON_FRAMES_H

#include "python/core.h"

int frames_register(PyObject *module);
/* The `stack_level` of a warning for the line that called the package. */
__attribute__((cold)) Py_ssize_t user_stack_level(void);
/* Drops the traceback of the exception that is set, unless it passes through other code. */
__attribute__((cold)) void hide_own_frames(void);

#endif
