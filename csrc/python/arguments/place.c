#include "python/arguments/place.h"

static PyObject *field_path(const Place *place)
{
    if (!place->outer->outer)
        return Py_NewRef(place->field);
    PyObject *outer = field_path(place->outer);
    PyObject *path = outer ? PyUnicode_FromFormat("%U.%U", outer, place->field) : NULL;
    Py_XDECREF(outer);
    return path;
}

PyObject *place_text(const Place *place)
{
    const Place *whole = place;
    while (whole->outer)
        whole = whole->outer;
    PyObject *subject = whole->subject(whole->owner);
    if (!subject || whole == place)
        return subject;
    PyObject *path = field_path(place);
    PyObject *text = path ? PyUnicode_FromFormat("%U, field %R", subject, path) : NULL;
    Py_XDECREF(path);
    Py_DECREF(subject);
    return text;
}

int refuse_at(const Place *place, PyObject *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *text = place_text(place);
    PyObject *problem = text ? PyUnicode_FromFormatV(format, arguments) : NULL;
    va_end(arguments);
    if (problem)
        PyErr_Format(error, "%U %U", text, problem);
    Py_XDECREF(problem);
    Py_XDECREF(text);
    return -1;
}
