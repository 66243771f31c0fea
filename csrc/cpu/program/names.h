/* The names that the source has for a program's symbols. */
#ifndef CUDA_EXT_CPU_PROGRAM_NAMES_H
#define CUDA_EXT_CPU_PROGRAM_NAMES_H

enum { MAX_SPELLED_NAME = 200 };

/* Of a mangled name, the namespaces and the name, with no types and no enclosing function. Any
 * other stays as it is. Returns `room`. */
const char *source_name(const char *symbol, char room[MAX_SPELLED_NAME]);

#endif
