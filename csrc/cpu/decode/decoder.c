#include "cpu/decode/decoder.h"

#include <stdarg.h>
#include <stdio.h>

#include "cpu/run/warp.h"

static void report(Decoder *d, ExecStatus status, const char *format, va_list arguments)
{
    if (has_failed(d))
        return;
    char reason[700];
    vsnprintf(reason, sizeof reason, format, arguments);
    exec_fail(d->error, status, "%.200s, line %u: %s", d->source.name, d->line, reason);
}

void fail(Decoder *d, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(d, EXEC_INVALID_PTX, format, arguments);
    va_end(arguments);
}

void fail_as(Decoder *d, ExecStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(d, status, format, arguments);
    va_end(arguments);
}

static const char *why_invalid(char first)
{
    return first == '"'   ? "a string never ends"
           : first == '/' ? "a comment never ends"
           : first == '#' ? PTX_BAD_HASH_LINE
                          : "a character is not printable ASCII";
}

void fail_expecting(Decoder *d, const char *what, const PtxToken *found)
{
    if (has_failed(d))
        return;
    move_to(d, found->text.start);
    if (found->kind == PTX_TOKEN_INVALID)
        fail(d, "%s", why_invalid(*found->text.start));
    else if (found->kind == PTX_TOKEN_END)
        fail(d, "expected %s, but the PTX ends", what);
    else if (found->kind == PTX_TOKEN_STRING)
        fail(d, "expected %s, but found a string", what);
    else
        fail(d, "expected %s, but found '%.*s'", what, SPAN_ARGUMENTS(found->text));
}

void fail_with(Decoder *d, const PtxProblem *problem)
{
    if (d->source.memory.out_of_memory)
        checked(d, NULL);
    if (!*problem->reason) {
        fail_expecting(d, problem->expected, &problem->found);
    } else if (!has_failed(d)) {
        move_to(d, problem->found.text.start);
        fail(d, "%s", problem->reason);
    }
}

const PtxStatement *next_statement(Decoder *d)
{
    if (has_failed(d))
        return NULL;
    const PtxStatement *statement = ptx_next_statement(&d->source.parser);
    move_to(d, ptx_position(&d->source.parser));
    if (statement->problem)
        fail_with(d, statement->problem);
    return has_failed(d) ? NULL : statement;
}

void remember(Decoder *d, Arena *arena, Table *table, uint64_t number, Span name, uintptr_t value)
{
    if (value && table_set(arena, table, number, name, value) < 0)
        checked(d, NULL);
}

void *program_copy(Decoder *d, const void *bytes, size_t size)
{
    return checked(d, arena_copy(&d->program->memory, bytes, size));
}

void evaluate_with(Draft *draft, Evaluator *evaluate)
{
    draft->in.run = run_evaluator;
    draft->in.evaluate = evaluate;
}

void emit(Decoder *d, const Draft *draft)
{
    Body *body = &d->body;
    size_t count = draft->in.operand_count;
    Slot *slots = checked(d, LIST_EXTEND(&body->memory, body->operands, count));
    Instruction *in = slots ? checked(d, LIST_APPEND(&body->memory, body->code)) : NULL;
    if (!in)
        return;
    memcpy(slots, draft->operands, count * sizeof *slots);
    *in = draft->in;
    in->first_operand = (uint32_t)(body->operands.count - count);
    in->location = body->location;
    in->is_unplaced = body->is_unplaced;
    in->is_pure = in->run == run_evaluator;
    in->ptx_line = d->line;
}
