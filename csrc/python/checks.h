/* The switches behind check(), profile() and coverage. cuda_ext/_checks/ has the rest. */
#ifndef CX_PYTHON_CHECKS_H
#define CX_PYTHON_CHECKS_H

#include "python/core.h"

int checks_register(PyObject *module);

#endif
