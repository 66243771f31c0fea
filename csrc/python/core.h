/* Included first by every file of the extension cuda_ext._core.
 *
 * The driver's state belongs to the process, so types and exceptions are static too. */
#ifndef CX_PYTHON_CORE_H
#define CX_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define PY_ARRAY_UNIQUE_SYMBOL cuda_ext_numpy_api
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#ifndef CX_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <stdatomic.h>
#include <stdbool.h>

#include "base/likely.h"

int import_numpy(void);

/* For PyMethodDef, whose one function type stands for several. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define FASTCALL (METH_FASTCALL | METH_KEYWORDS)

static inline bool is_given(PyObject *argument)
{
    return argument && argument != Py_None;
}

static inline PyObject *none_unless_failed(int status)
{
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* Takes `made` over and stores it, unless another thread came first. Returns what the slot holds
 * from now on, borrowed. */
static inline PyObject *publish_once(_Atomic(PyObject *) *slot, PyObject *made)
{
    PyObject *first = NULL;
    if (atomic_compare_exchange_strong(slot, &first, made))
        return made;
    Py_DECREF(made);
    return first;
}

typedef struct {
    const char *text;
    _Atomic(PyObject *) interned; /* on first use */
} Name;

/* Borrowed. */
static inline PyObject *interned(Name *name)
{
    PyObject *text = name->interned;
    if (unlikely(!text) && (text = PyUnicode_InternFromString(name->text)))
        text = publish_once(&name->interned, text);
    return text;
}

static inline PyObject *call_method(PyObject *object, Name *method)
{
    PyObject *name = interned(method);
    return name ? PyObject_CallMethodNoArgs(object, name) : NULL;
}

/* Passes a NULL object on. */
static inline PyObject *get_attribute(PyObject *object, Name *attribute)
{
    PyObject *name = object ? interned(attribute) : NULL;
    return name ? PyObject_GetAttr(object, name) : NULL;
}

/* Guards a few lines that run no Python code; the second pair, those that read a list or a dict in
 * place. Where there is a GIL, that does it. */
#ifdef Py_GIL_DISABLED
typedef PyMutex Guard;
#define guard_lock PyMutex_Lock
#define guard_unlock PyMutex_Unlock
#define BEGIN_READING Py_BEGIN_CRITICAL_SECTION
#define END_READING Py_END_CRITICAL_SECTION
#else
typedef char Guard;
#define guard_lock(guard) ((void)(guard))
#define guard_unlock(guard) ((void)(guard))
#define BEGIN_READING(container) {
#define END_READING() }
#endif

/* Whether it is an int of one digit, which is read with no call into the interpreter. */
static inline bool read_small_int(PyObject *value, long long *number)
{
    const PyLongObject *digits = (PyLongObject *)value;
#if PY_VERSION_HEX >= 0x030C0000
    if (!PyLong_CheckExact(value) || !PyUnstable_Long_IsCompact(digits))
        return false;
    *number = PyUnstable_Long_CompactValue(digits);
#else
    if (!PyLong_CheckExact(value) || Py_SIZE(value) < -1 || Py_SIZE(value) > 1)
        return false;
    *number = Py_SIZE(value) ? Py_SIZE(value) * (long long)digits->ob_digit[0] : 0;
#endif
    return true;
}

/* In halves: for about 100 bytes at once, GCC uses `rep stos`, which is slow to start. */
__attribute__((always_inline)) static inline void zero_small(void *memory, size_t nbytes)
{
    memset(memory, 0, nbytes / 32 * 16);
    memset((char *)memory + nbytes / 32 * 16, 0, nbytes - nbytes / 32 * 16);
}

static inline const char *type_name(PyObject *object)
{
    return Py_TYPE(object)->tp_name;
}

static inline Py_hash_t hash_address(const void *address)
{
    return (Py_hash_t)((uintptr_t)address >> 4);
}

/* The result of == or != for objects that are or are not `equal`. */
static inline PyObject *equality(int operation, bool comparable, bool equal)
{
    if (!comparable || (operation != Py_EQ && operation != Py_NE))
        return Py_NewRef(Py_NotImplemented);
    return PyBool_FromLong(equal == (operation == Py_EQ));
}

#endif
