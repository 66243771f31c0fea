#include "ptx/operand.h"

#include "ptx/constant.h"
#include "ptx/declaration.h"

static inline bool is_at_end(const PtxLexer *lexer, const PtxOperandList *list)
{
    char punctuator = lexer->token.punctuator;
    if (ptx_has_stopped(lexer) || (punctuator == ';' && (list->is_in_body || !list->depth)))
        return true;
    if (list->depth)
        return false;
    if (list->kind == PTX_LIST_UNKNOWN && !list->is_in_body)
        return ptx_is_at_top_level_statement(lexer);
    return (punctuator == '}' && list->is_in_body) ||
           (punctuator == ',' && list->kind == PTX_LIST_INITIALISER);
}

static void read_name(PtxLexer *lexer, const PtxOperandList *list, PtxOperand *operand)
{
    operand->kind = PTX_NAME;
    operand->token = lexer->token;
    operand->extent = ptx_advance(lexer);
    if (span_is(operand->extent, "generic") && ptx_accept_char(lexer, '(')) {
        if (lexer->token.kind == PTX_TOKEN_NAME)
            operand->token = lexer->token;
        ptx_expect_name(lexer);
        ptx_expect_char(lexer, "')'");
        operand->extent.length = (size_t)(lexer->consumed - operand->extent.start);
    }
    if (lexer->token.kind == PTX_TOKEN_DIRECTIVE && list->kind != PTX_LIST_UNKNOWN) {
        operand->selectors = ptx_advance(lexer);
        while (lexer->token.kind == PTX_TOKEN_DIRECTIVE &&
               lexer->token.text.start == lexer->consumed)
            operand->selectors.length += ptx_advance(lexer).length;
    }
    if ((operand->has_index = ptx_accept_char(lexer, '['))) {
        operand->index = ptx_read_integer(lexer);
        ptx_expect_char(lexer, "']'");
    }
    if ((operand->has_offset = lexer->token.punctuator == '+' || lexer->token.punctuator == '-'))
        operand->value = ptx_read_integer(lexer);
}

/* After the parenthesis in 0xFF00(value). */
static void read_masked(PtxLexer *lexer, const PtxOperandList *list, PtxOperand *operand)
{
    uint64_t mask = operand->value;
    operand->has_mask = true;
    operand->shift = mask ? (uint8_t)__builtin_ctzll(mask) : 0;
    operand->value = 0;
    if (mask >> operand->shift != 0xFF)
        ptx_fail(lexer, "a mask in an initialiser must select one byte");
    if (ptx_is_symbol(&lexer->token))
        read_name(lexer, list, operand);
    else
        operand->value = ptx_read_integer(lexer);
    ptx_expect_char(lexer, "')'");
}

static bool is_at_signed_name(const PtxLexer *lexer)
{
    if (lexer->token.punctuator != '!' && lexer->token.punctuator != '-')
        return false;
    PtxToken next;
    ptx_scan(span_end(lexer->token.text), lexer->end, &next);
    return ptx_is_symbol(&next);
}

static void read_value(PtxLexer *lexer, const PtxOperandList *list, PtxOperand *operand)
{
    if (is_at_signed_name(lexer))
        operand->sign = *ptx_advance(lexer).start;
    if (ptx_is_symbol(&lexer->token)) {
        read_name(lexer, list, operand);
        return;
    }
    PtxConstant constant = ptx_read_constant(lexer);
    operand->kind = constant.kind;
    operand->value = constant.bits;
    if (list->kind == PTX_LIST_INITIALISER && ptx_accept_char(lexer, '('))
        read_masked(lexer, list, operand);
}

static void blame(PtxLexer *lexer, PtxOperand *operand, const char *expected)
{
    lexer->problem = (PtxProblem){.found = operand->token, .expected = expected};
    operand->problem = &lexer->problem;
}

static void read_item(PtxLexer *lexer, PtxOperandList *list, PtxOperand *operand)
{
    char punctuator = lexer->token.punctuator;
    bool is_call = list->kind == PTX_LIST_CALL;
    if (punctuator == '{' || punctuator == '[' || (punctuator == '(' && is_call)) {
        operand->kind = PTX_OPEN;
        list->depth += punctuator == '{';
    } else if (punctuator == '}' || punctuator == ']' || (punctuator == ')' && is_call)) {
        operand->kind = PTX_CLOSE;
        list->depth -= punctuator == '}' && list->depth;
    } else {
        const char *start = lexer->token.text.start;
        read_value(lexer, list, operand);
        if (!lexer->has_failed)
            return;
        operand->problem = &lexer->problem;
        ptx_resume(lexer);
        if (lexer->token.text.start != start)
            return;
    }
    ptx_advance(lexer);
}

bool ptx_read_next_name(PtxLexer *lexer, PtxOperandList *list, Span *name)
{
    while (!is_at_end(lexer, list)) {
        char punctuator = lexer->token.punctuator;
        bool is_name = lexer->token.kind == PTX_TOKEN_NAME;
        *name = ptx_advance(lexer);
        if (is_name)
            return true;
        list->commas += punctuator == ',' && list->depth == 1;
        list->depth += punctuator == '{';
        list->depth -= punctuator == '}' && list->depth;
    }
    list->kind = PTX_LIST_CLOSED;
    return false;
}

void ptx_read_operand(PtxLexer *lexer, PtxOperandList *list, PtxOperand *operand)
{
    *operand = (PtxOperand){.depth = list->depth};
    bool has_ended = is_at_end(lexer, list);
    if (!has_ended && list->needs_separator &&
        (lexer->token.punctuator == ',' || lexer->token.punctuator == '|')) {
        operand->separator = *ptx_advance(lexer).start;
        has_ended = is_at_end(lexer, list);
    }
    operand->token = lexer->token;
    if (has_ended)
        list->kind = PTX_LIST_CLOSED;
    else
        read_item(lexer, list, operand);
    bool closes = has_ended || operand->kind == PTX_CLOSE;
    if (closes && operand->separator)
        blame(lexer, operand, "an operand");
    else if (!closes && list->needs_separator && !operand->separator)
        blame(lexer, operand, "','");
    list->needs_separator = operand->kind != PTX_OPEN;
}
