#include "runtime/texture.h"

#include <string.h>

#include "runtime/memory/holds.h"
#include "runtime/order/commands.h"

static void free_handles(Resource *resource)
{
    Texture *texture = (Texture *)resource;
    if (texture->has_handle && texture->format.is_surface)
        cu.cuSurfObjectDestroy(texture->handle);
    else if (texture->has_handle)
        cu.cuTexObjectDestroy(texture->handle);
    if (texture->array) {
        void *paused = blocking_begin();
        cu.cuArrayDestroy(texture->array);
        blocking_end(paused);
    }
}

static void free_members(Resource *resource)
{
    (void)resource;
    runtime.texture_count--;
}

static const ResourceType TEXTURE = {.free_handles = free_handles, .free_members = free_members};

static bool is_texture(const Resource *resource)
{
    return resource && resource->type == &TEXTURE;
}

/* Not counting the layers. */
static int count_axes(const TextureFormat *format)
{
    return 1 + (format->height > 0) + (format->depth > 0 && format->kind != TEXTURE_LAYERED);
}

/* The attributes for the height, and for the depth or the layers, follow this one. */
static CUdevice_attribute width_attribute(const TextureFormat *format)
{
    static const CUdevice_attribute OF_TEXTURES[][3] = {
        [TEXTURE_ARRAY] = {CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH,
                           CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH,
                           CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH},
        [TEXTURE_BUFFER] = {CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH},
        [TEXTURE_LAYERED] = {CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH,
                             CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH},
    };
    static const CUdevice_attribute OF_SURFACES[] = {CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH,
                                                     CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH,
                                                     CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH};
    return (format->is_surface ? OF_SURFACES : OF_TEXTURES[format->kind])[count_axes(format) - 1];
}

static int check_size(Device *device, const TextureFormat *format)
{
    static const char *const KINDS[] = {[TEXTURE_ARRAY] = "texture",
                                        [TEXTURE_BUFFER] = "buffer texture",
                                        [TEXTURE_LAYERED] = "layered texture"};
    const char *const axes[] = {"width", "height",
                                format->kind == TEXTURE_LAYERED ? "number of layers" : "depth"};
    const size_t size[] = {format->width, format->height, format->depth};
    CUdevice_attribute attribute = width_attribute(format);
    for (int axis = 0; axis < 3; axis++) {
        int limit = 0;
        if (size[axis] &&
            DRIVER(device, cuDeviceGetAttribute, &limit, attribute++, device->handle) < 0)
            return -1;
        if (size[axis] > (size_t)limit)
            return fail(FAIL_VALUE, "a %d-D %s can have a %s of at most %d on this device, not %zu",
                        count_axes(format), format->is_surface ? "surface" : KINDS[format->kind],
                        axes[axis], limit, size[axis]);
    }
    return 0;
}

static int check_alignment(Device *device, uintptr_t address)
{
    int alignment = 0;
    if (DRIVER(device, cuDeviceGetAttribute, &alignment, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT,
               device->handle) < 0)
        return -1;
    size_t excess = address & ((size_t)alignment - 1);
    if (!excess)
        return 0;
    return fail(FAIL_VALUE,
                "a buffer texture needs an address aligned to %d bytes, and the array is "
                "misaligned by %zu; start the view %zu bytes later, or "
                "pass a copy from to_device(array)",
                alignment, excess, (size_t)alignment - excess);
}

static CUDA_ARRAY3D_DESCRIPTOR describe_array(const TextureFormat *format)
{
    /* By the bytes of a channel. */
    static const CUarray_format UNSIGNED[] = {[1] = CU_AD_FORMAT_UNSIGNED_INT8,
                                              [2] = CU_AD_FORMAT_UNSIGNED_INT16,
                                              [4] = CU_AD_FORMAT_UNSIGNED_INT32};
    static const CUarray_format SIGNED[] = {[1] = CU_AD_FORMAT_SIGNED_INT8,
                                            [2] = CU_AD_FORMAT_SIGNED_INT16,
                                            [4] = CU_AD_FORMAT_SIGNED_INT32};
    static const CUarray_format FLOAT[] = {[2] = CU_AD_FORMAT_HALF, [4] = CU_AD_FORMAT_FLOAT};
    const CUarray_format *formats = format->channel_kind == 'f'   ? FLOAT
                                    : format->channel_kind == 'i' ? SIGNED
                                                                  : UNSIGNED;
    return (CUDA_ARRAY3D_DESCRIPTOR){
        .Width = format->width,
        .Height = format->height,
        .Depth = format->depth,
        .Format = formats[format->channel_bytes],
        .NumChannels = format->channels,
        .Flags = (format->is_surface ? CUDA_ARRAY3D_SURFACE_LDST : 0) |
                 (format->kind == TEXTURE_LAYERED ? CUDA_ARRAY3D_LAYERED : 0),
    };
}

static CUDA_TEXTURE_DESC describe_sampling(const TextureFormat *format)
{
    static const CUaddress_mode MODES[] = {
        [ADDRESS_WRAP] = CU_TR_ADDRESS_MODE_WRAP,
        [ADDRESS_CLAMP] = CU_TR_ADDRESS_MODE_CLAMP,
        [ADDRESS_MIRROR] = CU_TR_ADDRESS_MODE_MIRROR,
        [ADDRESS_BORDER] = CU_TR_ADDRESS_MODE_BORDER,
    };
    return (CUDA_TEXTURE_DESC){
        .addressMode = {MODES[format->address[0]], MODES[format->address[1]],
                        MODES[format->address[2]]},
        .filterMode = format->linear ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT,
        .flags = (format->normalized ? CU_TRSF_NORMALIZED_COORDINATES : 0) |
                 (format->gives_floats ? 0 : CU_TRSF_READ_AS_INTEGER),
    };
}

static int create_array(Texture *texture, CUDA_RESOURCE_DESC *source)
{
    Device *device = texture->base.device;
    CUDA_ARRAY3D_DESCRIPTOR size = describe_array(&texture->format);
    CUarray array = NULL;
    CUresult code = cu.cuArray3DCreate(&array, &size);
    if (code == CUDA_ERROR_OUT_OF_MEMORY) {
        if (storage_trim(device) < 0)
            return -1;
        code = cu.cuArray3DCreate(&array, &size);
    }
    if (check_driver(device, code, "allocating a texture") < 0)
        return -1;
    texture->array = array;
    source->resType = CU_RESOURCE_TYPE_ARRAY;
    source->res.array.hArray = array;
    return 0;
}

static int hold_memory(Texture *texture, const Region *texels, CUDA_RESOURCE_DESC *source)
{
    const TextureFormat *format = &texture->format;
    if (resource_check_not_stale(texels->resource) < 0 ||
        check_alignment(texture->base.device, texels->layout.address) < 0 ||
        holds_set_base(&texture->base, texels->resource) < 0)
        return -1;
    resource_outlive_call(texels->resource);
    source->resType = CU_RESOURCE_TYPE_LINEAR;
    source->res.linear.devPtr = texels->layout.address;
    source->res.linear.format = describe_array(format).Format;
    source->res.linear.numChannels = format->channels;
    source->res.linear.sizeInBytes = format->width * format->channels * format->channel_bytes;
    return 0;
}

static int create_handles(Texture *texture, const Region *texels)
{
    Device *device = texture->base.device;
    const TextureFormat *format = &texture->format;
    CUDA_TEXTURE_DESC sampling = describe_sampling(format);
    CUDA_RESOURCE_DESC source;
    memset(&source, 0, sizeof source); /* all of the union */
    if ((format->kind == TEXTURE_BUFFER ? hold_memory(texture, texels, &source)
                                        : create_array(texture, &source)) < 0)
        return -1;
    int status = format->is_surface ? DRIVER(device, cuSurfObjectCreate, &texture->handle, &source)
                                    : DRIVER(device, cuTexObjectCreate, &texture->handle, &source,
                                             &sampling, NULL);
    texture->has_handle = status == 0;
    return status;
}

Texture *texture_create(Device *device, const TextureFormat *format, const Region *texels)
{
    CUcontext previous;
    if (check_size(device, format) < 0 || device_enter(device, &previous) < 0)
        return NULL;
    Texture *texture = resource_new(sizeof *texture, &TEXTURE, device);
    if (texture) {
        runtime.texture_count++;
        texture->format = *format;
        if (create_handles(texture, texels) < 0) {
            resource_release(&texture->base);
            texture = NULL;
        }
    }
    device_leave(device, previous);
    return texture;
}

Resource *texture_memory(const Texture *texture)
{
    return pointer_map_find(&texture->base.holds, BASE_PLACE)->target;
}

int texture_copy(Texture *texture, const Region *packed, Stream *stream, bool reads)
{
    const TextureFormat *format = &texture->format;
    CUDA_MEMCPY3D copy = {
        .WidthInBytes = format->width * format->channels * format->channel_bytes,
        .Height = format->height ? format->height : 1,
        .Depth = format->depth ? format->depth : 1,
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

/* A GPU lets a first axis of length 1 be left out only of a 2-D texture and of a 3-D surface. */
static unsigned readings_of(const TextureFormat *format)
{
    static const unsigned KINDS[] = {[TEXTURE_ARRAY] = READS_ARRAY,
                                     [TEXTURE_BUFFER] = READS_BUFFER,
                                     [TEXTURE_LAYERED] = READS_LAYERS};
    unsigned axes = 1U << (count_axes(format) - 1);
    if (format->is_surface ? format->depth == 1 : format->height == 1 && !format->depth)
        axes |= axes >> 1;
    unsigned result = format->is_surface     ? READS_SURFACE
                      : format->gives_floats ? READS_FLOATS
                                             : READS_INTEGERS;
    return axes << (result + KINDS[format->kind]);
}

void texture_consider(const Resource *resource, TextureSearch *search)
{
    if (!is_texture(resource) || search->suits)
        return;
    const Texture *texture = (const Texture *)resource;
    search->suits = readings_of(&texture->format) & search->readings;
    if (search->found && !search->suits)
        return;
    search->found = true;
    search->handle = texture->handle;
    search->format = texture->format;
}

typedef struct {
    TextureSearch *search;
    uint64_t visit;
    Resource *pending; /* linked by `next`, which is free while a resource has references */
} Walk;

/* What lies in a texture's memory is texels to a kernel, and not handles. */
static bool may_store_handles(const Resource *resource)
{
    return resource && resource->holds.count && !is_texture(resource);
}

static void visit_hold(Walk *walk, Resource *target, SearchDepth depth)
{
    if (depth & SEARCH_STORED)
        texture_consider(target, walk->search);
    if (depth & SEARCH_BEHIND && may_store_handles(target) && target->visit != walk->visit) {
        target->visit = walk->visit;
        target->next = walk->pending;
        walk->pending = target;
    }
}

static void visit_holds(Walk *walk, const PointerMap *holds, uintptr_t start, uintptr_t end,
                        SearchDepth depth)
{
    if (end - start == 1) {
        const Hold *hold = pointer_map_find(holds, start);
        if (hold)
            visit_hold(walk, hold->target, depth);
        return;
    }
    for (size_t slot = 0; slot < holds->capacity && !walk->search->suits; slot++) {
        const Hold *hold = &holds->slots[slot];
        if (hold->target && hold->address >= start && hold->address < end &&
            !(hold->address & FORMER_PLACES))
            visit_hold(walk, hold->target, depth);
    }
}

void textures_search(Resource *holder, uintptr_t start, uintptr_t end, SearchDepth depth,
                     TextureSearch *search)
{
    if (!may_store_handles(holder))
        return;
    Walk walk = {search, resource_new_visit(), NULL};
    visit_holds(&walk, &holder->holds, start, end, depth);
    while (walk.pending) {
        const Resource *next = walk.pending;
        walk.pending = next->next;
        visit_holds(&walk, &next->holds, 0, UINTPTR_MAX, SEARCH_ALL);
    }
}

bool leads_to_texture(Resource *resource)
{
    if (!may_store_handles(resource))
        return is_texture(resource);
    TextureSearch search = {.readings = ~0U};
    textures_search(resource, 0, UINTPTR_MAX, SEARCH_ALL, &search);
    return search.found;
}
