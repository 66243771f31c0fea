#include "python/arguments/records.h"

#include "python/glue.h"

enum { RECENT_TYPES = 8 };
/* The items of each recent pair. A type that is no record has no names. */
enum { TYPE, NAMES };

static PyObject *recent[RECENT_TYPES];
static unsigned next_recent;
static Guard recent_guard;

static PyObject *facts_of(PyTypeObject *type)
{
    PyObject *facts = NULL;
    guard_lock(&recent_guard);
    for (int i = 0; !facts && i < RECENT_TYPES && recent[i]; i++)
        if (PyTuple_GET_ITEM(recent[i], TYPE) == (PyObject *)type)
            facts = Py_NewRef(recent[i]);
    guard_unlock(&recent_guard);
    if (facts)
        return facts;
    PyObject *names = glue_record_names(type);
    facts = names ? PyTuple_Pack(2, type, names) : NULL;
    Py_XDECREF(names);
    if (!facts)
        return NULL;
    guard_lock(&recent_guard);
    PyObject **slot = &recent[next_recent++ % RECENT_TYPES], *former = *slot;
    *slot = Py_NewRef(facts);
    guard_unlock(&recent_guard);
    Py_XDECREF(former);
    return facts;
}

static PyObject *dict_of(PyObject *value, PyObject *names)
{
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        PyObject *item = PyTuple_Check(value) ? Py_NewRef(PyTuple_GET_ITEM(value, i))
                                              : PyObject_GetAttr(value, name);
        if (!item || PyDict_SetItem(dict, name, item) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(item);
    }
    return dict;
}

int record_as_dict(PyObject *value, PyObject **dict)
{
    *dict = NULL;
    PyObject *facts = facts_of(Py_TYPE(value));
    if (!facts)
        return -1;
    PyObject *names = PyTuple_GET_ITEM(facts, NAMES);
    bool is_record = PyTuple_GET_SIZE(names) &&
                     (!PyTuple_Check(value) || PyTuple_GET_SIZE(value) == PyTuple_GET_SIZE(names));
    if (is_record)
        *dict = dict_of(value, names);
    Py_DECREF(facts);
    return is_record && !*dict ? -1 : 0;
}
