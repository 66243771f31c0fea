/* PTX as plain data: what parser.h makes of the text. Every span points into that text. */
#ifndef CX_PTX_SYNTAX_H
#define CX_PTX_SYNTAX_H

#include "base/list.h"

enum {
    PTX_MAX_NESTING = 64, /* of a constant expression */
    PTX_MAX_DIMENSIONS = 64,
    PTX_MAX_MODIFIERS = 16,
    PTX_MAX_PARAMETERS = 32764,
    PTX_WARP_SIZE = 32,
};

typedef enum {
    PTX_TOKEN_END,
    PTX_TOKEN_INVALID, /* a stray byte or #, or a string or comment that never ends */
    PTX_TOKEN_DIRECTIVE,
    PTX_TOKEN_NAME,
    PTX_TOKEN_NUMBER,
    PTX_TOKEN_STRING,
    PTX_TOKEN_PUNCTUATOR,
} PtxTokenKind;

#define PTX_BAD_HASH_LINE "only a line marker may start with #: run the C preprocessor first"

typedef struct {
    PtxTokenKind kind;
    char punctuator; /* 0 unless it is one */
    Span text;       /* as written, with a directive's dot and a string's quotes */
} PtxToken;

/* Why some text was not understood: what was expected, a reason, or both. */
typedef struct {
    PtxToken found;
    const char *expected; /* in place of `found`, or NULL */
    char reason[80];
} PtxProblem;

/* ---- Operands: of an instruction, of an initialiser, or in a list of targets ---- */

typedef enum {
    PTX_END_OF_OPERANDS,
    PTX_NAME,
    PTX_INTEGER, /* constant expressions are worked out */
    PTX_FLOAT32,
    PTX_FLOAT64,
    PTX_OPEN, /* a brace, a square bracket, or the parenthesis of a call's list */
    PTX_CLOSE,
} PtxOperandKind;

typedef struct {
    PtxOperandKind kind;
    char separator; /* before it: a comma, the bar of p|q, or 0 */
    char sign;      /* before a name: '!', '-' or 0 */
    bool has_index, has_offset, has_mask;
    uint8_t shift;             /* 8 for the mask in 0xFF00(value), which picks one byte */
    uint32_t depth;            /* how many braces are open before it */
    PtxToken token;            /* the name; otherwise its first token */
    Span extent;               /* the name, with any generic() around it */
    Span selectors;            /* after a name, as in %tid.x, with their dots */
    uint64_t index;            /* name[index] */
    uint64_t value;            /* a constant's bits, or the offset in name+offset */
    const PtxProblem *problem; /* if not NULL, only a name can be relied on */
} PtxOperand;

/* ---- Declarations ---- */

typedef enum { PTX_INTERNAL, PTX_EXTERN, PTX_WEAK, PTX_VISIBLE } PtxLinkage;

typedef enum {
    PTX_NO_SPACE,
    PTX_GLOBAL,
    PTX_CONST,
    PTX_SHARED,
    PTX_LOCAL,
    PTX_PARAM,
    PTX_REG,
} PtxSpace;

/* A variable, register or parameter. */
typedef struct {
    Span name;
    PtxSpace space;
    Span space_word;                 /* the directive that gives it */
    Span type;                       /* without the dot, like the next two */
    Span unknown, unknown_attribute; /* the first of each that was passed over, if any */
    uint32_t element_bytes;          /* with all its lanes */
    uint32_t lanes;                  /* 4 for .v4 */
    uint32_t alignment;              /* 0 if not given */
    bool is_managed;
    bool is_pointer; /* .ptr */
    bool is_opaque;  /* a texture, sampler or surface reference */
    bool is_unsized; /* its first extent is left out, or 0 */
    bool is_range;   /* name<count> */
    uint32_t count;
    size_t rank;
    uint64_t size; /* without an extent that is left out; at most UINT64_MAX */
} PtxDeclaration;

typedef LIST(PtxDeclaration) PtxParameters;

/* A directive between a function's parameters and its body, such as .maxntid 256, 1, 1. */
typedef struct {
    PtxToken directive;
    size_t count;
    uint64_t values[3]; /* the first of them */
} PtxTuning;

/* ---- Statements ---- */

/* Beside each kind are the members of a statement that it sets. A star says that operands follow.
 */
typedef enum {
    PTX_END,
    PTX_BROKEN,  /* problem; nothing after it can be read */
    PTX_UNKNOWN, /* problem if it is malformed, rather than new to us; * */

    PTX_VERSION,      /* name, version; always the first */
    PTX_TARGET,       /* target; always the second, and there may be more */
    PTX_ADDRESS_SIZE, /* number */
    PTX_FILE,         /* number, and the path as `name`, with its escapes */
    PTX_LOCATION,     /* location */
    PTX_PRAGMA,
    PTX_ALIAS,    /* name, original */
    PTX_SECTION,  /* name; data follows */
    PTX_VARIABLE, /* name, linkage, variable; * of its initialiser. One for each name declared. */
    PTX_FUNCTION, /* name, linkage, function */

    /* Only in the body of a function. */
    PTX_END_OF_BODY,
    PTX_BLOCK,
    PTX_END_OF_BLOCK,
    PTX_LABEL,          /* name */
    PTX_BRANCH_TARGETS, /* name; * */
    PTX_CALL_TARGETS,   /* name; * */
    PTX_PROTOTYPE,      /* name, function */
    PTX_INSTRUCTION,    /* the opcode as `name`, instruction; * */
} PtxStatementKind;

typedef struct {
    uint32_t file, line, column;
} PtxPosition;

typedef struct {
    PtxDeclaration declaration;
    uint64_t extents[PTX_MAX_DIMENSIONS]; /* the first of them */
    bool has_initialiser;
} PtxVariable;

typedef struct {
    bool is_kernel, has_body;
    PtxParameters results, parameters;
    LIST(PtxTuning) tuning;
} PtxFunction;

typedef struct {
    Span guard; /* empty if there is none */
    bool guard_negated;
    Span mnemonic; /* the opcode with its modifiers */
    size_t modifier_count;
    Span modifiers[PTX_MAX_MODIFIERS]; /* the first of them, without their dots */
} PtxInstruction;

typedef struct {
    PtxStatementKind kind;
    PtxToken first;
    const PtxProblem *problem;
    bool is_in_body;
    Span name, original;
    PtxLinkage linkage;
    uint64_t number;
    struct {
        unsigned major, minor;
    } version;
    struct {
        unsigned architecture; /* 90 for sm_90a; 0 if none is named */
        char suffix;           /* 'a', 'f' or 0 */
    } target;
    struct {
        PtxPosition position, caller;
        bool is_inlined;
    } location;
    PtxVariable variable;
    PtxFunction function;
    PtxInstruction instruction;
} PtxStatement;

/* ---- The data of a section ---- */

typedef enum {
    PTX_DATA_LABEL,     /* `name` stands for this place */
    PTX_DATA_REFERENCE, /* the place of `name` counts towards the next `size` bytes */
    PTX_DATA_BYTES,
} PtxDatumKind;

typedef struct {
    PtxDatumKind kind;
    Span name;
    bool subtracts;
    size_t size;
    const uint8_t *bytes;
} PtxDatum;

#endif
