/* The quick way for a struct given as a tuple or dict of Python numbers, Buffers and
 * such structs. */
#ifndef CX_PYTHON_ARGUMENTS_PLAIN_STRUCT_H
#define CX_PYTHON_ARGUMENTS_PLAIN_STRUCT_H

#include "python/core.h"

#include "runtime/work.h"

/* 1 if packed. 0 for anything else, mistakes too: those are for `convert`, which has
 * the messages. */
int pack_plain_struct(Work *work, const Device *device, PyArray_Descr *dtype, PyObject *value,
                      void *packed);

#endif
