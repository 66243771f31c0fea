/* A kernel's or function's heading, and the making of its code from its body. */
#include "cpu/ptx/decode.h"

void free_body(Body *body)
{
    region_free(&body->memory);
    dictionary_free(&body->names);
    sequence_free(&body->code);
    sequence_free(&body->operands);
    sequence_free(&body->jumps);
    sequence_free(&body->uses);
    sequence_free(&body->formals);
    sequence_free(&body->registers);
    memset(body, 0, sizeof *body);
}

static uint32_t reserve_kernel_parameter(Parser *p, const Declaration *declaration)
{
    ExecKernel *kernel = &p->body.function.kernel;
    uint64_t offset = align_to(kernel->parameter_bytes, declaration->alignment);
    if (offset + declaration->size > MAX_PARAMETER_BYTES)
        parse_error(p, "a kernel's parameters are past the limit of %d bytes", MAX_PARAMETER_BYTES);
    else
        kernel->parameter_bytes = (uint32_t)(offset + declaration->size);
    return (uint32_t)offset;
}

/* A .reg parameter also travels through memory; the function moves it to and from its register. */
static void parse_formal(Parser *p)
{
    bool is_kernel = p->body.function.is_kernel;
    bool in_register = !is_kernel && accept_directive(p, "reg");
    if (!in_register && !accept_directive(p, "param"))
        parse_expected(p, "a parameter");
    Declaration declaration;
    parse_declaration_type(p, &declaration);
    parse_declarator(p, &declaration);
    Signature *signature = &p->body.function.signature;
    if (signature->variadic)
        parse_error(p, "only the last parameter may be an array of no size");
    if (!is_kernel && declaration.rank && !declaration.size) {
        signature->variadic = in_register = true;
        declaration =
            (Declaration){.name = declaration.name, .type = TYPE_B64, .size = 8, .alignment = 8};
    }
    if (in_register && (declaration.rank || declaration.size > 8))
        parse_failure(p, EXEC_NOT_SUPPORTED, "the CPU device lacks vector .reg parameters");
    ExecParameter formal = {is_kernel ? reserve_kernel_parameter(p, &declaration)
                                      : reserve_local(p, declaration.size, declaration.alignment),
                            (uint32_t)declaration.size};
    Binding binding = {.kind = is_kernel ? BOUND_KERNEL_PARAMETER : BOUND_LOCAL,
                       .type = declaration.type,
                       .offset = formal.offset,
                       .size = formal.size};
    if (in_register)
        binding = new_registers(p, declaration.type, 1);
    bind_name(p, declaration.name, binding);
    parser_append(p, &p->body.formals, &formal, sizeof formal);
    if (in_register) {
        binding.offset = formal.offset;
        binding.size = p->body.formals.count - 1;
        parser_append(p, &p->body.registers, &binding, sizeof binding);
    }
}

static void parse_formals(Parser *p)
{
    if (!accept_mark(p, '(') || accept_mark(p, ')'))
        return;
    do
        parse_formal(p);
    while (accept_mark(p, ','));
    expect_mark(p, ')');
}

/* Returns the product, at most one more than a block can hold. */
static uint32_t parse_extents(Parser *p, uint32_t extents[3])
{
    uint64_t product = 1;
    for (int axis = 0; axis < 3; axis++) {
        bool given = axis == 0 || accept_mark(p, ',');
        extents[axis] = given ? (uint32_t)expect_integer(p, 1 << 20) : 1;
        product *= extents[axis];
    }
    if (!product)
        parse_error(p, "a number of threads is zero");
    return product < MAX_BLOCK_THREADS ? (uint32_t)product : MAX_BLOCK_THREADS;
}

static void parse_tuning(Parser *p)
{
    Function *function = &p->body.function;
    uint32_t ignored[3];
    while (at_token(p, TOKEN_DIRECTIVE)) {
        if (accept_directive(p, "maxntid")) {
            function->kernel.max_threads = parse_extents(p, ignored);
        } else if (accept_directive(p, "reqntid")) {
            function->kernel.max_threads = parse_extents(p, function->kernel.required_block);
        } else if (accept_directive(p, "pragma")) {
            skip_past(p, ';');
        } else if (accept_directive(p, "reqnctapercluster")) {
            parse_extents(p, ignored);
            function->unsupported = "the CPU device cannot run a kernel with thread block "
                                    "clusters (.reqnctapercluster); it needs a GPU";
        } else if (accept_directive(p, "explicitcluster") ||
                   accept_directive(p, "blocksareclusters")) {
            function->unsupported = "the CPU device cannot run a kernel with thread block "
                                    "clusters (.explicitcluster); it needs a GPU";
        } else if (accept_directive(p, "minnctapersm") || accept_directive(p, "maxnctapersm") ||
                   accept_directive(p, "maxnreg") || accept_directive(p, "maxclusterrank") ||
                   accept_directive(p, "abi_preserve") ||
                   accept_directive(p, "abi_preserve_control")) {
            expect_integer(p, UINT32_MAX);
        } else if (!accept_directive(p, "noreturn")) {
            return;
        }
    }
}

static void move_register_formals(Parser *p, bool results)
{
    const Binding *formals = p->body.registers.items;
    for (size_t i = 0; i < p->body.registers.count; i++) {
        if ((formals[i].size < p->body.function.signature.result_count) != results)
            continue;
        Draft move = frame_transfer(formals[i].slot, formals[i].type, formals[i].offset, results);
        emit(p, &move);
    }
}

/* Every ret is a branch to here, so that lanes meet before they leave. */
static void emit_epilogue(Parser *p)
{
    bind_name(p, span_of("ret:"),
              (Binding){.kind = BOUND_LABEL, .offset = (uint32_t)p->body.code.count});
    move_register_formals(p, true);
    Draft leave = return_draft();
    emit(p, &leave);
}

static void finish_code(Parser *p)
{
    Body *body = &p->body;
    static void (*const passes[])(Parser *) = {order_blocks, fuse_multiplications, place_registers};
    for (size_t i = 0; i < COUNT_OF(passes) && !parse_failed(p); i++)
        passes[i](p);
    Instruction *code = program_copy(p, body->code.items, body->code.count * sizeof *code);
    const Slot *slots = program_copy(p, body->operands.items, body->operands.count * sizeof(Slot));
    body->function.uses = program_copy(p, body->uses.items, body->uses.count * sizeof(Symbol *));
    if (parse_failed(p))
        return;
    for (size_t i = 0; i < body->code.count; i++) {
        code[i].operands = slots + code[i].first_operand;
        choose_fastest_handler(&code[i]);
    }
    body->function.code = code;
    body->function.code_length = (uint32_t)body->code.count;
    body->function.use_count = body->uses.count;
}

static void define_function(Parser *p, Function *function, Linkage linkage)
{
    Function *read = &p->body.function;
    bool counts = claim_definition(p, &function->symbol, linkage);
    move_register_formals(p, false);
    parse_statements(p);
    if (parse_failed(p))
        return;
    emit_epilogue(p);
    close_scope(p);
    finish_code(p);
    if (!counts || parse_failed(p))
        return;
    read->symbol = function->symbol;
    read->address_taken = function->address_taken;
    read->kernel.name = function->symbol.name;
    read->kernel.parameters = read->signature.items;
    read->kernel.parameter_count = read->signature.count;
    *function = *read;
}

static Function *declare_function(Parser *p, Span name, Linkage linkage)
{
    Body *body = &p->body;
    Signature *signature = &body->function.signature;
    signature->count = (uint32_t)body->formals.count;
    signature->items =
        program_copy(p, body->formals.items, body->formals.count * sizeof(ExecParameter));
    body->depth = 0; /* the name belongs to the module, not to the parameters' scope */
    Function *function = (Function *)declare_symbol(p, name, true, linkage);
    body->depth = 1;
    if (!function || parse_failed(p))
        return NULL;
    if (!function->signature.items) {
        function->signature = *signature;
        function->is_kernel = body->function.is_kernel;
    } else if (!signatures_match(&function->signature, signature) ||
               function->signature.variadic != signature->variadic ||
               function->is_kernel != body->function.is_kernel) {
        parse_failure(p, EXEC_LINK_ERROR,
                      "the prototype of %s does not match its other declaration",
                      function->symbol.name);
        return NULL;
    }
    return function;
}

void parse_function(Parser *p, bool is_kernel, Linkage linkage)
{
    Body *body = &p->body;
    body->function =
        (Function){.is_kernel = is_kernel,
                   .source_name = p->source_name,
                   .local_alignment = 16,
                   .kernel = {.max_threads = MAX_BLOCK_THREADS, .ptx_target = p->target},
                   .program = p->program};
    new_register(p, PLANE_NARROW); /* FRAME_ADDRESS_SLOT */
    body->carry = new_register(p, PLANE_PREDICATE);
    open_scope(p);
    if (!is_kernel)
        parse_formals(p);
    if (body->function.signature.variadic)
        parse_error(p, "a result is an array of no size");
    body->function.signature.result_count = (uint32_t)body->formals.count;
    Span name = expect_name(p);
    parse_formals(p);
    parse_tuning(p);
    Function *function = declare_function(p, name, linkage);
    if (function && accept_mark(p, '{'))
        define_function(p, function, linkage);
    else if (!accept_mark(p, ';') && linkage != LINKAGE_EXTERN)
        parse_expected(p, "'{' or ';'");
    free_body(body);
}
