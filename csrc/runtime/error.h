/* This thread's error. A function that returns -1 or NULL has set it, unless it says otherwise. */
#ifndef CX_RUNTIME_ERROR_H
#define CX_RUNTIME_ERROR_H

#include "driver/driver.h"
#include "runtime/runtime.h"

__attribute__((format(printf, 2, 3), cold)) int fail(Failure failure, const char *format, ...);
__attribute__((format(printf, 3, 4), cold)) int fail_with_code(Failure failure, CUresult code,
                                                               const char *format, ...);
/* For FAIL_HOST_MEMORY and FAIL_INTERRUPTED. */
__attribute__((cold)) int fail_without_words(Failure failure);
/* `doing` is a call's name or a phrase: "<doing> failed". */
__attribute__((cold)) int fail_call(CUresult code, const char *doing);
RuntimeError error_take(void);

Failure failure_for(CUresult code);
/* One that ends a GPU's context. */
bool is_kernel_fault(CUresult code);
/* Those of them that the hardware, another device or another process can cause. */
bool is_outside_fault(CUresult code);
/* The driver's words for its last failure on this thread. */
const char *driver_explanation(CUresult code);
/* NULL if it has none. */
const char *driver_code_name(CUresult code);

/* Zeroed memory, for free(). Only the first sets the error. */
void *allocate(size_t nbytes);
void *try_allocate(size_t nbytes);
void *try_reallocate(void *memory, size_t nbytes);
/* For tests: the nth allocation from now fails. Returns what was left of the last count. */
ptrdiff_t fail_allocation(ptrdiff_t nth);

#endif
