/* The `with device:`, `with stream:` and `with Graph():` blocks that hold for the running code. */
#ifndef CX_PYTHON_TYPES_SCOPE_H
#define CX_PYTHON_TYPES_SCOPE_H

#include "python/runtime_calls.h"

typedef enum { SCOPE_DEVICE, SCOPE_STREAM, SCOPE_GRAPH } ScopeKind;

int scope_register(void);
/* `object` stands for the block, and is kept alive by it. */
int scope_enter(PyObject *object, int ordinal, ScopeKind kind);
int scope_exit(PyObject *object);

/* Whether a block chooses the device. */
bool scope_has_device(void);
int scope_ordinal(void);
/* Starts the driver if need be. */
Device *scope_device(void);
/* The innermost stream of the device, borrowed, or NULL. */
PyObject *scope_stream(const Device *device);
/* Whether `object` stands for the innermost graph block. It runs no Python code. */
bool scope_is_graph(const void *object);

#endif
