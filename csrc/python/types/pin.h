/* cuda_ext.pin: a Buffer over an array's own memory. */
#ifndef CX_PYTHON_TYPES_PIN_H
#define CX_PYTHON_TYPES_PIN_H

#include "python/types/lease.h"

int pin_register(PyObject *module);
/* Closes a lease that `is_pin`. The array is then the user's alone, so this waits. */
int pin_close(LeaseObject *lease);

#endif
