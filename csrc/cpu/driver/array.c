#include "cpu/driver/array.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arena.h"
#include "cpu/driver/api_call.h"
#include "cpu/driver/memory_pool.h"

/* A texture or surface object. It does not keep its array or its memory alive. */
typedef struct {
    Resource resource;
    uint64_t array;         /* its handle; 0 for linear memory */
    uint64_t allocation_id; /* of linear memory */
    Sampler sampler;
} ArrayView;

static const struct {
    CUarray_format format;
    ChannelKind kind;
    uint32_t bytes;
} FORMATS[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, CHANNEL_UNSIGNED, 1},
    {CU_AD_FORMAT_UNSIGNED_INT16, CHANNEL_UNSIGNED, 2},
    {CU_AD_FORMAT_UNSIGNED_INT32, CHANNEL_UNSIGNED, 4},
    {CU_AD_FORMAT_SIGNED_INT8, CHANNEL_SIGNED, 1},
    {CU_AD_FORMAT_SIGNED_INT16, CHANNEL_SIGNED, 2},
    {CU_AD_FORMAT_SIGNED_INT32, CHANNEL_SIGNED, 4},
    {CU_AD_FORMAT_HALF, CHANNEL_FLOAT, 2},
    {CU_AD_FORMAT_FLOAT, CHANNEL_FLOAT, 4},
};

static bool extent_is_allowed(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    if (!shape->Width)
        return false;
    if (shape->Flags & CUDA_ARRAY3D_LAYERED)
        return shape->Width <= MAX_LAYER_SIDE && shape->Height <= MAX_LAYER_SIDE && shape->Depth &&
               shape->Depth <= MAX_LAYERS;
    if (shape->Depth)
        return shape->Height && shape->Width <= MAX_ARRAY_3D && shape->Height <= MAX_ARRAY_3D &&
               shape->Depth <= MAX_ARRAY_3D;
    if (!shape->Height && (shape->Flags & CUDA_ARRAY3D_SURFACE_LDST))
        return shape->Width <= MAX_SURFACE_1D;
    return shape->Width <= MAX_ARRAY_WIDTH && shape->Height <= MAX_ARRAY_HEIGHT;
}

static CUresult describe_texel(CUarray_format format, unsigned channels, TexelGrid *grid)
{
    if (channels != 1 && channels != 2 && channels != 4)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a texel has 1, 2 or 4 channels");
    grid->channels = channels;
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (FORMATS[i].format == format) {
            grid->kind = FORMATS[i].kind;
            grid->channel_bytes = FORMATS[i].bytes;
            return CUDA_SUCCESS;
        }
    }
    return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no array format 0x%x", format);
}

static CUresult describe_grid(const CUDA_ARRAY3D_DESCRIPTOR *shape, TexelGrid *grid)
{
    if (shape->Flags &
        ~(unsigned)(CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_TEXTURE_GATHER | CUDA_ARRAY3D_LAYERED))
        return call_fail(CUDA_ERROR_NOT_SUPPORTED,
                         "the CPU device has no cubemap or sparse arrays");
    if (!extent_is_allowed(shape))
        return call_fail(CUDA_ERROR_INVALID_VALUE,
                         "an array cannot have width %zu, height %zu and depth %zu", shape->Width,
                         shape->Height, shape->Depth);
    bool layered = shape->Flags & CUDA_ARRAY3D_LAYERED;
    *grid = (TexelGrid){.layout = layered ? TEXELS_LAYERED : TEXELS_PLAIN,
                        .dimensions = 1 + (shape->Height > 0) + (shape->Depth > 0 && !layered),
                        .extent = {(uint32_t)shape->Width, shape->Height ? shape->Height : 1,
                                   shape->Depth ? shape->Depth : 1}};
    return describe_texel(shape->Format, shape->NumChannels, grid);
}

static void destroy_array(Resource *resource)
{
    Array *array = (Array *)resource;
    if (array->memory)
        allocation_free(array->memory);
    free(array);
}

CUresult cpu_cuArray3DCreate(CUarray *handle, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    if (!handle || !shape)
        return call_fail_null();
    TexelGrid grid = {0};
    CUresult result = describe_grid(shape, &grid);
    if (result)
        return result;
    size_t size = texel_bytes(&grid) * grid.extent[0] * grid.extent[1] * grid.extent[2];
    pools_make_room(call.context->device, size);
    Array *array = resource_new(sizeof *array, HANDLE_ARRAY, call.context, destroy_array);
    if (!array)
        return call_fail_host_memory();
    array->memory = allocation_new(MEMORY_ARRAY, call.context, size, 0);
    if (!array->memory) {
        resource_close(&array->resource);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    array->grid = grid;
    array->grid.data = allocation_bytes(array->memory);
    array->writable = shape->Flags & CUDA_ARRAY3D_SURFACE_LDST;
    *handle = resource_pointer(array);
    return CUDA_SUCCESS;
}

CUresult cpu_cuArrayDestroy(CUarray handle)
{
    RELEASING_CALL(NEEDS_CONTEXT);
    return resource_destroy(&call, (uintptr_t)handle, HANDLE_ARRAY);
}

static CUresult view_array(const Context *context, const CUDA_RESOURCE_DESC *resource, bool writes,
                           ArrayView *view)
{
    if (resource->resType != CU_RESOURCE_TYPE_ARRAY)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED,
                         "the CPU device has only CUDA arrays, and textures over linear memory");
    const Array *array =
        resource_find_in(context, (uintptr_t)resource->res.array.hArray, HANDLE_ARRAY);
    if (!array)
        return CUDA_ERROR_INVALID_HANDLE;
    if (writes && (!array->writable || array->grid.layout == TEXELS_LAYERED))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the array was not made for plain surfaces");
    view->array = array->resource.handle;
    view->sampler.grid = array->grid;
    return CUDA_SUCCESS;
}

static CUresult view_linear_memory(const Context *context, const CUDA_RESOURCE_DESC *resource,
                                   ArrayView *view)
{
    uint64_t address = resource->res.linear.devPtr, size = resource->res.linear.sizeInBytes;
    TexelGrid *grid = &view->sampler.grid;
    *grid = (TexelGrid){.data = (unsigned char *)(uintptr_t)address,
                        .layout = TEXELS_LINEAR,
                        .dimensions = 1,
                        .extent = {1, 1, 1}};
    Allocation *memory;
    CUresult result = allocation_check_range(address, size, &memory);
    if (!result)
        result =
            describe_texel(resource->res.linear.format, resource->res.linear.numChannels, grid);
    if (result)
        return result;
    uint64_t count = size >> __builtin_ctzll(texel_bytes(grid));
    if (!count || count > MAX_LINEAR_TEXELS || address % TEXTURE_ALIGNMENT ||
        !allocation_is_visible(memory, context))
        return call_fail(CUDA_ERROR_INVALID_VALUE,
                         "the %" PRIu64 " bytes at 0x%" PRIx64 " cannot be a texture", size,
                         address);
    grid->extent[0] = (uint32_t)count;
    view->allocation_id = memory->id;
    return CUDA_SUCCESS;
}

static CUresult create_view(Context *context, HandleKind kind, ArrayView wanted,
                            unsigned long long *handle)
{
    if (!handle)
        return call_fail_null();
    ArrayView *view = resource_new(sizeof *view, kind, context, resource_free);
    if (!view)
        return call_fail_host_memory();
    view->array = wanted.array;
    view->allocation_id = wanted.allocation_id;
    view->sampler = wanted.sampler;
    *handle = view->resource.handle;
    return CUDA_SUCCESS;
}

static CUresult describe_sampler(const CUDA_TEXTURE_DESC *texture, Sampler *sampler)
{
    static const AddressMode MODES[] = {[CU_TR_ADDRESS_MODE_WRAP] = ADDRESS_WRAP,
                                        [CU_TR_ADDRESS_MODE_CLAMP] = ADDRESS_CLAMP,
                                        [CU_TR_ADDRESS_MODE_MIRROR] = ADDRESS_MIRROR,
                                        [CU_TR_ADDRESS_MODE_BORDER] = ADDRESS_BORDER};
    if (texture->flags & CU_TRSF_SRGB)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no sRGB textures");
    const TexelGrid *grid = &sampler->grid;
    sampler->linear = texture->filterMode == CU_TR_FILTER_MODE_LINEAR;
    sampler->normalised = texture->flags & CU_TRSF_NORMALIZED_COORDINATES;
    sampler->gives_integers =
        grid->kind != CHANNEL_FLOAT &&
        (grid->channel_bytes == 4 || (texture->flags & CU_TRSF_READ_AS_INTEGER));
    if (texture->filterMode > CU_TR_FILTER_MODE_LINEAR ||
        (sampler->linear && sampler->gives_integers))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "this filter does not suit these texels");
    for (int axis = 0; axis < 3; axis++) {
        if (texture->addressMode[axis] > CU_TR_ADDRESS_MODE_BORDER)
            return call_fail(CUDA_ERROR_INVALID_VALUE, "not an address mode");
        AddressMode mode = MODES[texture->addressMode[axis]];
        /* Wrapping and mirroring need normalised coordinates. */
        sampler->address[axis] =
            sampler->normalised || mode == ADDRESS_BORDER ? mode : ADDRESS_CLAMP;
    }
    for (int channel = 0; channel < 4; channel++)
        if (texture->borderColor[channel] != 0)
            return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no border colours");
    return CUDA_SUCCESS;
}

CUresult cpu_cuTexObjectCreate(CUtexObject *handle, const CUDA_RESOURCE_DESC *resource,
                               const CUDA_TEXTURE_DESC *texture,
                               const CUDA_RESOURCE_VIEW_DESC *view)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    if (!resource || !texture)
        return call_fail_null();
    if (view)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no resource views");
    ArrayView wanted = {0};
    CUresult result = resource->resType == CU_RESOURCE_TYPE_LINEAR
                          ? view_linear_memory(call.context, resource, &wanted)
                          : view_array(call.context, resource, false, &wanted);
    if (!result)
        result = describe_sampler(texture, &wanted.sampler);
    return result ? result : create_view(call.context, HANDLE_TEXTURE, wanted, handle);
}

CUresult cpu_cuSurfObjectCreate(CUsurfObject *handle, const CUDA_RESOURCE_DESC *resource)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    ArrayView wanted = {0};
    CUresult result = call_check(&call, resource);
    if (!result)
        result = view_array(call.context, resource, true, &wanted);
    return result ? result : create_view(call.context, HANDLE_SURFACE, wanted, handle);
}

CUresult cpu_cuTexObjectDestroy(CUtexObject handle)
{
    RELEASING_CALL(NEEDS_CONTEXT);
    return resource_destroy(&call, handle, HANDLE_TEXTURE);
}

CUresult cpu_cuSurfObjectDestroy(CUsurfObject handle)
{
    RELEASING_CALL(NEEDS_CONTEXT);
    return resource_destroy(&call, handle, HANDLE_SURFACE);
}

int array_view_find(const Context *context, uint64_t handle, bool surface, Sampler *sampler)
{
    const ArrayView *view =
        resource_find_in(context, handle, surface ? HANDLE_SURFACE : HANDLE_TEXTURE);
    if (!view || (view->array ? !resource_find_in(context, view->array, HANDLE_ARRAY)
                              : allocation_check_usable((uintptr_t)view->sampler.grid.data,
                                                        view->allocation_id, "texture fetch")))
        return -1;
    *sampler = view->sampler;
    return 0;
}
