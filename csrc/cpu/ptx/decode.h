/* What a family of instructions uses to decode one: first its modifiers, then its operands in the
 * order of the text. A modifier that no one takes makes the instruction unsupported. */
#ifndef CUDA_EXT_CPU_DECODE_H
#define CUDA_EXT_CPU_DECODE_H

#include "cpu/ptx/parser.h"

typedef struct {
    Instruction in;
    Slot operands[MAX_OPERANDS];
} Draft;

typedef void Decoder(Parser *p, Draft *draft);

typedef struct {
    const char *name;
    Decoder *decode;
    uint8_t operation;
} Opcode;

/* Each ends with an empty entry. Where float_opcodes shares a name, the type decides. */
extern const Opcode integer_opcodes[], bit_opcodes[], video_opcodes[], float_opcodes[],
    compare_opcodes[], convert_opcodes[], move_opcodes[], access_opcodes[], atomic_opcodes[],
    async_opcodes[], control_opcodes[], call_opcodes[], barrier_opcodes[], collective_opcodes[],
    texture_opcodes[], matrix_opcodes[];

/* modifiers.c */
bool take(Parser *p, const char *modifier);
/* Takes one of the space-separated names and returns its position among them, or -1. */
int take_one_of(Parser *p, const char *names);
int require_one_of(Parser *p, const char *names); /* refuses, with 0, rather than -1 */
Type take_type(Parser *p, uint32_t allowed);      /* the first that is left */
uint32_t take_flags(Parser *p, uint32_t allowed);
Space take_space(Parser *p);
unsigned take_vector(Parser *p);
/* A vector's length and type, where .b128 stands for .v2.b64. */
Type take_elements(Parser *p, uint32_t allowed, unsigned *count);
bool take_rounding(Parser *p, Instruction *in);
bool take_ordering(Parser *p); /* whether other threads' accesses are meant to be seen */
void take_cache_hints(Parser *p);
void refuse(Parser *p);

/* operands.c. A register must have the type's size, unless `wider` lets it be larger. */
Slot constant_slot(Parser *p, PlaneKind kind, uint64_t value);
void add_output(Draft *draft, Slot slot);
void add_input(Draft *draft, Slot slot);
void begin_operand(Parser *p); /* reads the comma, if one is due */
bool more_operands(const Parser *p);
void open_group(Parser *p, char mark);
bool accept_group(Parser *p, char mark);
void close_group(Parser *p, char mark);
bool accept_second_output(Parser *p); /* the bar in "p|q" */
Slot parse_output(Parser *p, Type type, bool wider);
Slot parse_input(Parser *p, Type type, bool wider);
void decode_output(Parser *p, Draft *draft, Type type);
void decode_input(Parser *p, Draft *draft, Type type);
void decode_inputs(Parser *p, Draft *draft, Type type, unsigned count);
/* A vector, in braces or a vector register; braces are optional around one element. */
void decode_vector(Parser *p, Draft *draft, Type type, unsigned count, bool output);
/* "[base+offset]": adds the base as an input. Returns its binding, if it has one. */
const Binding *decode_address(Parser *p, Draft *draft);
/* How many elements the next operand has: 1 unless it is a vector. */
unsigned count_elements(Parser *p);

/* statement.c */
Draft new_draft(Handler *run);
void emit(Parser *p, const Draft *draft);
/* Makes the draft an instruction that computes each lane with `evaluate`. */
void evaluate_with(Draft *draft, Evaluator *evaluate);

/* What the families offer to each other and to the parser. */
void make_addition(Draft *draft, Type type);
void make_negation(Draft *draft); /* of a predicate */
void make_move(Draft *draft, Type type);
void make_branch(Draft *draft);
/* Moves a register to or from an offset in the frame's local memory. */
Draft frame_transfer(Slot value, Type type, uint32_t offset, bool store);
Draft return_draft(void);
/* Emits what reads the special register into a new slot; NO_SLOT if the name is not one. */
Slot read_special_register(Parser *p, Span name, PlaneKind kind);
/* Swaps a finished instruction's evaluator for vector code, where there is some. */
void choose_fastest_handler(Instruction *in);

#endif
