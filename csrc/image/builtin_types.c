/* The types that are known by name alone: those of C, CUDA and Rust. */
#include "image/bytes.h"
#include "image/types.h"

static const struct scalar {
    const char *name;
    enum image_type_kind kind;
    unsigned size;
    const char *vector_stem;
    const char *typedefs;
} SCALARS[] = {
    {"void", IMAGE_TYPE_VOID, 0, NULL, "c_void"},
    {"bool", IMAGE_TYPE_BOOL, 1, NULL, "_Bool"},
    {"char", PLAIN_CHAR_KIND, 1, NULL, ""},
    {"signed char", IMAGE_TYPE_INT, 1, "char", "int8_t int_least8_t i8"},
    {"unsigned char", IMAGE_TYPE_UINT, 1, "uchar", "uint8_t uint_least8_t uchar u8"},
    {"short", IMAGE_TYPE_INT, 2, "short", "int16_t int_least16_t i16"},
    {"unsigned short", IMAGE_TYPE_UINT, 2, "ushort", "uint16_t uint_least16_t ushort u16"},
    {"int", IMAGE_TYPE_INT, 4, "int", "int32_t int_least32_t i32"},
    {"unsigned int", IMAGE_TYPE_UINT, 4, "uint", "uint32_t uint_least32_t uint u32"},
    {"long", IMAGE_TYPE_INT, 8, "long",
     "int64_t int_least64_t intmax_t intptr_t ptrdiff_t ssize_t i64 isize"},
    {"unsigned long", IMAGE_TYPE_UINT, 8, "ulong",
     "uint64_t uint_least64_t uintmax_t uintptr_t size_t ulong u64 usize"},
    {"long long", IMAGE_TYPE_INT, 8, "longlong", ""},
    {"unsigned long long", IMAGE_TYPE_UINT, 8, "ulonglong",
     "cudaTextureObject_t cudaSurfaceObject_t"},
    {"__int128", IMAGE_TYPE_INT, 16, NULL, "__int128_t i128"},
    {"unsigned __int128", IMAGE_TYPE_UINT, 16, NULL, "__uint128_t u128"},
    {"float", IMAGE_TYPE_FLOAT, 4, "float", "f32"},
    {"double", IMAGE_TYPE_FLOAT, 8, "double", "f64"},
    {"_Float16", IMAGE_TYPE_FLOAT, 2, NULL, ""},
    {"wchar_t", IMAGE_TYPE_INT, 4, NULL, ""},
    {"char8_t", IMAGE_TYPE_UINT, 1, NULL, ""},
    {"char16_t", IMAGE_TYPE_UINT, 2, NULL, ""},
    {"char32_t", IMAGE_TYPE_UINT, 4, NULL, ""},
};

static const struct alias {
    const char *target;
    const char *typedefs;
} ALIASES[] = {
    {"__half", "half __nv_half nv_half f16"}, {"__half2", "half2 __nv_half2 nv_half2"},
    {"__nv_bfloat16", "nv_bfloat16 bf16"},    {"__nv_bfloat162", "nv_bfloat162"},
    {"float2", "cuFloatComplex cuComplex"},   {"double2", "cuDoubleComplex"},
    {"cudaTextureObject_t", "CUtexObject"},   {"cudaSurfaceObject_t", "CUsurfObject"},
};

static const char *const LANES[] = {"x", "y", "z", "w"};
static const char *const BITS[] = {"__x"};
static const char *const PARTS[] = {"real", "imag"};

/* A struct of `count` members of one type. */
struct record {
    const char *name;
    const char *element;
    const char *const *members;
    unsigned count;
    unsigned align;
};

static const struct record RECORDS[] = {
    {"__half", "unsigned short", BITS, 1, 2},
    {"__nv_bfloat16", "unsigned short", BITS, 1, 2},
    {"__half2", "__half", LANES, 2, 4},
    {"__nv_bfloat162", "__nv_bfloat16", LANES, 2, 4},
    {"__nv_fp8_e4m3", "unsigned char", BITS, 1, 1},
    {"__nv_fp8_e5m2", "unsigned char", BITS, 1, 1},
    {"dim3", "unsigned int", LANES, 3, 4},
};

static image_type_id add_record(struct image *image, const struct record *record)
{
    image_type_id element = image_named_type(image, record->element, false);
    if (!element)
        return 0;
    uint64_t size = image_type(image, element)->size;
    image_type_id id = image_add_type(image, IMAGE_TYPE_STRUCT, record->name, size * record->count);
    if (!id)
        return 0;
    image_type(image, id)->align = record->align;
    for (unsigned i = 0; i < record->count; i++) {
        struct image_member *member = LIST_APPEND(&image->arena, image_type(image, id)->members);
        if (!member)
            return 0;
        *member = (struct image_member){record->members[i], element, i * size, 0, 0, false};
    }
    return id;
}

static bool describe_vector(const char *name, const struct scalar *scalar, struct record *record)
{
    if (!scalar->vector_stem || !starts_with(name, scalar->vector_stem))
        return false;
    const char *rest = name + strlen(scalar->vector_stem);
    if (*rest < '1' || *rest > '4')
        return false;
    unsigned count = (unsigned)(*rest - '0');
    unsigned align = count == 3 ? scalar->size : count * scalar->size;
    if (align == 32 && strcmp(rest, "4_32a") != 0) {
        if (rest[1] && strcmp(rest, "4_16a") != 0)
            return false;
        align = 16;
    } else if (align != 32 && rest[1]) {
        return false;
    }
    *record = (struct record){name, scalar->name, LANES, count, align};
    return true;
}

static bool describe_complex(const char *name, struct record *record)
{
    const char *rest = strstr(name, "complex<");
    bool is_standard = starts_with(name, "std::");
    if (!rest || memchr(name, '<', (size_t)(rest - name)))
        return false;
    if (rest != name && (rest[-1] != ':' || !(is_standard || starts_with(name, "cuda::std::") ||
                                              starts_with(name, "thrust::"))))
        return false;
    bool is_double = strcmp(rest, "complex<double>") == 0;
    if (!is_double && strcmp(rest, "complex<float>") != 0)
        return false;
    unsigned size = is_double ? 8 : 4;
    *record = (struct record){name, is_double ? "double" : "float", PARTS, 2,
                              is_standard ? size : 2 * size};
    return true;
}

static const char *typedef_target(const char *name)
{
    if (starts_with(name, "cuda::std::"))
        name += strlen("cuda::std::");
    else if (starts_with(name, "std::"))
        name += strlen("std::");
    for (size_t i = 0; i < COUNT_OF(SCALARS); i++)
        if (span_is_among(span_of(name), SCALARS[i].typedefs))
            return SCALARS[i].name;
    for (size_t i = 0; i < COUNT_OF(ALIASES); i++)
        if (span_is_among(span_of(name), ALIASES[i].typedefs))
            return ALIASES[i].target;
    return NULL;
}

static image_type_id add_named_type(struct image *image, const char *name, bool with_typedefs)
{
    struct record record;
    for (size_t i = 0; i < COUNT_OF(SCALARS); i++) {
        if (strcmp(name, SCALARS[i].name) == 0)
            return image_add_type(image, SCALARS[i].kind, name, SCALARS[i].size);
        if (describe_vector(name, &SCALARS[i], &record))
            return add_record(image, &record);
    }
    for (size_t i = 0; i < COUNT_OF(RECORDS); i++)
        if (strcmp(name, RECORDS[i].name) == 0)
            return add_record(image, &RECORDS[i]);
    if (describe_complex(name, &record))
        return add_record(image, &record);
    const char *target = with_typedefs ? typedef_target(name) : NULL;
    if (!target)
        return image_add_type(image, IMAGE_TYPE_INCOMPLETE, name, 0);
    image_type_id id =
        image_derive_type(image, IMAGE_TYPE_TYPEDEF, image_named_type(image, target, true), 0);
    if (id)
        image_type(image, id)->name = name;
    return id;
}

image_type_id image_named_type(struct image *image, const char *name, bool with_typedefs)
{
    if (!name)
        return 0;
    image_type_id id = (image_type_id)table_get(&image->builtin_types, 0, span_of(name));
    if (id)
        return id;
    id = add_named_type(image, name, with_typedefs);
    if (!id || table_set(&image->arena, &image->builtin_types, 0, span_of(name), id) < 0)
        return 0;
    return id;
}
