// Follows kernels.cu for tvm-ffi: a wrapper with the checks that cuda_ext makes by itself. It calls
// the driver, which is faster than <<<...>>>.
#include <cuda.h>

void checked_axpy(double a, tvm::ffi::TensorView x, tvm::ffi::TensorView y, int64_t n)
{
    static CUfunction function;
    static decltype(&cuLaunchKernel) launch;
    if (!function) {
        cudaGetFuncBySymbol(&function, reinterpret_cast<void *>(axpy));
        cudaGetDriverEntryPointByVersion("cuLaunchKernel", reinterpret_cast<void **>(&launch),
                                         12000, cudaEnableLegacyStream);
    }
    const DLDataType float32{kDLFloat, 32, 1};
    const DLDevice device = x.device();
    TVM_FFI_ICHECK(device.device_type == kDLCUDA && y.device().device_type == kDLCUDA &&
                   y.device().device_id == device.device_id);
    TVM_FFI_ICHECK(x.dtype() == float32 && y.dtype() == float32);
    TVM_FFI_ICHECK(x.IsContiguous() && y.IsContiguous());
    float factor = a;
    int count = n;
    void *from = x.data_ptr(), *to = y.data_ptr(), *arguments[] = {&factor, &from, &to, &count};
    auto stream = static_cast<CUstream>(TVMFFIEnvGetStream(kDLCUDA, device.device_id));
    TVM_FFI_ICHECK(launch(function, 1, 1, 1, 256, 1, 1, 0, stream, arguments, nullptr) ==
                   CUDA_SUCCESS);
}
