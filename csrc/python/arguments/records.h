/* Dataclasses and named tuples, which the converter takes as dicts. */
#ifndef CX_PYTHON_ARGUMENTS_RECORDS_H
#define CX_PYTHON_ARGUMENTS_RECORDS_H

#include "python/core.h"

/* `*dict` is a new reference, or NULL if `value` is neither. */
int record_as_dict(PyObject *value, PyObject **dict);

#endif
