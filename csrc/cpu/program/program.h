/* A loaded program: what load/ builds and run/ executes. */
#ifndef CUDA_EXT_CPU_PROGRAM_H
#define CUDA_EXT_CPU_PROGRAM_H

#include "base/list.h"
#include "base/table.h"
#include "cpu/executor.h"
#include "cpu/program/instruction.h"

/* Generic addresses of shared and local memory, and addresses of functions, lie above any that the
 * host can map. A window spans 4 GiB. */
#define SHARED_WINDOW UINT64_C(0x0002000100000000)
#define LOCAL_WINDOW UINT64_C(0x0002000300000000)
#define FUNCTION_ADDRESSES UINT64_C(0x0004000000000000)
/* A kernel's parameters appear, read-only, at this local address. */
#define KERNEL_PARAMETERS 0x80000000U

enum {
    /* Each shared variable starts a stretch of addresses of its own, so that an overrun of one does
     * not land in the next. Stretch 0 is empty. */
    SHARED_STRETCH_BITS = 19,
    DYNAMIC_STRETCH = 1,
    RESERVED_STRETCH = 2, /* what sm_80 sets aside for cooperative groups; it starts as zeros */
    FIRST_VARIABLE_STRETCH = 3,
    RESERVED_SHARED_BYTES = 1024,
    MAX_SHARED_STRETCHES = 1 << (32 - SHARED_STRETCH_BITS),
    MAX_STATIC_SHARED = 48 << 10,
    MAX_LOCAL_BYTES = 512 << 10,
    MAX_PARAMETER_BYTES = 32764,
    MAX_CONSTANT_BYTES = 65536,
    MAX_BLOCK_THREADS = 1024,
    FUNCTION_ADDRESS_STEP = 16,
};

/* The first member of a Function and of a Variable. */
typedef struct {
    const char *name;
    bool is_function;
    bool defined;
    bool weak;
    bool referenced;
    uint64_t address;
    Slot planes[2]; /* constants that hold the address, by PlaneKind; 0 until code needs them */
    uint64_t visit; /* the last walk that reached it */
} Symbol;

/* A piece of an initialiser that holds an address. */
typedef struct {
    uint64_t offset;
    const Symbol *target;
    uint64_t addend;
    uint8_t shift, size;
} Relocation;

typedef struct {
    Symbol symbol;
    ExecVariable description;
    Space space;
    uint32_t alignment;
    const uint8_t *initial;
    size_t initial_size;
    const Relocation *relocations;
    size_t relocation_count;
} Variable;

typedef enum { BUILTIN_NONE, BUILTIN_PRINTF, BUILTIN_MALLOC, BUILTIN_FREE, BUILTIN_ASSERT } Builtin;

/* Results, then parameters. Their offsets are into a frame's local memory, but for a kernel. */
typedef struct {
    const ExecParameter *items;
    uint32_t result_count, count;
    bool variadic; /* the last parameter receives the local address of the remaining arguments */
} Signature;

/* How a function's threads work together, beyond barriers for the whole block or warp. */
enum {
    TRAIT_OBSERVES = 1 << 0,    /* it has an access with ORDER_OBSERVES */
    TRAIT_ORDERS_SOME = 1 << 1, /* it can order some threads and not others */
    TRAIT_POLLS = 1 << 2,       /* it branches on a strong read that may be of shared memory */
};

typedef struct {
    Symbol symbol;
    bool is_kernel;
    bool address_taken;
    bool calls_indirectly;
    bool described; /* whether `kernel` accounts for the functions it calls */
    uint8_t traits;
    uint8_t reached_traits; /* with those of the functions that it calls, once described */
    Builtin builtin;
    Signature signature;
    const char *source_name;
    const char *unsupported; /* what it holds that cannot run */
    const Instruction *code;
    uint32_t code_length;
    uint32_t register_bytes;
    uint32_t local_bytes; /* with parameters, its own and those it passes */
    uint32_t local_alignment;
    Symbol **uses; /* the functions that it calls and the shared variables that it names */
    size_t use_count;
    ExecKernel kernel; /* only local_bytes and registers, unless is_kernel */
    ExecProgram *program;
} Function;

typedef struct CallSite {
    const Function *callee; /* NULL when the instruction's operand holds the address */
    Signature arguments;    /* in the caller's frame */
} CallSite;

typedef struct {
    const char *path; /* NULL if no .file gave one */
    const char *name; /* its last part */
} SourceFile;

typedef struct {
    const SourceFile *file;
    uint32_t line;
    uint32_t inlined_at; /* like Instruction.location; always an earlier one */
} Location;

typedef struct {
    const char *name;
    uint32_t offset, size; /* in a block's shared memory */
} SharedStretch;

struct ExecProgram {
    ExecHost host;
    Arena memory;
    LIST(Function *) functions; /* in order of address */
    LIST(Function *) kernels;
    LIST(Variable *) variables;
    LIST(Location) locations;
    LIST(char) constants; /* the planes of immediates and addresses */
    Table names;          /* Symbol *, by NameKind */
    uint64_t first_function_address;
    size_t constant_bytes;

    Symbol **reached; /* room for a walk over every symbol */
    uint64_t visit;

    /* The shared memory of the kernel that ran last. */
    const Function *laid_out;
    SharedStretch *stretches;
    uint32_t stretch_count;
};

typedef enum { NAME_LINKED, NAME_KERNEL, NAME_VARIABLE } NameKind;

/* `other` is another declaration, or the arguments of a call. */
bool signatures_match(const Signature *declared, const Signature *other);
void fill_plane(void *plane, PlaneKind kind, uint64_t value);
/* Also updates the constants through which code reads the address. */
void set_symbol_address(ExecProgram *program, Symbol *symbol, uint64_t address);

Function *function_of_kernel(const ExecKernel *kernel);
/* Gives addresses to the shared variables that the kernel can reach. No grid may be running.
 * Returns the bytes that they span, which is where dynamic shared memory starts. */
uint32_t lay_out_shared_memory(Function *kernel);

/* Returns -1. */
__attribute__((format(printf, 3, 4))) int exec_fail(ExecError *error, ExecStatus status,
                                                    const char *format, ...);

#endif
