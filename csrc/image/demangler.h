/* libstdc++'s demangler, within bounds. It has none of its own: references to earlier parts let a
 * short name stand for an exponentially long one, and version 12 never returns from some malformed
 * dependent names. */
#ifndef CUDA_EXT_IMAGE_DEMANGLER_H
#define CUDA_EXT_IMAGE_DEMANGLER_H

/* The caller frees the result. NULL if the name cannot be demangled. */
char *image_run_demangler(const char *mangled);

#endif
