#include "cpu/decode/types.h"

#include "cpu/program/formats.h"

#define MAX_VARIABLE_BYTES (UINT64_C(1) << 40)

Type type_named(Span name)
{
    static const char *const names[TYPE_COUNT] = {
        "",   "pred", "b8",  "b16", "b32", "b64",   "b128", "u8",     "u16",  "u32", "u64",
        "s8", "s16",  "s32", "s64", "f16", "f16x2", "bf16", "bf16x2", "tf32", "f32", "f64"};
    for (Type type = TYPE_PRED; type < TYPE_COUNT; type++)
        if (span_is(name, names[type]))
            return type;
    return TYPE_NONE;
}

Space space_of(PtxSpace space)
{
    static const Space spaces[PTX_REG + 1] = {[PTX_GLOBAL] = SPACE_GLOBAL,
                                              [PTX_CONST] = SPACE_CONST,
                                              [PTX_SHARED] = SPACE_SHARED,
                                              [PTX_LOCAL] = SPACE_LOCAL,
                                              [PTX_PARAM] = SPACE_PARAM};
    return spaces[space];
}

static void check_declaration(Decoder *d, const PtxDeclaration *declared)
{
    Span unknown = declared->lanes > 4 ? span_of("v8") : declared->unknown;
    if (unknown.length)
        fail(d, "'.%.*s' cannot stand in a declaration", SPAN_ARGUMENTS(unknown));
    if (declared->unknown_attribute.length)
        fail_as(d, EXEC_NOT_SUPPORTED, "the CPU device lacks the attribute .%.*s",
                SPAN_ARGUMENTS(declared->unknown_attribute));
    if (declared->is_range && declared->space != PTX_REG)
        fail(d, "expected ';', but found '<'");
    if (declared->alignment > MAX_ALIGNMENT)
        fail(d, "%u is past the limit of %d", declared->alignment, MAX_ALIGNMENT);
    if (declared->rank > PTX_MAX_DIMENSIONS)
        fail(d, "an array has more than %d dimensions", PTX_MAX_DIMENSIONS);
    if (declared->size > MAX_VARIABLE_BYTES)
        fail(d, "%.*s is too large", SPAN_ARGUMENTS(declared->name));
}

Storage storage_for(Decoder *d, const PtxDeclaration *declared)
{
    check_declaration(d, declared);
    if (has_failed(d))
        return (Storage){TYPE_B8, 1, 0};
    uint32_t natural = declared->element_bytes;
    return (Storage){declared->is_opaque ? TYPE_B64 : type_named(declared->type),
                     declared->alignment > natural ? declared->alignment : natural,
                     declared->is_unsized ? 0 : declared->size};
}

uint64_t constant_as(Decoder *d, const PtxOperand *constant, Type type)
{
    if (constant->kind == PTX_INTEGER) {
        if (type == TYPE_F32 || type == TYPE_F64)
            return encode_float((double)(int64_t)constant->value, type, ROUND_NEAREST);
        return constant->value;
    }
    Type written = constant->kind == PTX_FLOAT32 ? TYPE_F32 : TYPE_F64;
    Type wanted = type == TYPE_B32 ? TYPE_F32 : type == TYPE_B64 ? TYPE_F64 : type;
    if (wanted == written)
        return constant->value;
    if (wanted != TYPE_F32 && wanted != TYPE_F64) {
        fail(d, "a floating-point number cannot stand here");
        return 0;
    }
    return encode_float(decode_float(constant->value, written), wanted, ROUND_NEAREST);
}
