/* A file's text as a string. setup.py builds the sources that use this without link-time
 * optimisation, so that the assembler finds the file on the include path. */
#ifndef CX_BASE_EMBED_H
#define CX_BASE_EMBED_H

#define EMBED_TEXT(name, path)                                                                     \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ":\n"              \
            ".incbin \"" path "\"\n.byte 0\n.popsection");                                         \
    extern __attribute__((visibility("hidden"))) const char name[]

#endif
