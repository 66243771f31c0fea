/* Ownership, from the top down.
 *
 * A Buffer is a view. All views of one allocation share a Lease, as a module shares one with its
 * kernels and symbols. The lease has one reference to the runtime's Resource, and close() gives
 * that up for all of them at once, unless an export is alive. A call in progress, queued work, a
 * graph and a stored pointer each have a claim of their own on the resource, so close() never pulls
 * memory from under them. Python code can close a lease at any time: take a reference to its
 * resource, or ask for it again, after anything that can run some. */
#ifndef CX_PYTHON_TYPES_LEASE_H
#define CX_PYTHON_TYPES_LEASE_H

#include "python/core.h"

#include "runtime/resource.h"

typedef struct {
    PyObject ob_base;
    Resource *resource; /* NULL once closed */
    Device *device;
    Py_ssize_t exports;
} Lease;

int lease_register(void);
/* Takes over the reference to `resource`, also on failure; passes NULL on. */
Lease *lease_new(Resource *resource);
/* `what` names the object in the BufferError. */
int lease_close(Lease *lease, const char *what);
/* An object that counts as an export of the open lease while it lives. */
PyObject *lease_export(Lease *lease);

#endif
