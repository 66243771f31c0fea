#include "python/types/texture_format.h"

#include "python/keywords.h"

const char *const TEXTURE_KIND_NAMES[] = {"array", "buffer", "layered", NULL};
/* The second is by AddressMode. */
static const char *const FILTERS[] = {"point", "linear", NULL};
static const char *const ADDRESSES[] = {"wrap", "clamp", "mirror", "border", NULL};

/* One name for all axes, or a tuple in the order x, y, z, after whose end they clamp. */
static int parse_addresses(PyObject *given, bool may_repeat, AddressMode modes[3])
{
    bool each = given && PyTuple_Check(given);
    if (each && (PyTuple_GET_SIZE(given) < 1 || PyTuple_GET_SIZE(given) > 3))
        return raise_error(PyExc_ValueError, "address takes 1 to 3 modes, for x, y and z, not %R",
                           given);
    for (int axis = 0; axis < 3; axis++) {
        PyObject *name = !each                            ? given
                         : axis < PyTuple_GET_SIZE(given) ? PyTuple_GET_ITEM(given, axis)
                                                          : NULL;
        int mode = name ? parse_choice(name, "address", ADDRESSES) : ADDRESS_CLAMP;
        if (mode < 0)
            return -1;
        if (!may_repeat && (mode == ADDRESS_WRAP || mode == ADDRESS_MIRROR))
            return raise_error(PyExc_ValueError,
                               "address=%R needs normalized=True; otherwise a GPU clamps", name);
        modes[axis] = (AddressMode)mode;
    }
    return 0;
}

/* A GPU ignores all of these for linear memory. */
static int check_unsampled(const TextureFormat *format, bool has_address)
{
    const char *keyword = format->linear       ? "filter='linear'"
                          : format->normalized ? "normalized=True"
                          : has_address && format->address[0] != ADDRESS_BORDER
                              ? "an address= other than 'border'"
                              : NULL;
    if (!keyword)
        return 0;
    return raise_error(PyExc_ValueError,
                       "kind='buffer' cannot have %s: tex1Dfetch reads one texel by its index, and "
                       "zero past the ends; leave it out, or use kind='array' and tex1D",
                       keyword);
}

int texture_format_parse(TextureFormat *format, const TextureKeywords *given)
{
    int kind = given->kind ? parse_choice(given->kind, "kind", TEXTURE_KIND_NAMES) : TEXTURE_ARRAY;
    int filter = kind >= 0 && given->filter ? parse_choice(given->filter, "filter", FILTERS) : 0;
    if (kind < 0 || filter < 0)
        return -1;
    *format = (TextureFormat){.kind = (TextureKind)kind,
                              .linear = filter > 0,
                              .normalized = given->normalized,
                              .gives_floats = given->as_float};
    /* Advice to normalise the coordinates would not help a buffer texture. */
    bool may_repeat = given->normalized || kind == TEXTURE_BUFFER;
    if (parse_addresses(given->address, may_repeat, format->address) < 0)
        return -1;
    return kind == TEXTURE_BUFFER ? check_unsampled(format, given->address != NULL) : 0;
}

static int check_channel_dtype(PyArray_Descr *dtype)
{
    bool is_integer = PyTypeNum_ISINTEGER(dtype->type_num);
    if (dtype->type_num == NPY_FLOAT || dtype->type_num == NPY_HALF ||
        (is_integer && dtype_size(dtype) <= 4))
        return 0;
    const char *advice =
        dtype->kind == 'c' || dtype_is_struct(dtype)
            ? "if its parts are, give array[..., None].view(part) and their number as channels="
        : is_integer || dtype->kind == 'b' ? "if the values fit, use cx.to_device(array, 'int32')"
                                           : "convert numbers with cx.to_device(array, 'float32')";
    return raise_error(PyExc_TypeError,
                       "a texel is float32, float16 or an integer of up to 32 bits, not %S; %s",
                       dtype, advice);
}

static int describe_channel(TextureFormat *format, PyArray_Descr *dtype)
{
    format->channel_kind = dtype->kind;
    format->channel_bytes = dtype_size(dtype);
    bool can_scale = format->channel_bytes < 4;
    if (dtype->kind == 'f')
        format->gives_floats = true;
    else if (format->gives_floats && !can_scale)
        return raise_error(PyExc_ValueError,
                           "as_float=True scales integers of 8 or 16 bits, not %S; convert them "
                           "with cx.to_device(array, 'float32'), and divide in the kernel",
                           dtype);
    if (format->gives_floats || !format->linear)
        return 0;
    return raise_error(PyExc_ValueError,
                       "filter='linear' needs floating-point texels, not %S; convert them with "
                       "cx.to_device(array, 'float32')%s",
                       dtype, can_scale ? ", or have them scaled with as_float=True" : "");
}

static int describe_size(TextureFormat *format, BufferObject *texels)
{
    static const struct {
        int fewest, most;
        const char *rule;
    } RANKS[] = {
        [TEXTURE_ARRAY] = {1, 3, "a texture needs 1 to 3 dimensions"},
        [TEXTURE_BUFFER] = {1, LAYOUT_MAX_DIMS, "a buffer texture needs 1 or more dimensions"},
        [TEXTURE_LAYERED] = {2, 3, "a layered texture needs the layers and 1 or 2 more dimensions"},
    };
    const ptrdiff_t *shape = texels->layout.shape;
    bool has_channels = format->channels > 1, is_layered = format->kind == TEXTURE_LAYERED;
    int ndim = texels->layout.ndim - has_channels;
    if (ndim < RANKS[format->kind].fewest || ndim > RANKS[format->kind].most ||
        texels->nbytes == 0 || (has_channels && shape[ndim] != format->channels))
        return raise_about(buffer_type_text(texels), PyExc_ValueError, "%s that are not empty%s",
                           RANKS[format->kind].rule,
                           has_channels ? ", and then a last one as long as `channels`" : "");
    if (format->kind == TEXTURE_BUFFER) {
        format->width = layout_count(&texels->layout) / format->channels;
        return 0;
    }
    int axes = ndim - is_layered;
    format->width = (size_t)shape[ndim - 1];
    format->height = axes > 1 ? (size_t)shape[ndim - 2] : 0;
    format->depth = axes > 2 || is_layered ? (size_t)shape[0] : 0;
    for (int axis = axes; axis < 3; axis++)
        format->address[axis] = ADDRESS_CLAMP;
    return 0;
}

int texture_format_describe(TextureFormat *format, BufferObject *texels, Py_ssize_t channels)
{
    if (channels != 1 && channels != 2 && channels != 4)
        return raise_error(PyExc_ValueError, "channels must be 1, 2 or 4, not %zd", channels);
    format->channels = (unsigned)channels;
    if (check_channel_dtype(texels->dtype) < 0 || describe_size(format, texels) < 0)
        return -1;
    return describe_channel(format, texels->dtype);
}
