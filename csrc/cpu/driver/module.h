/* Modules and their kernels. */
#ifndef CX_CPU_DRIVER_MODULE_H
#define CX_CPU_DRIVER_MODULE_H

#include "cpu/driver/context.h"
#include "cpu/executor.h"

typedef struct {
    Resource resource;
    uint64_t references; /* its handle and its running kernel */
    ExecProgram *program;
    void *functions; /* a tsearch tree of those that have been asked for */
} Module;

typedef struct {
    Resource resource;
    Module *module;
    const ExecKernel *kernel;
    uint32_t max_dynamic_shared;
    int carveout;
} Function;

void module_drop_reference(Module *module);

/* Returns the call's refusal, if it has one. Given a current context, it must be that one's. */
CUresult function_find(const Call *call, CUfunction handle, Function **function);
int function_blocks_per_multiprocessor(const Function *function, uint32_t threads,
                                       size_t dynamic_shared);

#endif
