/* Assembles the DWARF that PTX carries as `.section` data. */
#ifndef CUDA_EXT_IMAGE_PTX_SECTIONS_H
#define CUDA_EXT_IMAGE_PTX_SECTIONS_H

#include "image/ptx_lexer.h"
#include "image/readers.h"

/* A label's offset, still to be added to or taken from a value. */
struct section_fixup {
    enum dwarf_section section;
    size_t offset, size;
    const char *label;
    size_t label_length;
    bool subtracts;
};

struct ptx_sections {
    IMAGE_LIST(uint8_t) data[DWARF_SECTION_COUNT];
    IMAGE_LIST(struct section_fixup) fixups;
    struct image_table labels; /* to one more than the offset */
};

/* Reads one section; the lexer is past `.section`. */
int image_read_ptx_section(struct ptx_sections *sections, struct lexer *lexer);
void image_finish_ptx_sections(struct ptx_sections *sections, struct dwarf_sections *dwarf);

#endif
