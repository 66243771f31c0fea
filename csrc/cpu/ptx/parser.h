/* Turns PTX text into a program in one pass, decoding each instruction as it is read.
 *
 * The first error sticks. After it the text seems to have ended and every function here returns
 * something harmless, so callers check only the pointers that they follow. */
#ifndef CUDA_EXT_CPU_PARSER_H
#define CUDA_EXT_CPU_PARSER_H

#include "cpu/program/program.h"

enum {
    MAX_NESTING = 64, /* of braces, of parentheses and of array dimensions */
    MAX_MODIFIERS = 16,
    MAX_ALIGNMENT = 1 << 16,
};

typedef enum {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_DIRECTIVE, /* also a modifier; its text leaves out the dot */
    TOKEN_INTEGER,
    TOKEN_FLOAT32,
    TOKEN_FLOAT64,
    TOKEN_STRING, /* without the quotes */
    TOKEN_MARK,
} TokenKind;

typedef struct {
    TokenKind kind;
    Span text;
    uint64_t bits; /* of a number */
    uint32_t line;
} Token;

typedef struct {
    const char *next, *end;
    uint32_t line;
    uint32_t previous_line; /* of the token before this one */
    Token token;
} Cursor;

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

/* A variable, register or parameter, as written. */
typedef struct {
    Span name;
    Type type;
    unsigned elements;
    uint32_t alignment;
    bool managed;
    bool opaque; /* a texture, sampler or surface reference */
    unsigned rank;
    uint64_t extents[MAX_NESTING + 1]; /* a vector counts as one more dimension */
    uint64_t size;                     /* 0 when the first extent is left out */
} Declaration;

typedef struct {
    uint64_t number;
    size_t first_jump;
    uint32_t local_top; /* to go back to, unless a .local was declared inside */
} Scope;

typedef struct {
    Span label;
    uint32_t instruction, line;
} Jump;

/* The function being read. */
typedef struct {
    Function function;
    Region memory;
    Dictionary names; /* Binding *, by scope */
    Scope scopes[MAX_NESTING];
    unsigned depth;
    uint64_t scope_count;
    Sequence code;      /* Instruction */
    Sequence operands;  /* Slot */
    Sequence jumps;     /* Jump: those whose label is not known yet */
    Sequence uses;      /* Symbol * */
    Sequence formals;   /* ExecParameter */
    Sequence registers; /* Binding: for each formal, the register that stands for it, if any */
    uint32_t register_count;
    uint32_t local_top, local_floor;
    Slot carry;
    uint32_t location;
} Body;

typedef struct {
    ExecProgram *program;
    ExecError *error;
    Region memory;
    Dictionary opcodes;   /* Opcode * */
    Dictionary constants; /* Slot *, by value */

    /* The source being read. */
    Cursor cursor;
    const char *source_name;
    unsigned version, target;
    Dictionary names;     /* Binding * */
    Dictionary files;     /* SourceFile *, by number */
    Dictionary positions; /* uint32_t *: the latest location at each file, line and column */
    Body body;

    /* The instruction being read. */
    Span modifiers[MAX_MODIFIERS];
    unsigned modifier_count;
    bool needs_comma;
    bool refused;
    Span refused_name; /* the operand to blame, if any */
    unsigned expression_depth;
} Parser;

/* For "%.*s". */
#define SPAN_ARGUMENTS(span) (int)((span).length < 200 ? (span).length : 200), (span).start

/* lexer.c */
bool parse_failed(const Parser *p);
__attribute__((format(printf, 2, 3))) void parse_error(Parser *p, const char *format, ...);
__attribute__((format(printf, 3, 4))) void parse_failure(Parser *p, ExecStatus status,
                                                         const char *format, ...);
void parse_expected(Parser *p, const char *what);
Token next_token(Parser *p); /* returns the current one */
bool at_token(const Parser *p, TokenKind kind);
bool at_mark(const Parser *p, char mark);
bool accept_mark(Parser *p, char mark);
void expect_mark(Parser *p, char mark);
bool accept_directive(Parser *p, const char *name);
bool accept_word(Parser *p, const char *name);
Span expect_name(Parser *p);
uint64_t expect_integer(Parser *p, uint64_t limit);
void skip_past(Parser *p, char mark);

/* storage.c: the containers again, with a failure to allocate as the parser's error. */
void *parser_checked(Parser *p, void *allocated);
void *parser_append(Parser *p, Sequence *sequence, const void *item, size_t size);
void parser_remember(Parser *p, Dictionary *dictionary, uint64_t number, Span name, void *value);
void *program_copy(Parser *p, const void *bytes, size_t size); /* followed by a NUL */

/* expression.c */
Token parse_constant(Parser *p);
uint64_t parse_integer(Parser *p);
uint64_t parse_displacement(Parser *p); /* "+4", "+-4", "-4" or nothing */
uint64_t constant_as(Parser *p, Token constant, Type type);

/* declaration.c */
Type type_named(Span name);
Space space_named(Span name); /* SPACE_GENERIC if it is not one */
void parse_declaration_type(Parser *p, Declaration *declaration);
void parse_declarator(Parser *p, Declaration *declaration);
void parse_variables(Parser *p, Space space, Linkage linkage);

/* scope.c */
void open_scope(Parser *p);
void close_scope(Parser *p);
void bind_name(Parser *p, Span name, Binding binding);
const Binding *find_binding(Parser *p, Span name);
Slot new_register(Parser *p, PlaneKind kind);
Binding new_registers(Parser *p, Type type, unsigned elements);
uint32_t reserve_local(Parser *p, uint64_t size, uint32_t alignment);
void jump_to_label(Parser *p, Span label); /* from the instruction emitted next */
void note_use(Parser *p, Symbol *symbol);

/* function.c */
void parse_function(Parser *p, bool is_kernel, Linkage linkage);
void free_body(Body *body);

/* statement.c */
void index_opcodes(Parser *p);
void parse_statements(Parser *p);

/* module.c */
void parse_source(Parser *p, const ExecSource *source);
void parse_file_directive(Parser *p);
void parse_location(Parser *p);

/* link.c */
Symbol *declare_symbol(Parser *p, Span name, bool is_function, Linkage linkage);
/* Whether this definition is the one that counts. */
bool claim_definition(Parser *p, Symbol *symbol, Linkage linkage);

/* The passes over a finished body, in order. */
void order_blocks(Parser *p);
void fuse_multiplications(Parser *p);
void place_registers(Parser *p);

#endif
