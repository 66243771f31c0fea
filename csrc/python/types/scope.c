#include "python/types/scope.h"

#include "python/errors.h"
#include "python/startup.h"

typedef struct Scope {
    struct Scope *outer;
    PyObject *object; /* keeps `stream` alive */
    int ordinal;
    Stream *stream;
} Scope;

static _Thread_local Scope *innermost;

int scope_enter(PyObject *object, int ordinal, Stream *stream)
{
    Scope *scope = allocate(sizeof *scope);
    if (!scope)
        return -1;
    *scope = (Scope){innermost, Py_NewRef(object), ordinal, stream};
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
    return ensure_started() < 0 ? NULL : device_get(scope_ordinal());
}

static const Scope *find_stream(const Device *device)
{
    const Scope *scope = innermost;
    while (scope && !(scope->stream && scope->ordinal == device->ordinal))
        scope = scope->outer;
    return scope;
}

Stream *scope_stream(const Device *device)
{
    const Scope *scope = find_stream(device);
    return scope ? scope->stream : NULL;
}

PyObject *scope_stream_object(const Device *device)
{
    const Scope *scope = find_stream(device);
    return scope ? scope->object : NULL;
}
