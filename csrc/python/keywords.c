#include "python/keywords.h"

#include "python/errors.h"

/* Returns `index`, or -1. */
static int intern(Keywords *keywords, int index)
{
    PyObject *interned = PyUnicode_InternFromString(keywords->names[index]);
    return interned && publish_once(&keywords->interned[index], interned) ? index : -1;
}

static int find_slowly(Keywords *keywords, PyObject *name)
{
    for (int i = 0; keywords->names[i]; i++)
        if (PyUnicode_CompareWithASCIIString(name, keywords->names[i]) == 0)
            return intern(keywords, i);
    return raise_error(PyExc_TypeError, "%s got an unexpected keyword argument %R",
                       keywords->function, name);
}

static int find(Keywords *keywords, PyObject *name)
{
    int index = keywords_find_interned(keywords, name);
    return index < 0 ? find_slowly(keywords, name) : index;
}

int keywords_intern(Keywords *keywords)
{
    for (int i = 0; keywords->names[i]; i++)
        if (intern(keywords, i) < 0)
            return -1;
    return 0;
}

int keywords_parse_any(Keywords *keywords, PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames, PyObject **values)
{
    if (nargs > keywords->positional)
        return raise_error(PyExc_TypeError, "%s takes at most %d positional arguments, and got %zd",
                           keywords->function, keywords->positional, nargs);
    for (Py_ssize_t i = 0; i < nargs; i++)
        values[i] = args[i];
    for (Py_ssize_t i = 0; kwnames && i < PyTuple_GET_SIZE(kwnames); i++) {
        int index = find(keywords, PyTuple_GET_ITEM(kwnames, i));
        if (index < 0)
            return -1;
        if (values[index])
            return raise_error(PyExc_TypeError, "%s got two values for '%s'", keywords->function,
                               keywords->names[index]);
        values[index] = args[nargs + i];
    }
    for (int i = 0; i < keywords->required; i++)
        if (!values[i])
            return raise_error(PyExc_TypeError, "%s needs the argument '%s'", keywords->function,
                               keywords->names[i]);
    return 0;
}

int parse_choice(PyObject *value, const char *name, const char *const *choices)
{
    char listed[128] = "";
    for (int i = 0; choices[i]; i++)
        if (PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, choices[i]) == 0)
            return i;
    for (int i = 0; choices[i]; i++) {
        size_t used = strlen(listed);
        const char *separator = i == 0 ? "" : choices[i + 1] ? ", " : " or ";
        snprintf(listed + used, sizeof listed - used, "%s'%s'", separator, choices[i]);
    }
    return raise_error(PyUnicode_Check(value) ? PyExc_ValueError : PyExc_TypeError,
                       "%s must be %s, not %R", name, listed, value);
}

__attribute__((noinline)) static int parse_any_count(PyObject *value, const char *name,
                                                     uint64_t *count)
{
    if (!PyLong_CheckExact(value) && !PyIndex_Check(value))
        return raise_error(PyExc_TypeError, "%s must be an integer, not %s", name,
                           type_name(value));
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (number == -1 && !overflow && PyErr_Occurred())
        return -1;
    if (overflow < 0 || (!overflow && number < 0))
        return raise_error(PyExc_ValueError, "%s cannot be negative, and got %R", name, value);
    *count = overflow ? UINT64_MAX : (uint64_t)number;
    return 0;
}

int parse_count(PyObject *value, const char *name, uint64_t *count)
{
    long long number;
    if (unlikely(!read_small_int(value, &number) || number < 0))
        return parse_any_count(value, name, count);
    *count = (uint64_t)number;
    return 0;
}
