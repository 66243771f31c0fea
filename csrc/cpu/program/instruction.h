/* A decoded instruction, and the types and operands that it is made of. */
#ifndef CUDA_EXT_CPU_INSTRUCTION_H
#define CUDA_EXT_CPU_INSTRUCTION_H

#include <stdbool.h>
#include <stdint.h>

enum { WARP_SIZE = 32, MAX_OPERANDS = 40 };

/* A set of a warp's threads, one bit each. */
typedef uint32_t Lanes;
#define ALL_LANES 0xFFFFFFFFU

typedef enum {
    TYPE_NONE,
    TYPE_PRED,
    TYPE_B8,
    TYPE_B16,
    TYPE_B32,
    TYPE_B64,
    TYPE_B128,
    TYPE_U8,
    TYPE_U16,
    TYPE_U32,
    TYPE_U64,
    TYPE_S8,
    TYPE_S16,
    TYPE_S32,
    TYPE_S64,
    TYPE_F16,
    TYPE_F16X2,
    TYPE_BF16,
    TYPE_BF16X2,
    TYPE_TF32,
    TYPE_F32,
    TYPE_F64,
    TYPE_COUNT
} Type;

/* Sets of types. */
#define ONLY(name) (1U << TYPE_##name)
#define BIT_TYPES (ONLY(B16) | ONLY(B32) | ONLY(B64))
#define SIGNED_TYPES (ONLY(S16) | ONLY(S32) | ONLY(S64))
#define INTEGER_TYPES (ONLY(U16) | ONLY(U32) | ONLY(U64) | SIGNED_TYPES)
#define BYTE_TYPES (ONLY(B8) | ONLY(U8) | ONLY(S8))
#define HALF_TYPES (ONLY(F16) | ONLY(F16X2) | ONLY(BF16) | ONLY(BF16X2))
#define REAL_TYPES (ONLY(F32) | ONLY(F64))
#define SCALAR_TYPES (BIT_TYPES | INTEGER_TYPES | REAL_TYPES)

static inline unsigned type_bits(Type type)
{
    static const uint8_t bits[TYPE_COUNT] = {32, 1,  8,  16, 32, 64, 128, 8,  16, 32, 64,
                                             8,  16, 32, 64, 16, 32, 16,  32, 32, 32, 64};
    return bits[type];
}

static inline bool type_is_signed(Type type)
{
    return type >= TYPE_S8 && type <= TYPE_S64;
}

static inline bool type_is_float(Type type)
{
    return type >= TYPE_F16;
}

static inline uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((UINT64_C(1) << bits) - 1) : value;
}

static inline uint64_t sign_extend(uint64_t value, unsigned bits)
{
    return (uint64_t)((int64_t)(value << (64 - bits)) >> (64 - bits));
}

/* A register's bits above its type are arbitrary: this makes them the sign, or zero. */
static inline uint64_t extend(uint64_t value, Type type)
{
    unsigned bits = type_bits(type);
    return type_is_signed(type) ? sign_extend(value, bits) : low_bits(value, bits);
}

/* How a value is held for a whole warp: uint32_t[32], uint64_t[32] or Lanes. */
typedef enum { PLANE_NARROW, PLANE_WIDE, PLANE_PREDICATE, PLANE_KINDS } PlaneKind;

static inline PlaneKind plane_for(Type type)
{
    if (type == TYPE_PRED)
        return PLANE_PREDICATE;
    return type_bits(type) > 32 ? PLANE_WIDE : PLANE_NARROW;
}

static inline unsigned plane_bytes(PlaneKind kind)
{
    return kind == PLANE_PREDICATE ? 8 : WARP_SIZE * 4U << kind;
}

/* Where an operand's plane is. Bit 0 says among the program's constants rather than in the frame,
 * bits 1 and 2 are the PlaneKind, and the rest is a byte offset. Until a function's registers are
 * placed, a register's offset is its number times 8. */
typedef uint32_t Slot;
#define NO_SLOT 0xFFFFFFFFU
/* The first register of every function holds the local address of its frame. */
#define FRAME_ADDRESS_SLOT 0U

static inline Slot make_slot(uint32_t offset, PlaneKind kind, bool constant)
{
    return offset | (uint32_t)kind << 1 | constant;
}

static inline bool slot_is_constant(Slot slot)
{
    return slot & 1;
}

static inline PlaneKind slot_kind(Slot slot)
{
    return (PlaneKind)(slot >> 1 & 3);
}

static inline uint32_t slot_offset(Slot slot)
{
    return slot & ~7U;
}

typedef enum {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_CONST,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_PARAM
} Space;

typedef enum { ACCESS_READ, ACCESS_WRITE, ACCESS_UPDATE } AccessKind;

typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_NEAREST_AWAY } Rounding;

/* The operations that code outside their own family has to recognise. Each family numbers the rest
 * of its own from OP_FAMILY. */
typedef enum {
    OP_OTHER,
    OP_MOV,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_MAD,
    OP_DIV,
    OP_REM,
    OP_NEG,
    OP_ABS,
    OP_MIN,
    OP_MAX,
    OP_SQRT,
    OP_RCP,
    OP_RSQRT,
    OP_EX2,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_NOT,
    OP_SHL,
    OP_SHR,
    OP_SETP,
    OP_SELP,
    OP_CVT,
    OP_FAMILY
} Operation;

/* The first ones are modifiers, in the order of their names in modifiers.c. */
enum {
    FLAG_FTZ = 1 << 0,
    FLAG_SAT = 1 << 1,
    FLAG_RELU = 1 << 2,
    FLAG_NAN = 1 << 3,
    FLAG_XORSIGN = 1 << 4,
    FLAG_ABS = 1 << 5,
    FLAG_APPROX = 1 << 6,
    FLAG_FULL = 1 << 7,
    FLAG_SATFINITE = 1 << 8,
    FLAG_LO = 1 << 9,
    FLAG_HI = 1 << 10,
    FLAG_WIDE = 1 << 11,
    FLAG_CC = 1 << 12,
    FLAG_CLAMP = 1 << 13,
    FLAG_WRAP = 1 << 14,
    FLAG_SHIFTAMT = 1 << 15,
    FLAG_CARRY_IN = 1 << 16,
    FLAG_INTEGRAL = 1 << 17,     /* cvt rounds to a whole number */
    FLAG_CONTRACTIBLE = 1 << 18, /* no rounding was named, so mul and add may fuse */
    FLAG_NEGATE_PRODUCT = 1 << 19,
    FLAG_NEGATE_ADDEND = 1 << 20,
};

/* A comparison is the set of outcomes that make it true. */
enum { IS_LESS = 1, IS_EQUAL = 2, IS_GREATER = 4, IS_UNORDERED = 8 };

typedef enum {
    FLOW_NEXT,
    FLOW_BRANCH,  /* to `target` */
    FLOW_INDEXED, /* into the table of branches at `target` */
    FLOW_END,     /* ret, exit, trap */
} Flow;

/* What observers are told of an instruction, where its handler does not tell them itself. */
typedef enum {
    EFFECT_NONE,
    EFFECT_FENCE,
    EFFECT_LOAD,
    EFFECT_STORE,
    EFFECT_ATOMIC,
    EFFECT_EXCHANGE,
    EFFECT_COMPARE_AND_SWAP,
} Effect;

/* The place of an access or a fence in the PTX memory model. A plain access has none of these. */
enum {
    ORDER_STRONG = 1 << 0,
    ORDER_ACQUIRES = 1 << 1,
    ORDER_RELEASES = 1 << 2,
    ORDER_SPANS_BLOCKS = 1 << 3, /* its scope is the device or the system */
    ORDER_OBSERVES = 1 << 4,     /* a strong read whose value is used */
    ORDER_VOLATILE = 1 << 5,
    ORDER_COUNTS = 1 << 6, /* an atomic that steps a counter */
};

typedef enum {
    STEP_FAULT = -1,
    STEP_NEXT,  /* the lanes go on to the next instruction */
    STEP_MOVED, /* the handler has put the lanes on other paths, or ended them */
} Step;

typedef struct Warp Warp;
typedef struct Instruction Instruction;

/* Executes an instruction for some lanes, at least one. */
typedef Step Handler(Warp *warp, const Instruction *in, Lanes lanes);
/* Computes one lane's outputs from its inputs, for an instruction with no other effect. */
typedef void Evaluator(const Instruction *in, const uint64_t *inputs, uint64_t *outputs);

struct Instruction {
    Handler *run;
    const Slot *operands; /* the outputs, then the inputs */
    Slot guard;           /* a predicate, or NO_SLOT */
    bool guard_negated;
    bool starts_block;
    uint8_t flow;
    uint8_t output_count;
    uint8_t operand_count;
    uint8_t operation;
    uint8_t variant; /* the family's own: a comparison, a mode, a count of elements */
    uint8_t type;
    uint8_t source_type;
    uint8_t rounding;
    uint8_t space;
    uint32_t flags;
    uint8_t effect;
    uint8_t ordering;
    bool is_pure : 1;           /* it only computes its outputs from its inputs */
    bool is_unplaced : 1;       /* the compiler has moved it, and gives it no line of its own */
    bool is_speculative : 1;    /* a load that the source may not make */
    bool may_be_padding : 1;    /* a load that is part of the copy of a struct */
    uint8_t unread_outputs : 4; /* of a load that the compiler has widened */
    union {
        Evaluator *evaluate;
        uint64_t offset; /* added to the address */
        const struct CallSite *call;
    };
    const void *details; /* the family's own, when the fields above are too few */
    uint32_t target;
    uint32_t rank; /* among diverged lanes the lowest runs first, which makes them meet again */
    uint32_t first_operand;
    uint32_t location; /* 1 + an index into the program's locations, or 0 */
    uint32_t ptx_line;
};

/* Whether another input decides if this one makes a difference. */
static inline bool is_gated_input(const Instruction *in, unsigned input)
{
    if (in->operation == OP_SELP)
        return input < 2;
    return (in->operation == OP_AND || in->operation == OP_OR) && in->type == TYPE_PRED;
}

#endif
