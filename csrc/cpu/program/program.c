#include "cpu/program/program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "os/lock.h"

/* Looks things up in a loaded program, and works out what each kernel can reach. */
int exec_fail(ExecError *error, ExecStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return -1;
}

bool signatures_match(const Signature *declared, const Signature *other)
{
    uint32_t fixed = declared->count - declared->variadic;
    if ((other->count != declared->count && other->count != fixed) ||
        declared->result_count != other->result_count)
        return false;
    for (uint32_t i = 0; i < fixed; i++)
        if (declared->items[i].size != other->items[i].size)
            return false;
    return true;
}

void fill_plane(void *plane, PlaneKind kind, uint64_t value)
{
    if (kind == PLANE_PREDICATE)
        *(Lanes *)plane = value ? ALL_LANES : 0;
    else if (kind == PLANE_WIDE)
        for (int lane = 0; lane < WARP_SIZE; lane++)
            ((uint64_t *)plane)[lane] = value;
    else
        for (int lane = 0; lane < WARP_SIZE; lane++)
            ((uint32_t *)plane)[lane] = (uint32_t)value;
}

void set_symbol_address(ExecProgram *program, Symbol *symbol, uint64_t address)
{
    symbol->address = address;
    for (PlaneKind kind = PLANE_NARROW; kind <= PLANE_WIDE; kind++)
        if (symbol->planes[kind])
            fill_plane(program->constants.items + slot_offset(symbol->planes[kind]), kind, address);
}

Function *function_of_kernel(const ExecKernel *kernel)
{
    return (Function *)((const char *)kernel - offsetof(Function, kernel));
}

/* Guards every program's `reached` and `visit`. */
static Mutex walk_lock = MUTEX_INIT;

static size_t reach(ExecProgram *program, Symbol *symbol, size_t count)
{
    if (symbol->visit == program->visit)
        return count;
    symbol->visit = program->visit;
    program->reached[count] = symbol;
    return count + 1;
}

/* Lists in program->reached all that the kernel can use, and returns how many. */
static size_t walk(Function *kernel)
{
    ExecProgram *program = kernel->program;
    Function **functions = program->functions.items;
    bool indirect = false;
    program->visit++;
    size_t count = reach(program, &kernel->symbol, 0);
    for (size_t next = 0; next < count; next++) {
        if (!program->reached[next]->is_function)
            continue;
        const Function *function = (const Function *)program->reached[next];
        for (size_t i = 0; i < function->use_count; i++)
            count = reach(program, function->uses[i], count);
        if (function->calls_indirectly && !indirect) {
            indirect = true;
            for (size_t i = 0; i < program->functions.count; i++)
                if (functions[i]->address_taken && !functions[i]->is_kernel)
                    count = reach(program, &functions[i]->symbol, count);
        }
    }
    return count;
}

/* Done on first use, since doing it for every kernel at load could take quadratic time. */
static void describe(Function *function)
{
    ExecKernel *kernel = &function->kernel;
    uint64_t shared = 0;
    size_t stretches = FIRST_VARIABLE_STRETCH;
    size_t count = walk(function);
    for (size_t i = 0; i < count; i++) {
        const Symbol *symbol = function->program->reached[i];
        if (symbol->is_function) {
            const Function *callee = (const Function *)symbol;
            kernel->uses_heap |= callee->builtin == BUILTIN_MALLOC;
            kernel->uses_heap |= callee->builtin == BUILTIN_FREE;
            kernel->uses_printf |= callee->builtin == BUILTIN_PRINTF;
            function->reached_traits |= callee->traits;
            if (!kernel->unsupported)
                kernel->unsupported = callee->unsupported;
        } else if (symbol->defined) {
            const Variable *variable = (const Variable *)symbol;
            shared = align_to(shared, variable->alignment) + variable->description.size;
            stretches++;
        }
    }
    kernel->static_shared = shared > INT32_MAX ? INT32_MAX : (uint32_t)shared;
    if (shared > MAX_STATIC_SHARED)
        kernel->unsupported = "the kernel uses too much shared data: static shared memory is "
                              "limited to 49152 bytes; use dynamic shared memory for more";
    else if (stretches >= MAX_SHARED_STRETCHES)
        kernel->unsupported = "the CPU device cannot run a kernel with over 8,188 shared variables";
    function->described = true;
}

static const ExecKernel *described(Function *function)
{
    if (!function)
        return NULL;
    mutex_lock(&walk_lock);
    if (!function->described)
        describe(function);
    mutex_unlock(&walk_lock);
    return &function->kernel;
}

static void assign_stretches(Function *kernel)
{
    ExecProgram *program = kernel->program;
    uint32_t end = RESERVED_SHARED_BYTES;
    program->stretches[RESERVED_STRETCH] = (SharedStretch){"(reserved)", 0, end};
    program->stretches[DYNAMIC_STRETCH].name = NULL;
    program->stretch_count = FIRST_VARIABLE_STRETCH;
    size_t count = walk(kernel);
    for (size_t i = 0; i < count; i++) {
        Symbol *symbol = program->reached[i];
        if (symbol->is_function)
            continue;
        uint32_t stretch = symbol->defined ? program->stretch_count++ : DYNAMIC_STRETCH;
        set_symbol_address(program, symbol, (uint64_t)stretch << SHARED_STRETCH_BITS);
        if (symbol->defined) {
            uint32_t size = (uint32_t)((const Variable *)symbol)->description.size;
            program->stretches[stretch] = (SharedStretch){symbol->name, end, size};
            end += (uint32_t)align_to(size, 16);
        } else if (!program->stretches[DYNAMIC_STRETCH].name) {
            program->stretches[DYNAMIC_STRETCH].name = symbol->name;
        }
    }
    program->stretches[DYNAMIC_STRETCH].offset = end;
    program->laid_out = kernel;
}

uint32_t lay_out_shared_memory(Function *kernel)
{
    if (kernel->program->laid_out != kernel) {
        mutex_lock(&walk_lock);
        assign_stretches(kernel);
        mutex_unlock(&walk_lock);
    }
    return kernel->program->stretches[DYNAMIC_STRETCH].offset;
}

size_t exec_kernel_count(const ExecProgram *program)
{
    return program->kernels.count;
}

const ExecKernel *exec_kernel_at(const ExecProgram *program, size_t index)
{
    Function **kernels = program->kernels.items;
    return index < program->kernels.count ? described(kernels[index]) : NULL;
}

const ExecKernel *exec_find_kernel(const ExecProgram *program, const char *name)
{
    return described((Function *)table_get(&program->names, NAME_KERNEL, span_of(name)));
}

const ExecVariable *exec_find_variable(const ExecProgram *program, const char *name)
{
    const Variable *variable =
        (const Variable *)table_get(&program->names, NAME_VARIABLE, span_of(name));
    return variable ? &variable->description : NULL;
}

size_t exec_constant_bytes(const ExecProgram *program)
{
    return program->constant_bytes;
}

void exec_program_free(ExecProgram *program)
{
    if (!program)
        return;
    Variable **variables = program->variables.items;
    for (size_t i = 0; i < program->variables.count; i++)
        if (variables[i]->description.address)
            program->host.free_variable(program->host.context, variables[i]->description.address);
    arena_release(&program->memory);
    free(program);
}
