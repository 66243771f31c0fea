/* Makes one program of several sources. They share their symbols, so code needs no patching:
 * linking is checking that each one in use got defined. */
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu/executor.h"
#include "cpu/load/source.h"
#include "cpu/load/statement.h"

static int resolve_builtin(Function *function, ExecError *error)
{
    static const struct {
        const char *name;
        Builtin builtin;
        uint32_t result_count, count;
        ExecParameter items[5];
    } builtins[] = {
        {"vprintf", BUILTIN_PRINTF, 1, 3, {{0, 4}, {0, 8}, {0, 8}}},
        {"malloc", BUILTIN_MALLOC, 1, 2, {{0, 8}, {0, 8}}},
        {"__cuda_syscall_aligned_malloc", BUILTIN_MALLOC, 1, 3, {{0, 8}, {0, 8}, {0, 8}}},
        {"free", BUILTIN_FREE, 0, 1, {{0, 8}}},
        {"__assertfail", BUILTIN_ASSERT, 0, 5, {{0, 8}, {0, 8}, {0, 4}, {0, 8}, {0, 8}}},
    };
    const char *name = function->symbol.name;
    for (size_t i = 0; i < COUNT_OF(builtins); i++) {
        if (strcmp(name, builtins[i].name) != 0)
            continue;
        Signature expected = {builtins[i].items, builtins[i].result_count, builtins[i].count,
                              false};
        if (function->signature.variadic || !signatures_match(&expected, &function->signature))
            return exec_fail(error, EXEC_LINK_ERROR,
                             "the prototype of %s does not match the device's own", name);
        function->builtin = builtins[i].builtin;
        return 0;
    }
    return exec_fail(error, EXEC_LINK_ERROR, "undefined reference to function %.900s", name);
}

static bool is_device_runtime(const char *name)
{
    return (strncmp(name, "cuda", 4) == 0 && name[4] >= 'A' && name[4] <= 'Z') ||
           strncmp(name, "__cudaCDP", 9) == 0 ||
           (strncmp(name, "__cuda_syscall", 14) == 0 && strcmp(name + 14, "_aligned_malloc") != 0);
}

static void refuse_device_runtime(Decoder *d, Function *function)
{
    char message[400];
    snprintf(message, sizeof message,
             "the CPU device cannot run %.200s: dynamic parallelism and the rest of the device "
             "runtime (cudadevrt) need a GPU",
             function->symbol.name);
    function->unsupported = program_copy(d, message, strlen(message));
}

/* Of several with one name, the external one is found, else the first. */
static void publish(Decoder *d, NameKind kind, Symbol *symbol)
{
    Table *names = &d->program->names;
    Span name = span_of(symbol->name);
    if (!table_get(names, kind, name) || table_get(names, NAME_LINKED, name) == (uintptr_t)symbol)
        remember(d, &d->program->memory, names, kind, name, (uintptr_t)symbol);
}

/* Counts only what the kernel names itself; the rest is found when the kernel is first used. */
static void check_shared_memory(Decoder *d, const Function *kernel)
{
    uint64_t bytes = 0, visit = ++d->program->visit;
    for (size_t i = 0; i < kernel->use_count; i++) {
        Symbol *symbol = kernel->uses[i];
        if (!symbol->is_function && symbol->defined && symbol->visit != visit)
            bytes += ((const Variable *)symbol)->description.size;
        symbol->visit = visit;
    }
    if (bytes > MAX_STATIC_SHARED && !has_failed(d))
        exec_fail(d->error, EXEC_INVALID_PTX,
                  "kernel %.800s uses too much shared data: %llu bytes, past the limit of %d; use "
                  "dynamic shared memory for more",
                  kernel->symbol.name, (unsigned long long)bytes, MAX_STATIC_SHARED);
}

static void link_functions(Decoder *d)
{
    ExecProgram *program = d->program;
    Function **functions = program->functions.items;
    for (size_t i = 0; i < program->functions.count && !has_failed(d); i++) {
        Function *function = functions[i];
        Symbol *symbol = &function->symbol;
        set_symbol_address(program, symbol,
                           program->first_function_address + i * FUNCTION_ADDRESS_STEP);
        if (symbol->defined && function->is_kernel) {
            PUSH(d, &program->memory, program->kernels, function);
            publish(d, NAME_KERNEL, symbol);
            check_shared_memory(d, function);
        } else if (!symbol->defined && is_device_runtime(symbol->name)) {
            refuse_device_runtime(d, function);
        } else if (!symbol->defined && symbol->referenced) {
            resolve_builtin(function, d->error);
        }
    }
}

static void link_variables(Decoder *d)
{
    ExecProgram *program = d->program;
    Variable **variables = program->variables.items;
    for (size_t i = 0; i < program->variables.count && !has_failed(d); i++) {
        Variable *variable = variables[i];
        if (variable->space == SPACE_SHARED)
            continue;
        if (variable->symbol.defined)
            publish(d, NAME_VARIABLE, &variable->symbol);
        else if (variable->symbol.referenced)
            exec_fail(d->error, EXEC_LINK_ERROR, "undefined reference to variable %.900s",
                      variable->symbol.name);
        if (variable->symbol.defined && variable->space == SPACE_CONST)
            program->constant_bytes =
                align_to(program->constant_bytes, variable->alignment) + variable->description.size;
    }
    if (program->constant_bytes > MAX_CONSTANT_BYTES && !has_failed(d))
        exec_fail(d->error, EXEC_INVALID_PTX,
                  "the module uses too much constant data: %zu bytes, past the limit of %d",
                  program->constant_bytes, MAX_CONSTANT_BYTES);
}

static void initialise(const Variable *variable)
{
    uint8_t *memory = (uint8_t *)(uintptr_t)variable->description.address;
    if (variable->initial_size)
        memcpy(memory, variable->initial, variable->initial_size);
    for (size_t i = 0; i < variable->relocation_count; i++) {
        const Relocation *relocation = &variable->relocations[i];
        uint64_t value = (relocation->target->address + relocation->addend) >> relocation->shift;
        memcpy(memory + relocation->offset, &value, relocation->size);
    }
}

static int create_variables(ExecProgram *program, ExecError *error)
{
    Variable **variables = program->variables.items;
    for (size_t i = 0; i < program->variables.count; i++) {
        ExecVariable *description = &variables[i]->description;
        if (!variables[i]->symbol.defined || variables[i]->space == SPACE_SHARED)
            continue;
        description->address = program->host.allocate_variable(
            program->host.context, description->name, description->size, variables[i]->alignment,
            description->constant, description->managed);
        if (!description->address)
            return exec_fail(error, EXEC_OUT_OF_MEMORY, "no room for the %zu bytes of %.900s",
                             description->size, description->name);
        set_symbol_address(program, &variables[i]->symbol, description->address);
    }
    for (size_t i = 0; i < program->variables.count; i++)
        if (variables[i]->description.address)
            initialise(variables[i]);
    return 0;
}

static void build(Decoder *d, const ExecSource *sources, size_t count)
{
    static atomic_uint serial;
    ExecProgram *program = d->program;
    /* Programs differ here, so that calling another module's function is a fault. */
    program->first_function_address =
        FUNCTION_ADDRESSES + ((uint64_t)(atomic_fetch_add(&serial, 1) & 0xFFFF) << 32);
    index_opcodes(d);
    for (size_t i = 0; i < count && !has_failed(d); i++)
        load_source(d, &sources[i]);
    link_functions(d);
    link_variables(d);
    size_t symbols = program->functions.count + program->variables.count;
    program->reached = checked(d, arena_allocate(&program->memory, symbols, sizeof(Symbol *)));
    program->stretches = checked(
        d, arena_allocate(&program->memory, program->variables.count + FIRST_VARIABLE_STRETCH,
                          sizeof(SharedStretch)));
}

ExecProgram *exec_program_load(const ExecSource *sources, size_t count, const ExecHost *host,
                               ExecError *error)
{
    ExecProgram *program = calloc(1, sizeof *program);
    if (!program) {
        exec_fail(error, EXEC_OUT_OF_MEMORY, "the host is out of memory");
        return NULL;
    }
    error->status = EXEC_OK;
    error->message[0] = 0;
    Decoder decoder = {.program = program, .error = error, .source = {.name = "PTX"}};
    fenv_t environment; /* decimal literals must not depend on the caller's rounding mode */
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    build(&decoder, sources, count);
    fesetenv(&environment);
    arena_release(&decoder.memory);
    if (host)
        program->host = *host;
    if (has_failed(&decoder) || (host && create_variables(program, error) < 0)) {
        exec_program_free(program);
        return NULL;
    }
    return program;
}
