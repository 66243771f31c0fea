// As in CuPy: Thrust's complex numbers, with no namespace.
#pragma once
#include <thrust/complex.h>

using thrust::complex;
using thrust::conj;
using thrust::real;
using thrust::imag;
using thrust::arg;
