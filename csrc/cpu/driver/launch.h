/* Kernel launches as commands, for streams and graphs alike. */
#ifndef CX_CPU_DRIVER_LAUNCH_H
#define CX_CPU_DRIVER_LAUNCH_H

#include "cpu/driver/api_call.h"
#include "cpu/driver/command.h"

typedef struct {
    CUfunction function;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t dynamic_shared;
    bool cooperative;
    void **arguments; /* or `extra`, as cuLaunchKernel takes them */
    void **extra;
} LaunchRequest;

/* Checks the launch and copies its arguments. */
CUresult launch_command_new(const Call *call, const LaunchRequest *request, Command **command);
/* Applies one launch attribute to a request. */
CUresult launch_apply_attribute(LaunchRequest *request, CUlaunchAttributeID attribute,
                                const CUlaunchAttributeValue *value);
/* Commands are shared, so this makes another. */
CUresult launch_command_with(const Call *call, const Command *original,
                             CUlaunchAttributeID attribute, const CUlaunchAttributeValue *value,
                             Command **command);

/* Takes the lock itself. */
void launch_progress(CxKernelProgress *progress);

#endif
