/* What the system knows of a file that changes when the file does. */
#ifndef CX_OS_FILE_STAMP_H
#define CX_OS_FILE_STAMP_H

#include <stddef.h>
#include <stdint.h>

enum { FILE_ABSENT, FILE_REGULAR, FILE_FOLDER, FILE_OTHER };

/* A folder, or a path that is absent, has only its kind; the rest is zero. */
typedef struct {
    int64_t kind, inode, size, modified_ns, changed_ns;
} FileStamp;

/* The paths follow one another, each with its NUL. `stamps` receives a FileStamp for each, and need
 * not be aligned. It is quickest when the paths of a folder are together. */
void stamp_files(const char *paths, size_t count, void *stamps);

#endif
