/* Loaded modules, their variables and their functions. */
#ifndef CX_RUNTIME_LOADER_H
#define CX_RUNTIME_LOADER_H

#include "runtime/memory/resource.h"

typedef struct {
    CUmodule handle;
    bool has_variables_loaded; /* the driver does that at the first look-up, and may wait */
} Part;

/* One or more of the driver's modules, its parts: the source files of a library, or the template
 * instances that were built later. Work on any part or variable counts as a use of the whole. */
typedef struct {
    Resource base;
    Part *parts;
    size_t part_count;
    bool prints;
} Module;

struct Function {
    CUfunction handle; /* valid while its module is */
    uint64_t id;
    uint64_t max_dynamic_shared; /* without a further opt-in */
    FunctionFacts facts;
    /* For batches: */
    bool requires_cluster, takes_any_block;
    uint64_t taken_block[3]; /* of a launch that the driver took; zeros before the first */
    char name[];
};

/* These are as in runtime.h. The caller has retained the module. */
Module *module_create(Device *device);
int module_load(Module *module, size_t index, const void *image, const char *name, uint64_t tag);
int module_find_variable(Module *module, size_t part, const char *entry, uintptr_t *address,
                         size_t *nbytes);
Function *module_find_function(Module *module, size_t part, const char *entry, const char *name);
int function_parameter_size(Module *module, const Function *function, size_t index, size_t *size);
int function_get_carveout(Module *module, const Function *function, int *percent);
int function_set_carveout(Module *module, Function *function, int percent);
/* As runtime_module_handle. */
CUmodule module_expose(Module *module);

int function_set_attribute(Device *device, Function *function, CUfunction_attribute attribute,
                           int value);

#endif
