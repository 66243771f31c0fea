// CUDA's complex numbers, in a namespace that the other libraries' stand-ins take them from.
#pragma once
#include <cuda/std/complex>

namespace cuda_ext_complex {
using cuda::std::complex;
using cuda::std::polar;
using cuda::std::real;
using cuda::std::imag;
using cuda::std::arg;
using cuda::std::norm;
using cuda::std::conj;
using cuda::std::proj;

// cuda::std also has these for real numbers, where they would clash with the built-in ones. Being
// less specialised, these give way to CUDA's own when a call finds both.
#define CUDA_EXT_OF_COMPLEX(name)                                                                  \
    template <class Z, class = decltype(Z().imag())>                                               \
    __host__ __device__ auto name(const Z &z)->decltype(cuda::std::name(z))                        \
    {                                                                                              \
        return cuda::std::name(z);                                                                 \
    }
CUDA_EXT_OF_COMPLEX(abs)
CUDA_EXT_OF_COMPLEX(exp)
CUDA_EXT_OF_COMPLEX(log)
CUDA_EXT_OF_COMPLEX(log10)
CUDA_EXT_OF_COMPLEX(sqrt)
CUDA_EXT_OF_COMPLEX(sin)
CUDA_EXT_OF_COMPLEX(cos)
CUDA_EXT_OF_COMPLEX(tan)
CUDA_EXT_OF_COMPLEX(asin)
CUDA_EXT_OF_COMPLEX(acos)
CUDA_EXT_OF_COMPLEX(atan)
CUDA_EXT_OF_COMPLEX(sinh)
CUDA_EXT_OF_COMPLEX(cosh)
CUDA_EXT_OF_COMPLEX(tanh)
CUDA_EXT_OF_COMPLEX(asinh)
CUDA_EXT_OF_COMPLEX(acosh)
CUDA_EXT_OF_COMPLEX(atanh)
#undef CUDA_EXT_OF_COMPLEX

template <class A, class B, class = decltype((A() * B()).imag())>
__host__ __device__ auto pow(const A &a, const B &b) -> decltype(cuda::std::pow(a, b))
{
    return cuda::std::pow(a, b);
}
}

#define CUDA_EXT_COMPLEX_NAMES \
    using ::cuda_ext_complex::complex; using ::cuda_ext_complex::real; using ::cuda_ext_complex::imag; \
    using ::cuda_ext_complex::abs; using ::cuda_ext_complex::arg; using ::cuda_ext_complex::norm; \
    using ::cuda_ext_complex::conj; using ::cuda_ext_complex::proj; using ::cuda_ext_complex::polar; \
    using ::cuda_ext_complex::exp; using ::cuda_ext_complex::log; using ::cuda_ext_complex::log10; \
    using ::cuda_ext_complex::pow; using ::cuda_ext_complex::sqrt; using ::cuda_ext_complex::sin; \
    using ::cuda_ext_complex::cos; using ::cuda_ext_complex::tan; using ::cuda_ext_complex::asin; \
    using ::cuda_ext_complex::acos; using ::cuda_ext_complex::atan; using ::cuda_ext_complex::sinh; \
    using ::cuda_ext_complex::cosh; using ::cuda_ext_complex::tanh; using ::cuda_ext_complex::asinh; \
    using ::cuda_ext_complex::acosh; using ::cuda_ext_complex::atanh;
