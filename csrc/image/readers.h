/* The readers of each format, as describe.c calls them. */
#ifndef CUDA_EXT_IMAGE_READERS_H
#define CUDA_EXT_IMAGE_READERS_H

#include "image/image.h"

enum dwarf_section { DWARF_INFO, DWARF_ABBREV, DWARF_STR, DWARF_SECTION_COUNT };

struct dwarf_sections {
    struct image_bytes bytes[DWARF_SECTION_COUNT];
};

/* DWARF_SECTION_COUNT for a section that holds nothing about types. */
enum dwarf_section image_dwarf_section(Span name);

bool image_is_ptx(struct image_bytes bytes);
bool image_is_fatbin(struct image_bytes bytes);

/* These two give entries and sizes, and leave source names and types to describe.c. */
int image_read_ptx(struct image *image, struct image_bytes bytes, struct dwarf_sections *dwarf);
int image_read_cubin(struct image *image, struct image_bytes bytes, struct dwarf_sections *dwarf);

int image_outline_ptx(struct image *image, struct image_bytes bytes);

/* Notes that the image uses a function or variable which it does not define. */
int image_note_import(struct image *image, const char *entry);

/* Adds the entries of one or more fatbins in a row. */
int image_read_fatbins(struct image *image, struct image_bytes bytes);
int image_read_object(struct image *image, struct image_bytes bytes);
int image_read_archive(struct image *image, struct image_bytes bytes);

/* Gives types to the kernels and variables whose sizes agree with the DWARF. */
int image_read_dwarf(struct image *image, const struct dwarf_sections *dwarf);

/* Reads a C parameter list. In one that `is_demangled`, no name is a typedef. */
int image_read_params(struct image *image, const char *text, size_t length, bool is_demangled,
                      image_params *params);

#endif
