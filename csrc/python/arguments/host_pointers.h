/* What a pointer or a span parameter takes from the host: NumPy arrays, text, lists and addresses,
 * and on the CPU device tensors. */
#ifndef CX_PYTHON_ARGUMENTS_HOST_POINTERS_H
#define CX_PYTHON_ARGUMENTS_HOST_POINTERS_H

#include "python/arguments/host_arguments.h"
#include "python/arguments/pointer.h"

/* Both return 1 if they took the value, and 0 if it is none of those. */
__attribute__((noinline)) int host_pointer_take(const HostPointer *pointer, PyObject *value,
                                                Span *span);
int host_span_take(const HostPointer *whole, PyObject *value);

#endif
