// PyCUDA's complex numbers. Its sources are often wrapped in extern "C".
#pragma once

extern "C++" {
#include <cuda_ext_complex.h>

namespace pycuda {
CUDA_EXT_COMPLEX_NAMES
}
}
