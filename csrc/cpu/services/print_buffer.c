#include "cpu/services/print_buffer.h"

#include <stdlib.h>
#include <string.h>

#include "os/lock.h"

typedef struct Record {
    struct Record *next;
    size_t length;
    char text[];
} Record;

struct PrintBuffer {
    Mutex mutex;
    Record *oldest, *newest;
    size_t length; /* of all the text */
    size_t count;
    size_t capacity;
};

PrintBuffer *print_buffer_create(size_t capacity)
{
    PrintBuffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer)
        return NULL;
    mutex_init(&buffer->mutex);
    buffer->capacity = capacity;
    return buffer;
}

static void drop_oldest(PrintBuffer *buffer)
{
    Record *record = buffer->oldest;
    buffer->oldest = record->next;
    buffer->length -= record->length;
    buffer->count--;
    free(record);
}

void print_buffer_destroy(PrintBuffer *buffer)
{
    if (!buffer)
        return;
    while (buffer->oldest)
        drop_oldest(buffer);
    free(buffer);
}

int print_buffer_append(PrintBuffer *buffer, const char *text, size_t length)
{
    Record *record = malloc(sizeof *record + length);
    if (!record)
        return -1;
    record->next = NULL;
    record->length = length;
    memcpy(record->text, text, length);
    mutex_lock(&buffer->mutex);
    while (buffer->oldest &&
           buffer->length + length + (buffer->count + 1) * sizeof *record > buffer->capacity)
        drop_oldest(buffer);
    *(buffer->oldest ? &buffer->newest->next : &buffer->oldest) = record;
    buffer->newest = record;
    buffer->length += length;
    buffer->count++;
    mutex_unlock(&buffer->mutex);
    return 0;
}

char *print_buffer_take(PrintBuffer *buffer, size_t *length)
{
    mutex_lock(&buffer->mutex);
    char *text = buffer->length ? malloc(buffer->length) : NULL;
    *length = 0;
    while (text && buffer->oldest) {
        memcpy(text + *length, buffer->oldest->text, buffer->oldest->length);
        *length += buffer->oldest->length;
        drop_oldest(buffer);
    }
    mutex_unlock(&buffer->mutex);
    return text;
}
