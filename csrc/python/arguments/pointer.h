/* What may stand for a `T *`, a texture or a surface, as an argument or in memory; and the object
 * that Buffer.pointer gives. The converter meets buffers, textures and the runtime only here. */
#ifndef CX_PYTHON_ARGUMENTS_POINTER_H
#define CX_PYTHON_ARGUMENTS_POINTER_H

#include "python/arguments/ctype.h"
#include "python/arguments/place.h"

struct Device;
struct Resource;

/* What converted bytes point to. */
typedef struct {
    size_t offset;    /* of the pointer or handle */
    PyObject *object; /* a reference to a Buffer, a Texture or a Surface */
} Target;

/* It refers to itself, so it cannot move. */
typedef struct {
    Target *items;
    size_t count, capacity;
    const struct Device *device; /* the kernel's, for arguments; else NULL */
    Target first_items[32];
} Targets;

void targets_init(Targets *targets, const struct Device *device);
/* Drops all but the first `count`. */
void targets_truncate(Targets *targets, size_t count);
void targets_clear(Targets *targets);
/* Borrowed. Raises if it has been closed since, or `device` cannot reach it; that is NULL for
 * any. */
struct Resource *target_resource(const Target *target, const struct Device *device);

typedef struct {
    uintptr_t address;
    size_t nbytes;
} Span;

/* Checks a GPU array against the pointee of `type`, and adds it to the targets: then 1. 0 if
 * `value` is no GPU array. */
int pointer_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                 const Place *place, Span *span);
/* The same for a Texture or Surface, whose handle it writes to `packed`: then 0. It refuses any
 * other value. */
int texture_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                 const Place *place, void *packed);

/* A Buffer, or what its pointer() gives. */
bool is_own_pointer(PyObject *value);
/* A Texture or a Surface. */
bool is_texture(PyObject *value);
/* Refuses `nbytes` of elements that the pointer does not take. `came` describes their array. */
int pointee_check_elements(const CType *type, PyArray_Descr *dtype, size_t nbytes, const char *came,
                           const Place *place);
/* Whether writing one Buffer to another stores its address, and not its elements. */
bool takes_address_of(const PyObject *to, const PyObject *from, bool one_value);

int pointer_register(PyObject *module);
PyObject *buffer_pointer(PyObject *self, PyObject *unused);

#endif
