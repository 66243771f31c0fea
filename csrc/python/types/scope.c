#include "python/types/scope.h"

#include "python/startup.h"

typedef struct Scope {
    struct Scope *outer;
    PyObject *object;
    int ordinal;
    bool is_stream;
} Scope;

static _Thread_local Scope *innermost;

int scope_enter(PyObject *object, int ordinal, bool is_stream)
{
    Scope *scope = allocate_or_raise(sizeof *scope);
    if (!scope)
        return -1;
    *scope = (Scope){innermost, Py_NewRef(object), ordinal, is_stream};
    innermost = scope;
    return 0;
}

/* Generators can leave their blocks in any order. */
int scope_exit(PyObject *object)
{
    for (Scope **link = &innermost; *link; link = &(*link)->outer) {
        Scope *scope = *link;
        if (scope->object == object) {
            *link = scope->outer;
            free(scope);
            Py_DECREF(object);
            return 0;
        }
    }
    return raise_error(PyExc_ValueError, "%R was not entered on this thread", object);
}

int scope_ordinal(void)
{
    return innermost ? innermost->ordinal : 0;
}

Device *scope_device(void)
{
    return ensure_started() < 0 ? NULL : checked_handle(runtime_device(scope_ordinal()));
}

PyObject *scope_stream(const Device *device)
{
    for (const Scope *scope = innermost; scope; scope = scope->outer)
        if (scope->is_stream && scope->ordinal == runtime_device_ordinal(device))
            return scope->object;
    return NULL;
}
