#include "cpu/load/function.h"

#include "cpu/decode/passes.h"
#include "cpu/decode/scope.h"
#include "cpu/decode/types.h"
#include "cpu/instructions/families.h"
#include "cpu/load/statement.h"
#include "cpu/load/symbols.h"

static uint32_t reserve_kernel_parameter(Decoder *d, Storage storage)
{
    ExecKernel *kernel = &d->body.function.kernel;
    uint64_t offset = align_to(kernel->parameter_bytes, storage.alignment);
    if (offset + storage.size > MAX_PARAMETER_BYTES)
        fail(d, "a kernel's parameters are past the limit of %d bytes", MAX_PARAMETER_BYTES);
    else
        kernel->parameter_bytes = (uint32_t)(offset + storage.size);
    return (uint32_t)offset;
}

/* A .reg parameter also travels through memory; the function moves it to and from its register. */
static void load_formal(Decoder *d, const PtxDeclaration *declared)
{
    bool is_kernel = d->body.function.is_kernel;
    bool in_register = !is_kernel && declared->space == PTX_REG;
    bool is_array = declared->rank || declared->lanes > 1;
    move_to(d, declared->name.start);
    if ((!in_register && declared->space != PTX_PARAM) || declared->is_range) {
        Span found = declared->space_word.length ? declared->space_word : declared->name;
        fail(d, "expected a parameter, but found '%.*s'", SPAN_ARGUMENTS(found));
    }
    Storage storage = storage_for(d, declared);
    Signature *signature = &d->body.function.signature;
    if (signature->variadic)
        fail(d, "only the last parameter may be an array of no size");
    if (!is_kernel && is_array && !storage.size) {
        signature->variadic = in_register = true;
        is_array = false;
        storage = (Storage){.type = TYPE_B64, .size = 8, .alignment = 8};
    }
    if (in_register && (is_array || storage.size > 8))
        fail_as(d, EXEC_NOT_SUPPORTED, "the CPU device lacks vector .reg parameters");
    ExecParameter formal = {is_kernel ? reserve_kernel_parameter(d, storage)
                                      : reserve_local(d, storage.size, storage.alignment),
                            (uint32_t)storage.size};
    Binding binding = {.kind = is_kernel ? BOUND_KERNEL_PARAMETER : BOUND_LOCAL,
                       .type = storage.type,
                       .offset = formal.offset,
                       .size = formal.size};
    if (in_register)
        binding = new_registers(d, storage.type, 1);
    bind_name(d, declared->name, binding);
    PUSH(d, &d->body.memory, d->body.formals, formal);
    if (in_register) {
        binding.offset = formal.offset;
        binding.size = d->body.formals.count - 1;
        PUSH(d, &d->body.memory, d->body.registers, binding);
    }
}

static void load_formals(Decoder *d, const PtxParameters *formals)
{
    for (size_t i = 0; i < formals->count && !has_failed(d); i++)
        load_formal(d, &formals->items[i]);
}

/* Returns the product, at most one more than a block can hold. */
static uint32_t load_extents(Decoder *d, const PtxTuning *tuning, uint32_t extents[3])
{
    enum { MAX_EXTENT = 1 << 20 };
    uint64_t product = 1;
    if (!tuning->count || tuning->count > 3)
        fail(d, "%.*s takes one to three integers", SPAN_ARGUMENTS(tuning->directive.text));
    for (size_t axis = 0; axis < 3; axis++) {
        uint64_t extent = axis < tuning->count ? tuning->values[axis] : 1;
        if (extent > MAX_EXTENT)
            fail(d, "%llu is past the limit of %d", (unsigned long long)extent, MAX_EXTENT);
        extents[axis] = (uint32_t)extent;
        product *= extent;
    }
    if (!product)
        fail(d, "a number of threads is zero");
    return product < MAX_BLOCK_THREADS ? (uint32_t)product : MAX_BLOCK_THREADS;
}

static void load_tuning(Decoder *d, const PtxTuning *tuning)
{
    Function *function = &d->body.function;
    Span word = tuning->directive.text;
    uint32_t ignored[3];
    move_to(d, word.start);
    if (span_is(word, ".maxntid")) {
        function->kernel.max_threads = load_extents(d, tuning, ignored);
    } else if (span_is(word, ".reqntid")) {
        function->kernel.max_threads = load_extents(d, tuning, function->kernel.required_block);
    } else if (span_is(word, ".reqnctapercluster")) {
        load_extents(d, tuning, ignored);
        function->unsupported = "the CPU device cannot run a kernel with thread block "
                                "clusters (.reqnctapercluster); it needs a GPU";
    } else if (span_is_among(word, ".explicitcluster .blocksareclusters")) {
        function->unsupported = "the CPU device cannot run a kernel with thread block "
                                "clusters (.explicitcluster); it needs a GPU";
    } else if (span_is_among(word, ".minnctapersm .maxnctapersm .maxnreg .maxclusterrank "
                                   ".abi_preserve .abi_preserve_control")) {
        if (tuning->count != 1)
            fail(d, "%.*s takes one integer", SPAN_ARGUMENTS(word));
    } else if (!span_is(word, ".noreturn")) {
        fail_expecting(d, "'{' or ';'", &tuning->directive);
    }
}

static void move_register_formals(Decoder *d, bool results)
{
    const Binding *formals = d->body.registers.items;
    for (size_t i = 0; i < d->body.registers.count; i++) {
        if ((formals[i].size < d->body.function.signature.result_count) != results)
            continue;
        Draft move = frame_transfer(formals[i].slot, formals[i].type, formals[i].offset, results);
        emit(d, &move);
    }
}

/* Every ret is a branch to here, so that lanes meet before they leave. */
static void emit_epilogue(Decoder *d)
{
    bind_name(d, span_of("ret:"),
              (Binding){.kind = BOUND_LABEL, .offset = (uint32_t)d->body.code.count});
    move_register_formals(d, true);
    Draft leave = return_draft();
    emit(d, &leave);
}

static void finish_code(Decoder *d)
{
    Body *body = &d->body;
    static void (*const passes[])(Decoder *) = {order_blocks, fuse_multiplications,
                                                classify_accesses, place_registers};
    for (size_t i = 0; i < COUNT_OF(passes) && !has_failed(d); i++)
        passes[i](d);
    Instruction *code = program_copy(d, body->code.items, body->code.count * sizeof *code);
    const Slot *slots = program_copy(d, body->operands.items, body->operands.count * sizeof(Slot));
    body->function.uses = program_copy(d, body->uses.items, body->uses.count * sizeof(Symbol *));
    if (has_failed(d))
        return;
    for (size_t i = 0; i < body->code.count; i++) {
        code[i].operands = slots + code[i].first_operand;
        choose_fastest_handler(&code[i]);
    }
    body->function.code = code;
    body->function.code_length = (uint32_t)body->code.count;
    body->function.use_count = body->uses.count;
}

static void define_function(Decoder *d, Function *function, PtxLinkage linkage)
{
    Function *read = &d->body.function;
    bool counts = claim_definition(d, &function->symbol, linkage);
    move_register_formals(d, false);
    load_statements(d);
    if (has_failed(d))
        return;
    emit_epilogue(d);
    close_scope(d);
    finish_code(d);
    if (!counts || has_failed(d))
        return;
    read->symbol = function->symbol;
    read->address_taken = function->address_taken;
    read->kernel.name = function->symbol.name;
    read->kernel.parameters = read->signature.items;
    read->kernel.parameter_count = read->signature.count;
    *function = *read;
}

static Function *declare_function(Decoder *d, Span name, PtxLinkage linkage)
{
    Body *body = &d->body;
    Signature *signature = &body->function.signature;
    signature->count = (uint32_t)body->formals.count;
    signature->items =
        program_copy(d, body->formals.items, body->formals.count * sizeof(ExecParameter));
    body->depth = 0; /* the name belongs to the module, not to the parameters' scope */
    Function *function = (Function *)declare_symbol(d, name, true, linkage);
    body->depth = 1;
    if (!function || has_failed(d))
        return NULL;
    if (!function->signature.items) {
        function->signature = *signature;
        function->is_kernel = body->function.is_kernel;
    } else if (!signatures_match(&function->signature, signature) ||
               function->signature.variadic != signature->variadic ||
               function->is_kernel != body->function.is_kernel) {
        fail_as(d, EXEC_LINK_ERROR, "the prototype of %s does not match its other declaration",
                function->symbol.name);
        return NULL;
    }
    return function;
}

void load_function(Decoder *d, const PtxStatement *statement)
{
    const PtxFunction *parsed = &statement->function;
    Body *body = &d->body;
    body->function =
        (Function){.is_kernel = parsed->is_kernel,
                   .source_name = d->source.name,
                   .local_alignment = 16,
                   .kernel = {.max_threads = MAX_BLOCK_THREADS, .ptx_target = d->source.target},
                   .program = d->program};
    new_register(d, PLANE_NARROW); /* FRAME_ADDRESS_SLOT */
    body->carry = new_register(d, PLANE_PREDICATE);
    open_scope(d);
    if (parsed->is_kernel && parsed->results.count)
        fail(d, "expected a name, but found '('");
    load_formals(d, &parsed->results);
    if (body->function.signature.variadic)
        fail(d, "a result is an array of no size");
    body->function.signature.result_count = (uint32_t)body->formals.count;
    load_formals(d, &parsed->parameters);
    for (size_t i = 0; i < parsed->tuning.count; i++)
        load_tuning(d, &parsed->tuning.items[i]);
    Function *function = declare_function(d, statement->name, statement->linkage);
    move_to(d, ptx_position(&d->source.parser));
    if (function && parsed->has_body)
        define_function(d, function, statement->linkage);
    arena_release(&body->memory);
    memset(body, 0, sizeof *body);
}
