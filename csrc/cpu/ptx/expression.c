/* Constant expressions: C's arithmetic on integers, and signed floating-point literals. */
#include "cpu/ptx/parser.h"

#include "cpu/instructions/formats.h"

static Token parse_binary(Parser *p, int lowest);

static uint64_t integer_of(Parser *p, Token constant)
{
    if (constant.kind != TOKEN_INTEGER)
        parse_error(p, "expected an integer, but found a floating-point number");
    return constant.bits;
}

static Token parse_unary(Parser *p)
{
    Token value = {.kind = TOKEN_INTEGER};
    if (++p->expression_depth > MAX_NESTING) {
        parse_error(p, "an expression is nested more than %d deep", MAX_NESTING);
    } else if (accept_mark(p, '-')) {
        value = parse_unary(p);
        if (value.kind == TOKEN_INTEGER)
            value.bits = -value.bits;
        else
            value.bits ^= UINT64_C(1) << (value.kind == TOKEN_FLOAT32 ? 31 : 63);
    } else if (accept_mark(p, '+')) {
        value = parse_unary(p);
    } else if (accept_mark(p, '~')) {
        value.bits = ~integer_of(p, parse_unary(p));
    } else if (accept_mark(p, '!')) {
        value.bits = !integer_of(p, parse_unary(p));
    } else if (accept_mark(p, '(')) {
        value = parse_binary(p, 1);
        expect_mark(p, ')');
    } else if (accept_word(p, "WARP_SZ")) {
        value.bits = WARP_SIZE;
    } else if (at_token(p, TOKEN_INTEGER) || at_token(p, TOKEN_FLOAT32) ||
               at_token(p, TOKEN_FLOAT64)) {
        value = next_token(p);
    } else {
        parse_expected(p, "a number");
    }
    p->expression_depth--;
    return value;
}

static int precedence(const Parser *p)
{
    static const char *const levels[] = {"|", "^", "&", "<>", "+-", "*/%"};
    for (size_t i = 0; at_token(p, TOKEN_MARK) && i < COUNT_OF(levels); i++)
        if (strchr(levels[i], p->cursor.token.text.start[0]))
            return (int)i + 1;
    return 0;
}

static uint64_t apply(Parser *p, char mark, uint64_t a, uint64_t b)
{
    switch (mark) {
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
        parse_error(p, "a constant is divided by zero");
        return 0;
    }
    if (mark == '%')
        return a % b;
    return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static Token parse_binary(Parser *p, int lowest)
{
    Token left = parse_unary(p);
    for (int level; (level = precedence(p)) >= lowest;) {
        char mark = next_token(p).text.start[0];
        if (mark == '<' || mark == '>')
            expect_mark(p, mark);
        uint64_t right = integer_of(p, parse_binary(p, level + 1));
        left.bits = apply(p, mark, integer_of(p, left), right);
    }
    return left;
}

Token parse_constant(Parser *p)
{
    return parse_binary(p, 1);
}

uint64_t parse_integer(Parser *p)
{
    return integer_of(p, parse_constant(p));
}

uint64_t parse_displacement(Parser *p)
{
    return at_mark(p, '+') || at_mark(p, '-') ? parse_integer(p) : 0;
}

uint64_t constant_as(Parser *p, Token constant, Type type)
{
    if (constant.kind == TOKEN_INTEGER) {
        if (type == TYPE_F32 || type == TYPE_F64)
            return encode_float((double)(int64_t)constant.bits, type, ROUND_NEAREST);
        return constant.bits;
    }
    Type written = constant.kind == TOKEN_FLOAT32 ? TYPE_F32 : TYPE_F64;
    Type wanted = type == TYPE_B32 ? TYPE_F32 : type == TYPE_B64 ? TYPE_F64 : type;
    if (wanted == written)
        return constant.bits;
    if (wanted != TYPE_F32 && wanted != TYPE_F64) {
        parse_error(p, "a floating-point number cannot stand here");
        return 0;
    }
    return encode_float(decode_float(constant.bits, written), wanted, ROUND_NEAREST);
}
