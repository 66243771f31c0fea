/* Captures what any thread writes to the C library's `stdout`.
 *
 * It is that variable which is replaced, and not the file descriptor, which notebooks and test
 * runners move about themselves. Any thread may call these functions. A forked child is not
 * captured, and at exit the text that nobody took goes to the real standard output. */
#ifndef CX_OS_STDOUT_CAPTURE_H
#define CX_OS_STDOUT_CAPTURE_H

#include <stddef.h>

/* Each does nothing if it is repeated. If the system refuses a capture, output goes where it did.
 */
void stdout_capture_begin(void);
void stdout_capture_end(void);
/* The text since the last call, during a capture or after it, for the caller to free. NULL if there
 * is none. */
char *stdout_capture_take(size_t *length);

/* Also flushes. It is safe while another thread begins or ends a capture. */
void stdout_write(const char *text, size_t length);

#endif
