// Thrust's own header needs the host's streams.
#pragma once
#include <cuda_ext_complex.h>

namespace thrust {
CUDA_EXT_COMPLEX_NAMES
}
