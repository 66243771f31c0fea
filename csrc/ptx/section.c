#include "ptx/section.h"

/* Nearly all of the data is lines like `.b8 102,111,0`, which are read here without tokens. Stops
 * before the first line that is anything else, and returns how many bytes there were. */
static size_t read_plain_lines(PtxLexer *lexer, PtxSection *section)
{
    enum { LONGEST_LINE = 256 };
    const char *line = lexer->token.text.start;
    size_t total = 0;
    while (lexer->end - line > LONGEST_LINE + 4 && memcmp(line, ".b8 ", 4) == 0 &&
           total + LONGEST_LINE <= sizeof section->bytes) {
        size_t count = total;
        const char *at = line + 3;
        do {
            unsigned value = 0;
            const char *first = ++at;
            while (at < first + 3 && is_digit(*at))
                value = 10 * value + (unsigned)(*at++ - '0');
            if (at == first || (*first == '0' && at > first + 1)) /* not a decimal number */
                at = line;
            section->bytes[count++] = (uint8_t)value;
        } while (*at == ',' && at - line < LONGEST_LINE - 4);
        if (at[0] != '\n' || at[1] != '.')
            break;
        total = count;
        line = at + 1;
    }
    if (total)
        ptx_seek(lexer, line);
    return total;
}

static void begin_value(PtxLexer *lexer, PtxSection *section, size_t size)
{
    section->size = size;
    section->sum = 0;
    section->has_more_terms = true;
    section->subtracts = ptx_accept_char(lexer, '-');
}

/* Reads up to the next name among the terms, or else to the end of the value. The name of a section
 * counts as zero. */
static void continue_value(PtxLexer *lexer, PtxSection *section, PtxDatum *datum)
{
    datum->size = section->size;
    while (section->has_more_terms) {
        PtxToken term = lexer->token;
        uint64_t number = 0;
        if (term.kind == PTX_TOKEN_NAME || term.kind == PTX_TOKEN_DIRECTIVE)
            ptx_advance(lexer);
        else
            number = ptx_expect_integer(lexer, UINT64_MAX);
        datum->subtracts = section->subtracts;
        section->sum += section->subtracts ? -number : number;
        section->subtracts = ptx_accept_char(lexer, '-');
        section->has_more_terms = section->subtracts || ptx_accept_char(lexer, '+');
        if (term.kind == PTX_TOKEN_NAME) {
            datum->kind = PTX_DATA_REFERENCE;
            datum->name = term.text;
            return;
        }
    }
    for (size_t i = 0; i < section->size; i++)
        section->bytes[i] = (uint8_t)(section->sum >> 8 * i);
    if (ptx_accept_char(lexer, ','))
        begin_value(lexer, section, section->size);
    else
        section->size = 0;
}

bool ptx_read_datum(PtxLexer *lexer, PtxSection *section, PtxDatum *datum)
{
    *datum = (PtxDatum){.kind = PTX_DATA_BYTES, .bytes = section->bytes};
    if (section->size) {
        continue_value(lexer, section, datum);
    } else if (ptx_has_stopped(lexer) || lexer->token.punctuator == '}') {
        return false;
    } else if (lexer->token.kind == PTX_TOKEN_NAME) {
        datum->kind = PTX_DATA_LABEL;
        datum->name = ptx_advance(lexer);
        if (!ptx_accept_char(lexer, ':'))
            ptx_expected(lexer, "':' after a label");
    } else if (!(datum->size = read_plain_lines(lexer, section))) {
        int width = span_position(lexer->token.text, ".b8 .b16 .b32 .b64");
        if (width < 0) {
            ptx_expected(lexer, "section data or '}'");
            return false;
        }
        ptx_advance(lexer);
        begin_value(lexer, section, (size_t)1 << width);
        continue_value(lexer, section, datum);
    }
    return !lexer->has_failed;
}

void ptx_skip_section(PtxLexer *lexer, PtxSection *section)
{
    /* The next brace is the one, unless a comment or string might hold it. */
    const char *at = lexer->token.text.start, *close = memchr(at, '}', (size_t)(lexer->end - at));
    size_t length = close ? (size_t)(close - at) : 0;
    if (close && !memchr(at, '/', length) && !memchr(at, '"', length) && !memchr(at, '#', length))
        ptx_seek(lexer, close);
    while (!ptx_has_stopped(lexer) && lexer->token.punctuator != '}')
        ptx_advance(lexer);
    if (!ptx_accept_char(lexer, '}'))
        ptx_expected(lexer, "the '}' of a section");
    section->is_open = false;
    section->size = 0;
}
