/* Holds what kernels print until the host waits. As on a GPU, once it is full the oldest output
 * is lost. Safe to call from several threads. */
#ifndef CX_CPU_SERVICES_PRINT_BUFFER_H
#define CX_CPU_SERVICES_PRINT_BUFFER_H

#include <stddef.h>

typedef struct PrintBuffer PrintBuffer;

PrintBuffer *print_buffer_create(size_t capacity);
void print_buffer_destroy(PrintBuffer *buffer);
int print_buffer_append(PrintBuffer *buffer, const char *text, size_t length);
/* Empties it. The caller frees the text, which is NULL if there is none. */
char *print_buffer_take(PrintBuffer *buffer, size_t *length);

#endif
