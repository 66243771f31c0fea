/* Holds the table of NumPy's functions, which every other file calls through. */
#define CX_DEFINES_NUMPY_API
#include "python/core.h"

int import_numpy(void)
{
    return _import_array();
}
