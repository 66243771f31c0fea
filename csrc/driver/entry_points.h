/* Every driver call that cuda_ext makes: X(name, version of its PFN typedef).
 * The version is part of the ABI: a newer one may take other arguments. */
#ifndef CX_DRIVER_ENTRY_POINTS_H
#define CX_DRIVER_ENTRY_POINTS_H

#include <cuda.h>
#include <cudaTypedefs.h>

/* Declared here so that the headers of any CUDA 12 or 13 release can build the package. */
typedef CUresult (*PFN_cxStreamGetCaptureInfo)(CUstream, CUstreamCaptureStatus *, cuuint64_t *,
                                               CUgraph *, const CUgraphNode **, size_t *);
typedef CUresult (*PFN_cxFuncGetParamInfo)(CUfunction, size_t, size_t *, size_t *);
typedef CUresult (*PFN_cxCtxRecordEvent)(CUcontext, CUevent);
typedef struct {
    unsigned char from_port, to_port, type, reserved[5];
} CxGraphEdge;
typedef CUresult (*PFN_cxGraphAddDependencies)(CUgraph, const CUgraphNode *, const CUgraphNode *,
                                               const CxGraphEdge *, size_t);
enum { CX_ERROR_CONTAINED = 226, CX_ERROR_TENSOR_MEMORY_LEAK = 721 };

/* clang-format off */
#define CX_ENTRY_POINTS(X) \
    X(cuInit, 2000) \
    X(cuDriverGetVersion, 2020) \
    X(cuGetErrorName, 6000) \
    X(cuGetErrorString, 6000) \
    X(cuDeviceGetCount, 2000) \
    X(cuDeviceGet, 2000) \
    X(cuDeviceGetName, 2000) \
    X(cuDeviceGetUuid, 11040) \
    X(cuDeviceGetAttribute, 2000) \
    X(cuDeviceCanAccessPeer, 4000) \
    X(cuDevicePrimaryCtxRetain, 7000) \
    X(cuCtxGetId, 12000) \
    X(cuCtxGetCurrent, 4000) \
    X(cuCtxSetCurrent, 4000) \
    X(cuCtxSynchronize, 2000) \
    X(cuCtxGetLimit, 3010) \
    X(cuCtxSetLimit, 3010) \
    X(cuMemGetInfo, 3020) \
    X(cuMemAlloc, 3020) \
    X(cuMemFree, 3020) \
    X(cuMemHostAlloc, 2020) \
    X(cuMemFreeHost, 2000) \
    X(cuMemHostRegister, 6050) \
    X(cuMemHostUnregister, 4000) \
    X(cuMemAllocManaged, 6000) \
    X(cuMemPoolCreate, 11020) \
    X(cuMemPoolDestroy, 11020) \
    X(cuMemPoolSetAttribute, 11020) \
    X(cuMemPoolSetAccess, 11020) \
    X(cuMemPoolTrimTo, 11020) \
    X(cuMemAllocFromPoolAsync, 11020) \
    X(cuMemFreeAsync, 11020) \
    X(cuPointerGetAttributes, 7000) \
    X(cuIpcGetMemHandle, 4010) \
    X(cuIpcOpenMemHandle, 11000) \
    X(cuIpcCloseMemHandle, 4010) \
    X(cuMemcpyAsync, 4000) \
    X(cuMemcpyHtoDAsync, 3020) \
    X(cuMemcpyDtoHAsync, 3020) \
    X(cuMemcpyPeerAsync, 4000) \
    X(cuMemcpy3DAsync, 3020) \
    X(cuMemsetD8Async, 3020) \
    X(cuMemsetD16Async, 3020) \
    X(cuMemsetD32Async, 3020) \
    X(cuStreamCreateWithPriority, 5050) \
    X(cuStreamDestroy, 4000) \
    X(cuStreamQuery, 2000) \
    X(cuStreamSynchronize, 2000) \
    X(cuStreamWaitEvent, 3020) \
    X(cuStreamGetCtx, 9020) \
    X(cuStreamIsCapturing, 10000) \
    X(cuThreadExchangeStreamCaptureMode, 10010) \
    X(cuEventCreate, 2000) \
    X(cuEventDestroy, 4000) \
    X(cuEventRecord, 2000) \
    X(cuEventQuery, 2000) \
    X(cuEventSynchronize, 2000) \
    X(cuEventElapsedTime, 2000) \
    X(cuModuleLoadData, 2000) \
    X(cuModuleLoadDataEx, 2010) \
    X(cuModuleUnload, 2000) \
    X(cuModuleGetFunction, 2000) \
    X(cuModuleGetGlobal, 3020) \
    X(cuFuncGetAttribute, 2020) \
    X(cuFuncSetAttribute, 9000) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
    X(cuLaunchKernel, 4000) \
    X(cuLaunchKernelEx, 11060) \
    X(cuLinkCreate, 6050) \
    X(cuLinkAddData, 6050) \
    X(cuLinkComplete, 5050) \
    X(cuLinkDestroy, 5050) \
    X(cuGraphCreate, 10000) \
    X(cuGraphDestroy, 10000) \
    X(cuGraphAddKernelNode, 12000) \
    X(cuGraphKernelNodeSetAttribute, 11000) \
    X(cuGraphAddMemcpyNode, 10000) \
    X(cuGraphAddMemsetNode, 10000) \
    X(cuGraphInstantiateWithFlags, 11040) \
    X(cuGraphExecKernelNodeSetParams, 12000) \
    X(cuGraphExecDestroy, 10000) \
    X(cuGraphLaunch, 10000) \
    X(cuUserObjectCreate, 11030) \
    X(cuUserObjectRelease, 11030) \
    X(cuGraphRetainUserObject, 11030) \
    X(cuTensorMapEncodeTiled, 12000) \
    X(cuArray3DCreate, 3020) \
    X(cuArrayDestroy, 2000) \
    X(cuTexObjectCreate, 5000) \
    X(cuTexObjectDestroy, 5000) \
    X(cuSurfObjectCreate, 5000) \
    X(cuSurfObjectDestroy, 5000)

/* X(name, version, type). A driver may lack these; the table then holds NULL. */
#define CX_OPTIONAL_ENTRY_POINTS(X) \
    X(cuStreamGetCaptureInfo, 11030, PFN_cxStreamGetCaptureInfo) \
    X(cuFuncGetParamInfo, 12040, PFN_cxFuncGetParamInfo) \
    X(cuGraphAddDependencies, 12030, PFN_cxGraphAddDependencies) \
    X(cuCtxRecordEvent, 12050, PFN_cxCtxRecordEvent)
/* clang-format on */

/* The additions of the CPU device, which it serves through cuGetProcAddress_v2 as well. */

/* "cxCpuLastError": in words, why this thread's last failing call failed; "" if it cannot say. */
typedef const char *(*PFN_cxCpuLastError)(void);
/* "cxCpuInterrupt": stops the running kernel and drops the kernels queued behind it. It spares
 * moves: the kernels that stand for copies and fills. */
#define CX_MOVE_KERNEL_PREFIXES                                                                    \
    "cuda_ext_batch_", "cuda_ext_copy_", "cuda_ext_fill_", "cuda_ext_transpose_"
typedef void (*PFN_cxCpuInterrupt)(void);

/* "cxCpuWatch": what to do with the work that is queued from now on, by any thread. */
enum { CX_WATCH_HAZARDS = 1, CX_WATCH_COUNTS = 2 };
typedef void (*PFN_cxCpuWatch)(unsigned modes);
/* "cxCpuTagModule": gives a module the number by which reports name it. */
typedef void (*PFN_cxCpuTagModule)(CUmodule module, uint64_t tag);
/* JSON for free(), or NULL. "cxCpuTakeReport": the hazard behind the fault that this thread was
 * last given. "cxCpuTakeCounts": what has been counted since the last call. */
typedef char *(*PFN_cxCpuTakeText)(void);

typedef struct {
    char kernel[64];
    uint64_t blocks, finished_blocks;
    int64_t nanoseconds; /* for which it has run; 0 if no kernel is running */
} CxKernelProgress;

/* "cxCpuProgress" */
typedef void (*PFN_cxCpuProgress)(CxKernelProgress *progress);

#endif
