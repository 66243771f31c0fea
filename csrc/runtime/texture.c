#include "runtime/texture.h"

#include "runtime/work.h"

static bool is_surface(const TextureFormat *format)
{
    return format->array.Flags & CUDA_ARRAY3D_SURFACE_LDST;
}

static void free_handles(Resource *resource)
{
    Texture *texture = (Texture *)resource;
    if (texture->has_handle && is_surface(&texture->format))
        cu.cuSurfObjectDestroy(texture->handle);
    else if (texture->has_handle)
        cu.cuTexObjectDestroy(texture->handle);
    if (texture->array) {
        void *unlocked = host_unlock();
        cu.cuArrayDestroy(texture->array);
        host_lock(unlocked);
    }
}

static const ResourceType TEXTURE = {.free_handles = free_handles};

static int check_size(Device *device, const TextureFormat *format)
{
    /* For one to three dimensions, the width's attribute; those of the height and depth
     * follow it. */
    static const CUdevice_attribute WIDTHS[2][3] = {
        {CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH,
         CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH},
        {CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH,
         CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH},
    };
    static const char *const AXES[] = {"width", "height", "depth"};
    const size_t size[] = {format->array.Width, format->array.Height, format->array.Depth};
    int ndim = size[2] ? 3 : size[1] ? 2 : 1;
    for (int axis = 0; axis < ndim; axis++) {
        int limit = 0;
        if (DRIVER(device, cuDeviceGetAttribute, &limit,
                   WIDTHS[is_surface(format)][ndim - 1] + axis, device->handle) < 0)
            return -1;
        if (size[axis] > (size_t)limit)
            return fail(FAIL_VALUE, "a %d-D %s can have a %s of at most %d on this device, not %zu",
                        ndim, is_surface(format) ? "surface" : "texture", AXES[axis], limit,
                        size[axis]);
    }
    return 0;
}

static int create_handles(Texture *texture)
{
    Device *device = texture->base.device;
    const TextureFormat *format = &texture->format;
    CUarray array = NULL;
    CUresult code = cu.cuArray3DCreate(&array, &format->array);
    if (code == CUDA_ERROR_OUT_OF_MEMORY) {
        if (storage_trim(device) < 0)
            return -1;
        code = cu.cuArray3DCreate(&array, &format->array);
    }
    if (check_driver(device, code, "allocating a texture") < 0)
        return -1;
    texture->array = array;
    CUDA_RESOURCE_DESC source = {.resType = CU_RESOURCE_TYPE_ARRAY, .res.array.hArray = array};
    int status = is_surface(format) ? DRIVER(device, cuSurfObjectCreate, &texture->handle, &source)
                                    : DRIVER(device, cuTexObjectCreate, &texture->handle, &source,
                                             &format->sampling, NULL);
    texture->has_handle = status == 0;
    return status;
}

Texture *texture_create(Device *device, const TextureFormat *format)
{
    CUcontext previous;
    if (check_size(device, format) < 0 || device_enter(device, &previous) < 0)
        return NULL;
    Texture *texture = resource_new(sizeof *texture, &TEXTURE, device);
    if (texture) {
        texture->format = *format;
        if (create_handles(texture) < 0) {
            resource_release(&texture->base);
            texture = NULL;
        }
    }
    device_leave(device, previous);
    return texture;
}

static int copy_texels(Texture *texture, const View *packed, Stream *stream, bool reads)
{
    const CUDA_ARRAY3D_DESCRIPTOR *size = &texture->format.array;
    CUDA_MEMCPY3D copy = {
        .WidthInBytes = size->Width * texture->format.texel_bytes,
        .Height = size->Height ? size->Height : 1,
        .Depth = size->Depth ? size->Depth : 1,
    };
    if (reads) {
        copy.srcMemoryType = CU_MEMORYTYPE_ARRAY;
        copy.srcArray = texture->array;
        copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
        copy.dstDevice = packed->layout.address;
        copy.dstPitch = copy.WidthInBytes;
        copy.dstHeight = copy.Height;
    } else {
        copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
        copy.dstArray = texture->array;
        copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
        copy.srcDevice = packed->layout.address;
        copy.srcPitch = copy.WidthInBytes;
        copy.srcHeight = copy.Height;
    }
    Work work;
    work_init(&work);
    work.host_reads = reads;
    int status = work_add(&work, &texture->base) < 0 ? -1 : work_add(&work, packed->resource);
    if (status == 0)
        status = work_begin(&work, texture->base.device, stream);
    if (status == 0)
        status = check_driver(work.device, work_copy_3d(&work, &copy), "copying a texture");
    return work_end(&work, status);
}

int texture_write(Texture *texture, const View *packed, Stream *stream)
{
    return copy_texels(texture, packed, stream, false);
}

int texture_read(Texture *texture, const View *packed, Stream *stream)
{
    return copy_texels(texture, packed, stream, true);
}
