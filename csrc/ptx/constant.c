#include "ptx/constant.h"

#include <stdio.h>
#include <stdlib.h>

/* strtod expects the locale's decimal point, so 1.25e3 is given to it as 125e1. */
static bool read_fraction(Span text, uint64_t *bits)
{
    char digits[160];
    size_t count = 0, at = 0;
    long long scale = 0;
    if (text.length >= 128)
        return false;
    for (; at < text.length && is_digit(text.start[at]); at++)
        digits[count++] = text.start[at];
    if (at < text.length && text.start[at] == '.')
        for (at++; at < text.length && is_digit(text.start[at]); at++, scale--)
            digits[count++] = text.start[at];
    if (count == text.length) /* an integer, too large to be read as one */
        return false;
    if (at < text.length) {
        if ((text.start[at++] | ' ') != 'e' || at == text.length)
            return false;
        bool is_negative = text.start[at] == '-';
        at += is_negative || text.start[at] == '+';
        uint64_t exponent;
        if (!span_to_digits((Span){text.start + at, text.length - at}, 10, &exponent))
            return false;
        exponent = exponent < INT16_MAX ? exponent : INT16_MAX;
        scale += is_negative ? -(long long)exponent : (long long)exponent;
    }
    (void)snprintf(digits + count, sizeof digits - count, "e%lld", scale);
    double value = strtod(digits, NULL);
    memcpy(bits, &value, sizeof value);
    return true;
}

static bool read_literal(Span text, PtxConstant *value)
{
    int prefix = text.length > 2 && text.start[0] == '0' ? text.start[1] | ' ' : 0;
    if (prefix == 'f' || prefix == 'd') {
        value->kind = prefix == 'f' ? PTX_FLOAT32 : PTX_FLOAT64;
        return text.length == (prefix == 'f' ? 10U : 18U) &&
               span_to_digits((Span){text.start + 2, text.length - 2}, 16, &value->bits);
    }
    if (ptx_to_integer(text, &value->bits))
        return true;
    value->kind = PTX_FLOAT64;
    return read_fraction(text, &value->bits);
}

static uint64_t integer_of(PtxLexer *lexer, PtxConstant constant)
{
    if (constant.kind != PTX_INTEGER)
        ptx_fail(lexer, "expected an integer, but found a floating-point number");
    return constant.bits;
}

static PtxConstant read_binary(PtxLexer *lexer, int lowest, unsigned depth);

static PtxConstant read_unary(PtxLexer *lexer, unsigned depth)
{
    PtxConstant value = {.kind = PTX_INTEGER};
    if (++depth > PTX_MAX_NESTING) {
        ptx_fail(lexer, "an expression is nested more than %d deep", PTX_MAX_NESTING);
    } else if (lexer->token.kind == PTX_TOKEN_NUMBER) {
        if (!read_literal(lexer->token.text, &value))
            ptx_fail(lexer, "a number is malformed or too large");
        ptx_advance(lexer);
    } else if (ptx_accept_char(lexer, '-')) {
        value = read_unary(lexer, depth);
        if (value.kind == PTX_INTEGER)
            value.bits = -value.bits;
        else
            value.bits ^= UINT64_C(1) << (value.kind == PTX_FLOAT32 ? 31 : 63);
    } else if (ptx_accept_char(lexer, '+')) {
        value = read_unary(lexer, depth);
    } else if (ptx_accept_char(lexer, '~')) {
        value.bits = ~integer_of(lexer, read_unary(lexer, depth));
    } else if (ptx_accept_char(lexer, '!')) {
        value.bits = !integer_of(lexer, read_unary(lexer, depth));
    } else if (ptx_accept_char(lexer, '(')) {
        value = read_binary(lexer, 1, depth);
        ptx_expect_char(lexer, "')'");
    } else if (ptx_accept(lexer, "WARP_SZ")) {
        value.bits = PTX_WARP_SIZE;
    } else {
        ptx_expected(lexer, "a number");
    }
    return value;
}

/* 0 if the punctuator is no binary operator. */
static int precedence(char punctuator)
{
    static const uint8_t levels[128] = {['|'] = 1, ['^'] = 2, ['&'] = 3, ['<'] = 4, ['>'] = 4,
                                        ['+'] = 5, ['-'] = 5, ['*'] = 6, ['/'] = 6, ['%'] = 6};
    return levels[(unsigned char)punctuator];
}

static uint64_t apply(PtxLexer *lexer, char punctuator, uint64_t a, uint64_t b)
{
    switch (punctuator) {
    case '|':
        return a | b;
    case '^':
        return a ^ b;
    case '&':
        return a & b;
    case '<':
        return a << (b & 63);
    case '>':
        return (uint64_t)((int64_t)a >> (b & 63));
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    default:
        break;
    }
    if (!b) {
        ptx_fail(lexer, "a constant is divided by zero");
        return 0;
    }
    if (punctuator == '%')
        return a % b;
    return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static PtxConstant read_binary(PtxLexer *lexer, int lowest, unsigned depth)
{
    PtxConstant left = read_unary(lexer, depth);
    for (int level; (level = precedence(lexer->token.punctuator)) >= lowest;) {
        char punctuator = *ptx_advance(lexer).start;
        if (punctuator == '<' || punctuator == '>')
            ptx_expect_char(lexer, punctuator == '<' ? "'<'" : "'>'");
        uint64_t right = integer_of(lexer, read_binary(lexer, level + 1, depth));
        left.bits = apply(lexer, punctuator, integer_of(lexer, left), right);
    }
    return left;
}

PtxConstant ptx_read_constant(PtxLexer *lexer)
{
    return read_binary(lexer, 1, 0);
}

uint64_t ptx_read_integer(PtxLexer *lexer)
{
    return integer_of(lexer, ptx_read_constant(lexer));
}
