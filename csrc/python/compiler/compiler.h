/* The extension `cuda_ext._compiler`: what its files share. */
#ifndef CX_PYTHON_COMPILER_COMPILER_H
#define CX_PYTHON_COMPILER_COMPILER_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "driver/nvrtc_job.h"

/* job.c */
int add_job_type(PyObject *module);
PyObject *open_nvrtc(PyObject *module, PyObject *library);

/* link.c */
PyObject *jit_link(PyObject *module, PyObject *args);

/* stamps.c */
PyObject *file_stamps(PyObject *module, PyObject *paths);

/* strings.c: copies of `bytes` objects as C strings, from malloc. */
char *copy_string(PyObject *bytes);
/* After a failure `list` holds what was copied so far. */
int copy_strings(PyObject *tuple, StringList *list);

#endif
