#include "cpu/decode/cursor.h"

void begin_operands(Decoder *d)
{
    bool has_problem = false;
    d->operands.count = d->next_operand = 0;
    for (bool more = true; more;) {
        PtxOperand *operand = checked(d, LIST_APPEND(&d->memory, d->operands));
        if (!operand)
            return;
        more = ptx_next_operand(&d->source.parser, operand);
        if (!operand->problem)
            continue;
        if (!has_problem)
            d->problem = *operand->problem;
        operand->problem = has_problem ? NULL : &d->problem;
        has_problem = true;
    }
}

PtxOperand *peek_operand(Decoder *d)
{
    if (has_failed(d))
        d->next_operand = d->operands.count - 1;
    return &d->operands.items[d->next_operand];
}

static PtxOperand *last_taken(const Decoder *d)
{
    return d->next_operand && !has_failed(d) ? &d->operands.items[d->next_operand - 1] : NULL;
}

static void advance(Decoder *d)
{
    const PtxOperand *operand = peek_operand(d);
    if (operand->kind == PTX_END_OF_OPERANDS)
        return;
    move_to(d, operand->token.text.start);
    d->next_operand++;
}

static void fail_at(Decoder *d, const char *expected, char found)
{
    fail(d, "expected %s, but found '%c'", expected, found);
}

void fail_after_operand(Decoder *d, const char *expected)
{
    const PtxOperand *last = last_taken(d), *next = peek_operand(d);
    if (last && last->selectors.length)
        fail(d, "expected %s, but found '.%.*s'", expected, SPAN_ARGUMENTS(peek_selector(d)));
    else if (last && (last->has_index || last->has_offset))
        fail_at(d, expected, last->has_index ? '[' : (int64_t)last->value < 0 ? '-' : '+');
    else if (next->separator)
        fail_at(d, expected, next->separator);
    else
        fail_expecting(d, expected, &next->token);
}

/* Checks that the operand before is used up, and what separates it from the next. */
static PtxOperand *pass_separator(Decoder *d, char separator, const char *expected)
{
    const PtxOperand *last = last_taken(d);
    if ((last && (last->selectors.length || last->has_index || last->has_offset)) ||
        peek_operand(d)->separator != separator)
        fail_after_operand(d, expected);
    return peek_operand(d);
}

static PtxOperand *pass_comma(Decoder *d)
{
    const PtxOperand *last = last_taken(d);
    return last && last->kind != PTX_OPEN ? pass_separator(d, ',', "','") : peek_operand(d);
}

void end_operands(Decoder *d)
{
    const PtxOperand *end = pass_separator(d, 0, "';'");
    if (end->kind != PTX_END_OF_OPERANDS || end->token.punctuator != ';')
        fail_expecting(d, "';'", &end->token);
    else if (end->depth)
        fail_expecting(d, "'}'", &end->token);
}

void skip_operands(Decoder *d)
{
    for (size_t i = 0; i < d->operands.count; i++) { /* a bad number is bad in any instruction */
        const PtxProblem *problem = d->operands.items[i].problem;
        if (problem && !problem->expected && problem->found.kind == PTX_TOKEN_NUMBER)
            fail_with(d, problem);
    }
    PtxOperand *end = &d->operands.items[d->operands.count - 1];
    end->separator = 0;
    d->operands.items[0] = *end;
    d->operands.count = 1;
    d->next_operand = 0;
}

bool more_operands(Decoder *d)
{
    return !has_failed(d) && peek_operand(d)->separator == ',';
}

size_t commas_ahead(Decoder *d)
{
    size_t count = 0;
    for (size_t i = d->next_operand; i < d->operands.count; i++)
        count += d->operands.items[i].separator == ',';
    return count;
}

PtxOperand *take_operand(Decoder *d, const char *expected)
{
    PtxOperand *operand = pass_comma(d);
    if (operand->kind == PTX_END_OF_OPERANDS || operand->kind >= PTX_OPEN)
        fail_expecting(d, expected, &operand->token);
    advance(d);
    if (operand->problem)
        fail_with(d, operand->problem);
    if (operand->sign)
        fail_at(d, expected, operand->sign);
    if (operand->kind == PTX_NAME && operand->extent.length != operand->token.text.length)
        fail(d, "generic() can stand only in an initialiser");
    return has_failed(d) ? peek_operand(d) : operand;
}

Span take_name(Decoder *d)
{
    const PtxOperand *next = pass_comma(d);
    if (next->kind != PTX_NAME)
        fail_expecting(d, "a name", &next->token);
    return take_operand(d, "a name")->token.text;
}

uint64_t take_integer(Decoder *d)
{
    const PtxOperand *operand = take_operand(d, "a number");
    if (operand->kind == PTX_NAME)
        fail_expecting(d, "a number", &operand->token);
    else if (operand->kind != PTX_INTEGER)
        fail(d, "expected an integer, but found a floating-point number");
    return has_failed(d) ? 0 : operand->value;
}

Span peek_selector(const Decoder *d)
{
    const PtxOperand *last = last_taken(d);
    if (!last || !last->selectors.length)
        return span_of("");
    Span rest = ptx_without_dot(last->selectors);
    const char *dot = memchr(rest.start, '.', rest.length);
    return dot ? (Span){rest.start, (size_t)(dot - rest.start)} : rest;
}

Span take_selector(Decoder *d)
{
    Span selector = peek_selector(d);
    if (selector.length) {
        Span *all = &last_taken(d)->selectors;
        *all = (Span){span_end(selector), all->length - selector.length - 1};
    }
    return selector;
}

bool accept_group(Decoder *d, char bracket)
{
    const PtxOperand *next = pass_comma(d);
    bool found = next->kind == PTX_OPEN && next->token.punctuator == bracket;
    if (found)
        advance(d);
    return found;
}

void open_group(Decoder *d, char bracket)
{
    if (!accept_group(d, bracket))
        fail_expecting(d, (char[]){'\'', bracket, '\'', 0}, &peek_operand(d)->token);
}

bool is_at_end_of_group(Decoder *d)
{
    return peek_operand(d)->kind == PTX_CLOSE;
}

void close_group(Decoder *d, char bracket)
{
    const char quoted[] = {'\'', bracket, '\'', 0};
    const PtxOperand *next = pass_separator(d, 0, quoted);
    if (next->kind != PTX_CLOSE || next->token.punctuator != bracket)
        fail_expecting(d, quoted, &next->token);
    advance(d);
}

bool accept_second_output(Decoder *d)
{
    PtxOperand *next = peek_operand(d);
    bool found = next->separator == '|';
    if (found)
        next->separator = ',';
    return found;
}
