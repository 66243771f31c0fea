/* Turns parsed PTX into a program in one pass: the state of that work, and its basic steps.
 *
 * The first error sticks. After it the operands seem to have ended and every function here returns
 * something harmless, so callers check only the pointers that they follow. */
#ifndef CUDA_EXT_CPU_DECODE_DECODER_H
#define CUDA_EXT_CPU_DECODE_DECODER_H

#include "cpu/program/program.h"
#include "ptx/parser.h"

enum { MAX_SCOPES = 64, MAX_ALIGNMENT = 1 << 16 };

typedef enum {
    BOUND_REGISTER,
    BOUND_REGISTER_RANGE, /* %r<9>, under "%r<" in spirit: each becomes a register when used */
    BOUND_LOCAL,          /* .local, or a .param that is not a kernel's */
    BOUND_KERNEL_PARAMETER,
    BOUND_SYMBOL,
    BOUND_LABEL,
    BOUND_BRANCH_TABLE,
} BindingKind;

/* What a name means. */
typedef struct {
    BindingKind kind;
    Type type;
    unsigned elements; /* of a vector register, whose slots are consecutive; else 1 */
    Slot slot;
    uint32_t offset; /* or the index of an instruction */
    uint64_t size;   /* or how many registers or branches */
    Symbol *symbol;
} Binding;

typedef struct {
    uint64_t number;
    size_t first_jump;
    uint32_t local_top; /* to go back to, unless a .local was declared inside */
} Scope;

typedef struct {
    Span label;
    uint32_t instruction, line;
} Jump;

/* The function being decoded. */
typedef struct {
    Function function;
    Arena memory;
    Table names; /* Binding *, by scope */
    Scope scopes[MAX_SCOPES];
    unsigned depth;
    uint64_t scope_count;
    LIST(Instruction) code;
    LIST(Slot) operands;
    LIST(Jump) jumps; /* those whose label is not known yet */
    LIST(Symbol *) uses;
    LIST(ExecParameter) formals;
    LIST(Binding) registers; /* of the formals that a register stands for */
    uint32_t register_count;
    uint32_t local_top, local_floor;
    Slot carry;
    uint32_t location;
    bool is_unplaced;
} Body;

/* The source being decoded. */
typedef struct {
    const char *name;
    Arena memory;
    PtxParser parser;
    unsigned version, target;
    Table names;     /* Binding * */
    Table files;     /* SourceFile *, by number */
    Table positions; /* the latest location at each file, line and column */
} Source;

typedef struct {
    ExecProgram *program;
    ExecError *error;
    Arena memory;
    Table opcodes;   /* Opcode * */
    Table constants; /* slots, by value */
    Source source;
    Body body;
    uint32_t line; /* which errors and new instructions are given */

    /* The instruction being decoded. */
    Span modifiers[PTX_MAX_MODIFIERS];
    unsigned modifier_count;
    LIST(PtxOperand) operands; /* the last is PTX_END_OF_OPERANDS */
    size_t next_operand;
    PtxProblem problem; /* of the first operand that has one */
    bool refused;
    Span refused_name; /* the operand to blame, if any */
} Decoder;

/* An instruction in the making. */
typedef struct {
    Instruction in;
    Slot operands[MAX_OPERANDS];
} Draft;

/* Takes the modifiers, then the operands in the order of the text. A modifier that it leaves makes
 * the instruction unsupported. */
typedef void DecodeFunction(Decoder *d, Draft *draft);

typedef struct {
    const char *name;
    DecodeFunction *decode;
    uint8_t operation;
} Opcode;

static inline bool has_failed(const Decoder *d)
{
    return d->error->status != EXEC_OK;
}

/* Marks the instruction as one that the CPU device cannot run. */
static inline void refuse(Decoder *d)
{
    d->refused = true;
}

static inline void move_to(Decoder *d, const char *place)
{
    d->line = (uint32_t)ptx_line_at(&d->source.parser, place);
}

__attribute__((format(printf, 2, 3))) void fail(Decoder *d, const char *format, ...);
__attribute__((format(printf, 3, 4))) void fail_as(Decoder *d, ExecStatus status,
                                                   const char *format, ...);
void fail_expecting(Decoder *d, const char *what, const PtxToken *found);
void fail_with(Decoder *d, const PtxProblem *problem);

/* NULL after any failure, which a malformed statement is too. */
const PtxStatement *next_statement(Decoder *d);

/* With these, running out of memory is the decoder's error. */
static inline void *checked(Decoder *d, void *allocated)
{
    if (!allocated)
        fail_as(d, EXEC_OUT_OF_MEMORY, "the host is out of memory");
    return allocated;
}

void remember(Decoder *d, Arena *arena, Table *table, uint64_t number, Span name, uintptr_t value);
void *program_copy(Decoder *d, const void *bytes, size_t size); /* followed by a NUL */
#define PUSH(d, arena, list, item)                                                                 \
    (checked(d, (void *)LIST_APPEND(arena, list))                                                  \
         ? (void)((list).items[(list).count - 1] = (item))                                         \
         : (void)0)

static inline Draft new_draft(Handler *run)
{
    return (Draft){.in = {.run = run, .guard = NO_SLOT}};
}

static inline void add_input(Draft *draft, Slot slot)
{
    draft->operands[draft->in.operand_count++] = slot;
}

static inline void add_output(Draft *draft, Slot slot)
{
    add_input(draft, slot);
    draft->in.output_count++;
}

/* Makes the draft an instruction that computes each lane with `evaluate`. */
void evaluate_with(Draft *draft, Evaluator *evaluate);
void emit(Decoder *d, const Draft *draft);

#endif
