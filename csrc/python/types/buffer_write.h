/* Writing to a Buffer: copy_from, fill and assignment. `stream` is NULL if none was chosen. */
#ifndef CX_PYTHON_TYPES_BUFFER_WRITE_H
#define CX_PYTHON_TYPES_BUFFER_WRITE_H

#include "python/arguments/conversions.h"
#include "python/arguments/pointer.h"
#include "python/types/buffer.h"

typedef enum {
    MATCH_SHAPE, /* equal shapes, or as many elements with one side 1-D or 0-D */
    BROADCAST,   /* as NumPy's assignment */
    ONE_VALUE,
} ShapeRule;

int write_value(BufferObject *target, PyObject *value, PyObject *stream_argument, ShapeRule rule);
/* These two do not ask whether `target` may be written. */
int write_gpu_array(BufferObject *target, BufferObject *source, Stream *stream, ShapeRule rule);
/* `targets` is what the elements point to, or NULL for nothing. */
int write_host_array(BufferObject *target, PyArrayObject *array, const Targets *targets,
                     Stream *stream, ShapeRule rule);
/* The shapes match. Returns 1 if it is left to the converter after all. */
int write_converting(BufferObject *target, const ConvertedArray *array, Stream *stream);

int check_shapes_match(BufferObject *buffer, const Layout *other);
/* `came` says what was offered to, or asked of, a symbol with no type. */
int refuse_untyped(BufferObject *buffer, const char *came);
/* Sets `*array` to a 1-D view of the bytes if `object` is a byte buffer, else to NULL. */
int as_raw_bytes(PyObject *object, PyArrayObject **array);
int check_raw_size(BufferObject *buffer, PyArrayObject *bytes);

PyObject *buffer_copy_from(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames);
PyObject *buffer_fill(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames);
int buffer_set_item(PyObject *self, PyObject *key, PyObject *value);

#endif
