/* What may stand for a `T *`, a texture or a surface, as an argument or in memory; and the object
 * that Buffer.pointer gives. The converter meets buffers, textures and the runtime only here. */
#ifndef CX_PYTHON_ARGUMENTS_POINTER_H
#define CX_PYTHON_ARGUMENTS_POINTER_H

#include "python/arguments/elements.h"
#include "python/arguments/targets.h"
#include "python/types/tensor_map.h"

typedef struct {
    uintptr_t address;
    size_t nbytes;
} Span;

/* Checks a GPU array against the pointee of `type`, and adds it to the targets: then 1. 0 if
 * `value` is no GPU array. */
int pointer_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                 const Place *place, Span *span);
/* The same for a whole argument of a launch. Another library's array then needs no Buffer. */
int pointer_take_argument(Targets *targets, size_t offset, const CType *type, PyObject *value,
                          const Place *place, Span *span);
/* The same for a Buffer whose strides the kernel is told. */
int pointer_take_any_layout(Targets *targets, size_t offset, const CType *type,
                            BufferObject *buffer, const Place *place);
/* The same for a Texture or Surface, whose handle it writes to `packed`: then 0. It refuses any
 * other value. */
int texture_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                 const Place *place, void *packed);
/* The same for a TensorMap, whose array is the target. */
int tensor_map_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                    const Place *place, void *packed);

/* Ends a message that advises a copy: a temporary one would lose what the kernel writes. */
const char *caveat_for_copy(const Pointee *pointee);

/* After `value` became the last of the targets for an integer, which may have been meant to get
 * its value. */
int warn_of_address(const Targets *targets, const CType *type, PyObject *value, const Place *place);

/* A Buffer, or what its pointer() gives. */
bool is_own_pointer(PyObject *value);
/* The buffer of a pointer(); any other value as it is. */
PyObject *pointed_array(PyObject *value);
/* A Texture or a Surface. */
bool is_texture(PyObject *value);
/* Whether writing one Buffer to another stores its address, and not its elements. Where it
 * has to guess it warns, which can raise. */
int takes_address_of(BufferObject *target, const BufferObject *source, bool one_value);

int pointer_register(PyObject *module);
PyObject *buffer_pointer(PyObject *self, PyObject *unused);

#endif
