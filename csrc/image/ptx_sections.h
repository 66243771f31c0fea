/* Assembles the DWARF that PTX carries as `.section` data. */
#ifndef CUDA_EXT_IMAGE_PTX_SECTIONS_H
#define CUDA_EXT_IMAGE_PTX_SECTIONS_H

#include "image/readers.h"
#include "ptx/parser.h"

/* A label's offset, still to be added to or taken from a value. */
struct section_fixup {
    enum dwarf_section section;
    size_t offset, size;
    Span label;
    bool subtracts;
};

struct ptx_sections {
    LIST(uint8_t) data[DWARF_SECTION_COUNT];
    LIST(struct section_fixup) fixups;
    Table labels; /* to one more than the offset */
};

/* Takes the data of the section that the parser has just found. */
int image_read_ptx_section(struct ptx_sections *sections, Arena *arena, PtxParser *parser,
                           Span name);
void image_finish_ptx_sections(struct ptx_sections *sections, struct dwarf_sections *dwarf);

#endif
