/* Shared libraries, opened at run time. */
#ifndef CX_OS_LIBRARY_H
#define CX_OS_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>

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

/* A symbol, and where in a table its address goes. A list of them ends with a NULL name. */
typedef struct {
    const char *name;
    size_t offset;
} LibraryEntry;

/* Opens the library and fills `table` with what `find` gives for each entry. If any is missing it
 * returns NULL, and says why in `reason`. */
Library *library_open_table(const char *name, const LibraryEntry *entries,
                            void *(*find)(Library *, const char *), void *table, char *reason,
                            size_t reason_size);

#endif
