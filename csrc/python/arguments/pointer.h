/* What may stand for a `T *`, as an argument or in memory; and the object that Buffer.pointer
 * gives. */
#ifndef CX_PYTHON_ARGUMENTS_POINTER_H
#define CX_PYTHON_ARGUMENTS_POINTER_H

#include "python/types/buffer.h"

/* Borrows from the tuple that it was parsed from. */
typedef struct {
    PyObject *ctype;
    PyArray_Descr *dtype; /* NULL for anything */
    PyObject *lanes;
    size_t alignment;
    bool is_const, any_byte;
    PyArray_Descr *accepted; /* a reference: the last dtype that was found to be T */
} Pointee;

typedef enum {
    POINTER_FITS,
    POINTER_CLOSED,
    POINTER_OTHER_DTYPE,
    POINTER_PART_OF_VECTOR,
    POINTER_STRIDED,
    POINTER_MISALIGNED,
    POINTER_OTHER_DEVICE,
    POINTER_READ_ONLY,
} PointerVerdict;

int pointer_register(PyObject *module);

/* `tuple` is a Pointee of _specs.py, or None for `void *`. */
int pointee_parse(PyObject *tuple, Pointee *pointee);
/* The verdict on elements alone. */
PointerVerdict pointee_judge_dtype(Pointee *pointee, PyArray_Descr *dtype, size_t nbytes);
/* `device` is NULL for any. Raises nothing. */
PointerVerdict pointee_judge(Pointee *pointee, const BufferObject *buffer, const Device *device,
                             bool any_layout);
/* These take over `subject`, as raise_about does. `came` describes the array. */
int refuse_elements(PyObject *subject, PointerVerdict verdict, const Pointee *pointee,
                    const char *came, PyArray_Descr *dtype);
int refuse_pointer(PyObject *subject, PointerVerdict verdict, const Pointee *pointee,
                   BufferObject *buffer, const Device *device);

/* `*buffer` is a new reference, or NULL if `value` is neither a GPU array nor from pointer(). */
int as_pointed_buffer(PyObject *value, BufferObject **buffer, bool *any_layout);
PyObject *buffer_pointer(PyObject *self, PyObject *unused);

/* Whether writing `source` to `target` stores its address, and not its elements. */
bool takes_address_of(const BufferObject *target, const BufferObject *source, bool one_value);
/* What an (offset, object) from `convert` keeps alive, borrowed. `device` is NULL for any. */
Resource *keeper_resource(PyObject *item, const Device *device, size_t *offset);

#endif
