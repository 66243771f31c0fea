/* Recognises other libraries' GPU arrays: asbuffer, and arrays passed straight to a call. */
#ifndef CX_PYTHON_INTEROP_FOREIGN_IMPORT_H
#define CX_PYTHON_INTEROP_FOREIGN_IMPORT_H

#include "python/interop/dlpack_exchange.h"

int foreign_import_register(PyObject *module);
/* Whether its type alone shows that it is no other library's array. */
bool is_plainly_on_host(PyObject *object);
/* For use during this call. 1 if `object`, which is no Buffer, is a GPU array: the caller then
 * clears `array`. 0 if it is not. */
int describe_gpu_array(PyObject *object, AskedStream *asked, ForeignArray *array);
/* `*buffer` is a new reference, for use during this call; NULL if `object` is not a GPU array. */
int as_gpu_array(PyObject *object, BufferObject **buffer);
/* The same for a Buffer that outlives the call, as that of asbuffer() does. */
int as_lasting_gpu_array(PyObject *object, BufferObject **buffer);
/* For an array that was taken earlier, as memory that starts at `address`: a Buffer on its
 * library's current stream. NULL if `object` is, or if it has been given other memory since. */
int as_gpu_array_again(PyObject *object, uintptr_t address, BufferObject **buffer);

#endif
