/* Modules and their kernels. */
#ifndef CX_CPU_DRIVER_LOADED_MODULE_H
#define CX_CPU_DRIVER_LOADED_MODULE_H

#include "base/tree.h"
#include "cpu/driver/api_call.h"
#include "cpu/executor.h"

typedef struct {
    Resource resource;
    uint64_t references; /* its handle and its running kernel */
    uint64_t tag;
    ExecProgram *program;
    Tree functions; /* those that have been asked for, by the kernel's address */
} Module;

typedef struct {
    Resource resource;
    TreeNode node;
    Module *module;
    const ExecKernel *kernel;
    uint32_t max_dynamic_shared;
    int carveout;
} Function;

void module_drop_reference(Module *module);

/* Returns the call's refusal, if it has one. Given a current context, it must be that one's. */
CUresult function_find(const Call *call, CUfunction handle, Function **function);

#endif
