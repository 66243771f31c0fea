/* The driver calls of a piece of work that has begun: queued on its stream, deferred by a
 * batch, or added to the graph that is being recorded. They set no error. */
#ifndef CX_RUNTIME_ORDER_COMMANDS_H
#define CX_RUNTIME_ORDER_COMMANDS_H

#include "runtime/order/work.h"

CUresult work_launch(Work *work, CUfunction function, const LaunchShape *shape,
                     const PackedArguments *arguments);
/* `bytes` are few and pageable, so it is done with them when it returns. It is never recorded. */
CUresult work_write(Work *work, uintptr_t target, const void *bytes, size_t nbytes);
CUresult work_copy(Work *work, uintptr_t target, uintptr_t source, size_t nbytes);
CUresult work_copy_3d(Work *work, const CUDA_MEMCPY3D *copy);
/* `width` is 1, 2 or 4 bytes. */
CUresult work_memset(Work *work, uintptr_t target, uint32_t value, size_t width, size_t count);

#endif
