/* Conversions whose result is a NumPy array. */
#ifndef CX_PYTHON_ARGUMENTS_CONTENTS_H
#define CX_PYTHON_ARGUMENTS_CONTENTS_H

#include "python/arguments/convert.h"

/* `value` as by asarray(), but with no download and no lost mask. */
PyArrayObject *as_host_array(PyObject *value);
/* What to_device() uploads: `value` converted as by astype(); as by asarray() unless `dtype` is
 * given. The result may lie in `converted`, which has not been used before. */
PyArrayObject *initial_contents(Converted *converted, PyObject *value, PyObject *dtype);
/* For copy_to(). Takes over `subject`, which names the buffer, as raise_about does. */
int convert_into(PyArrayObject *destination, PyArrayObject *snapshot, PyObject *subject);

#endif
