/* The positions of the fields of the named tuples in cuda_ext/_specs.py. */
#ifndef CX_PYTHON_SPECS_H
#define CX_PYTHON_SPECS_H

enum { KERNEL_NAME };
enum { VARIABLE_NAME, VARIABLE_ENTRY, VARIABLE_SPACE };

#define HANDLE_KEY "cuda_ext"
#define POINTEE_KEY "pointee"

#endif
