/* Shared libraries, opened at run time. */
#ifndef CX_OS_LIBRARY_H
#define CX_OS_LIBRARY_H

#include <stdbool.h>

typedef struct Library Library;

/* Its symbols stay out of the global scope. NULL on failure. */
Library *library_open(const char *name);
/* Why this thread's `library_open` has just failed. Ask once. */
const char *library_error(void);
/* Whether `error` says that `name` itself is missing, rather than broken or short of a dependency.
 */
bool library_is_missing(const char *name, const char *error);
/* NULL if there is none. */
void *library_symbol(Library *library, const char *name);
void library_close(Library *library);

#endif
