/* The structs and constants of ELF files and of ar archives. */
#ifndef CX_OS_BINARY_FORMATS_H
#define CX_OS_BINARY_FORMATS_H

#include <ar.h>
#include <elf.h>

#endif
