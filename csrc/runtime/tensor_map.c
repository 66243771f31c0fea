#include "runtime/tensor_map.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(sizeof(CUtensorMap) == TENSOR_MAP_BYTES, "the public size is the driver's");

enum { ALIGNMENT = 16, MAX_BOX_LENGTH = 256, HOPPER_SHARED_BYTES = 228 << 10 };
static const ptrdiff_t MAX_LENGTH = (ptrdiff_t)1 << 32, STRIDE_LIMIT = (ptrdiff_t)1 << 40;

#define REFUSE(...) fail(FAIL_VALUE, "TensorMap: " __VA_ARGS__)

/* The stride of an axis of length 1 is never used, so it may be anything. */
static int check_axis(const Layout *array, int axis)
{
    ptrdiff_t length = array->shape[axis], stride = array->strides[axis];
    if (length < 1 || length > MAX_LENGTH)
        return REFUSE("each axis needs 1 to 2**32 elements, and axis %d has %td", axis, length);
    if (length == 1)
        return 0;
    if (axis == array->ndim - 1)
        return stride == (ptrdiff_t)array->itemsize
                   ? 0
                   : REFUSE("the last axis must be contiguous, and its stride is %td bytes for "
                            "elements of %zu; pass a copy, or a view with that axis last",
                            stride, array->itemsize);
    if (stride < 0 || stride >= STRIDE_LIMIT)
        return REFUSE("a stride must be from 0 to below 2**40 bytes, and that of axis %d is %td",
                      axis, stride);
    if (stride % ALIGNMENT)
        return REFUSE("every stride but the last must be a multiple of 16 bytes, and that of axis "
                      "%d is %td; allocate longer rows, and slice them",
                      axis, stride);
    return 0;
}

static int check_array(const Layout *array)
{
    for (int axis = array->ndim - 1; axis >= 0; axis--)
        if (check_axis(array, axis) < 0)
            return -1;
    if (array->address % ALIGNMENT)
        return REFUSE("the array must start at a multiple of 16 bytes, and this view is %zu past "
                      "one; map the whole array, and offset the kernel's coordinates",
                      array->address % ALIGNMENT);
    return 0;
}

static int check_box(const Device *device, const Layout *array, const TensorMapFormat *format)
{
    uint64_t nbytes = array->itemsize;
    for (int axis = 0; axis < array->ndim; axis++) {
        if (format->box[axis] < 1 || format->box[axis] > MAX_BOX_LENGTH)
            return REFUSE("each axis of the box needs 1 to 256 elements, and axis %d has %td", axis,
                          format->box[axis]);
        nbytes *= (uint64_t)format->box[axis];
    }
    ptrdiff_t width = format->box[array->ndim - 1];
    size_t row = (size_t)width * array->itemsize;
    size_t span = format->swizzle >= SWIZZLE_128 ? 128 : (size_t)16 << format->swizzle;
    int most =
        device->limits.major >= 9 ? device->limits.multiprocessor_shared : HOPPER_SHARED_BYTES;
    if (row % ALIGNMENT)
        return REFUSE("the box's last axis must be a multiple of 16 bytes, and its %td elements "
                      "are %zu",
                      width, row);
    if (format->swizzle && row > span)
        return REFUSE("the box's last axis must fit in the swizzle's %zu bytes, and its %td "
                      "elements are %zu",
                      span, width, row);
    if (nbytes > (uint64_t)most)
        return REFUSE("the box must fit in the %d bytes of shared memory, and has %" PRIu64, most,
                      nbytes);
    return 0;
}

static CUtensorMapDataType data_type(char kind, size_t itemsize)
{
    if (kind == 'b')
        return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    switch (itemsize) {
    case 1:
        return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2:
        return kind == 'f' ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4:
        return kind == 'f'   ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32
               : kind == 'i' ? CU_TENSOR_MAP_DATA_TYPE_INT32
                             : CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default:
        return kind == 'f'   ? CU_TENSOR_MAP_DATA_TYPE_FLOAT64
               : kind == 'i' ? CU_TENSOR_MAP_DATA_TYPE_INT64
                             : CU_TENSOR_MAP_DATA_TYPE_UINT64;
    }
}

/* The driver counts axes from the last, and has no stride for that one. */
static CUresult encode(CUtensorMap *map, const Layout *array, const TensorMapFormat *format)
{
    cuuint64_t lengths[MAX_TENSOR_MAP_RANK], strides[MAX_TENSOR_MAP_RANK + 1] = {0};
    cuuint32_t box[MAX_TENSOR_MAP_RANK], steps[MAX_TENSOR_MAP_RANK];
    for (int i = 0, axis = array->ndim - 1; axis >= 0; i++, axis--) {
        lengths[i] = (cuuint64_t)array->shape[axis];
        strides[i] = lengths[i] == 1 ? ALIGNMENT : (cuuint64_t)array->strides[axis];
        box[i] = (cuuint32_t)format->box[axis];
        steps[i] = 1;
    }
    return cu.cuTensorMapEncodeTiled(
        map, data_type(format->kind, array->itemsize), (cuuint32_t)array->ndim,
        (void *)array->address, lengths, strides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
        (CUtensorMapSwizzle)format->swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        format->fills_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                          : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static int explain_refusal(Device *device, const TensorMapFormat *format, CUresult code)
{
    const DeviceLimits *limits = &device->limits;
    bool is_refusal = code == CUDA_ERROR_NOT_SUPPORTED || code == CUDA_ERROR_INVALID_VALUE;
    if (is_refusal && limits->major < 9)
        return fail_with_code(FAIL_NOT_SUPPORTED, code,
                              "tensor maps need an sm_90 GPU, and device %d is sm_%d%d",
                              device->ordinal, limits->major, limits->minor);
    if (is_refusal && format->swizzle > SWIZZLE_128)
        return fail_with_code(FAIL_NOT_SUPPORTED, code,
                              "a swizzle with larger atoms needs a GPU of the sm_100 family, and "
                              "device %d is sm_%d%d",
                              device->ordinal, limits->major, limits->minor);
    return fail_driver(device, code, "cuTensorMapEncodeTiled");
}

int tensor_map_encode(Device *device, const Layout *array, const TensorMapFormat *format,
                      char encoded[TENSOR_MAP_BYTES])
{
    if (format->fills_nan && format->kind != 'f' && format->kind != 'b')
        return REFUSE("fill='nan' needs a floating-point dtype of 16 bits or more");
    CUcontext previous;
    if (check_array(array) < 0 || check_box(device, array, format) < 0 ||
        device_enter(device, &previous) < 0)
        return -1;
    _Alignas(TENSOR_MAP_BYTES) CUtensorMap map = {0};
    CUresult code = encode(&map, array, format);
    int status = code == CUDA_SUCCESS ? 0 : explain_refusal(device, format, code);
    device_leave(device, previous);
    memcpy(encoded, &map, sizeof map);
    return status;
}
