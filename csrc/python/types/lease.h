/* Ownership, from the top down.
 *
 * A Buffer is a view. All views of one allocation share a LeaseObject, as a module shares one with
 * its kernels and symbols. That owns the runtime's Lease, and close() ends it for all of them at
 * once, unless an export is alive. A check that it is open only serves to word the error: another
 * thread, or any Python code, can close it a moment later, and the runtime then refuses the call.
 */
#ifndef CX_PYTHON_TYPES_LEASE_H
#define CX_PYTHON_TYPES_LEASE_H

#include "python/runtime_calls.h"

typedef struct {
    PyObject ob_base;
    Lease *handle;
    Device *device;
    int ordinal;
    bool is_column_major; /* it was allocated with order="F" */
    bool is_pin;          /* it came from pin() */
    bool has_owner;       /* a Python object, through which it can be in a cycle */
} LeaseObject;

int lease_register(void);
bool is_lease_object(PyObject *object);
/* Takes over the result of a runtime call, also on failure. */
LeaseObject *lease_object_new(Lease *handle, bool has_owner);

static inline bool lease_is_open(const LeaseObject *lease)
{
    return runtime_lease_is_open(lease->handle);
}

/* `what` names the object in the BufferError. */
int lease_close_or_raise(LeaseObject *lease, const char *what);
/* An object that counts as an export of the lease while it lives. */
PyObject *lease_export(LeaseObject *lease);
/* Takes NULL too. */
void lease_handle_free(Lease *handle);

#endif
