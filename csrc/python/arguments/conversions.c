#include "python/arguments/conversions.h"

#include "python/arguments/scalar.h"
#include "python/glue.h"

/* A smaller upload goes into the stream with no wait. */
enum { LARGE_BYTES = 64 << 10 };

static bool find_format(NumberFormat *format, const PyArray_Descr *dtype)
{
    bool is_bfloat16 = dtype_is_bfloat16(dtype);
    format->size = dtype_size(dtype);
    format->kind = is_bfloat16          ? NUMBER_BFLOAT16
                   : dtype->kind == 'b' ? NUMBER_BOOL
                   : dtype->kind == 'i' ? NUMBER_SIGNED
                   : dtype->kind == 'u' ? NUMBER_UNSIGNED
                   : dtype->kind == 'f' ? NUMBER_FLOAT
                                        : NUMBER_COMPLEX;
    if (is_bfloat16)
        return true;
    Form form = dtype_declaration(dtype).form;
    return dtype_is_number(dtype) && dtype->type_num != NPY_LONGDOUBLE &&
           dtype->type_num != NPY_CLONGDOUBLE && !PyDataType_HASFIELDS(dtype) &&
           !is_declared_handle(dtype) && (form == FORM_PLAIN || form == FORM_INTEGER);
}

static Rank rank_of(NumberFormat format)
{
    return format.kind == NUMBER_BOOL       ? RANK_BOOL
           : format.kind <= NUMBER_UNSIGNED ? RANK_INTEGER
           : format.kind == NUMBER_COMPLEX  ? RANK_COMPLEX
                                            : RANK_REAL;
}

/* Whether astype() rounds once, and has nothing to say of the values that the runtime takes. */
static int is_like_astype(NumberFormat from, NumberFormat to)
{
    if (from.kind == NUMBER_COMPLEX && to.kind != NUMBER_COMPLEX)
        return false;
    if (to.kind == NUMBER_BFLOAT16 && (from.kind != NUMBER_FLOAT || from.size != 4))
        return false;
    PyObject *ignores = glue_ignores_underflow();
    int status = ignores ? ignores == Py_True : -1;
    Py_XDECREF(ignores);
    return status;
}

int plan_conversion(ConvertedArray *plan, PyArrayObject *array, PyArray_Descr *dtype,
                    ConversionUse use)
{
    PyArray_Descr *own = PyArray_DESCR(array);
    NumberFormat host, device;
    if ((size_t)PyArray_SIZE(array) * dtype_size(dtype) <= LARGE_BYTES ||
        !find_format(&host, own) || !find_format(&device, dtype) ||
        (host.kind == device.kind && host.size == device.size))
        return false;
    bool swaps = !PyArray_ISNBO(own->byteorder);
    plan->layout = array_layout(array, &plan->dimensions);
    plan->swap = swaps ? host.size / (host.kind == NUMBER_COMPLEX ? 2 : 1) : 0;
    if (plan->layout.itemsize != host.size || (swaps && host.kind == NUMBER_BFLOAT16))
        return false;
    NumberFormat from = use == CONVERTS_DOWNLOAD ? device : host;
    NumberFormat to = use == CONVERTS_DOWNLOAD ? host : device;
    plan->conversion = (Conversion){from, to, use == CONVERTS_LIKE_ASTYPE};
    return use == CONVERTS_LIKE_ASTYPE ? is_like_astype(from, to) : rank_of(from) <= rank_of(to);
}
