// Follows kernels.cu for tvm-ffi: a wrapper with the checks that cuda_ext makes by itself.

void checked_axpy(double a, tvm::ffi::TensorView x, tvm::ffi::TensorView y, int64_t n)
{
    const DLDataType float32{kDLFloat, 32, 1};
    const DLDevice device = x.device();
    TVM_FFI_ICHECK(device.device_type == kDLCUDA && y.device().device_type == kDLCUDA &&
                   y.device().device_id == device.device_id);
    TVM_FFI_ICHECK(x.dtype() == float32 && y.dtype() == float32);
    TVM_FFI_ICHECK(x.IsContiguous() && y.IsContiguous());
    auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, device.device_id));
    axpy<<<1, 256, 0, stream>>>(a, static_cast<const float *>(x.data_ptr()),
                                static_cast<float *>(y.data_ptr()), n);
    TVM_FFI_ICHECK(cudaGetLastError() == cudaSuccess);
}
