/* Reads what is between the braces of a .section, which is where PTX carries its DWARF. */
#ifndef CX_PTX_SECTION_H
#define CX_PTX_SECTION_H

#include "ptx/lexer.h"

typedef struct {
    bool is_open;
    /* The value being read, which is a sum of terms. */
    size_t size; /* 0 between lines */
    uint64_t sum;
    bool has_more_terms, subtracts;
    uint8_t bytes[4096];
} PtxSection;

/* Returns false at the end of the section, or at a problem. */
bool ptx_read_datum(PtxLexer *lexer, PtxSection *section, PtxDatum *datum);
/* Goes past the closing brace, whatever comes before it. */
void ptx_skip_section(PtxLexer *lexer, PtxSection *section);

#endif
