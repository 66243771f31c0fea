// size_t, ptrdiff_t and NULL are built in.
#pragma once

#undef offsetof // that of CUDA's C++ library is not a constant
#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))
