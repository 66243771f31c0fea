#include "image/demangler.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/duration.h"
#include "base/text.h"
#include "os/lock.h"
#include "os/time_limit.h"

enum {
    MAX_MANGLED_LENGTH = 1024, /* libstdc++ refuses longer names */
    MAX_LENGTH = 1 << 18,
    MAX_STOPS = 16, /* in the life of the process, since each loses a few megabytes */
};
#define TIME_LIMIT (50 * MILLISECOND) /* real names take some microseconds */

static Library *library;
static char *(*cxa_demangle)(const char *, char *, size_t *, int *);
static atomic_int stops;

static void open_demangler(void)
{
    library = library_open("libstdc++.so.6");
    if (library)
        *(void **)&cxa_demangle = library_symbol(library, "__cxa_demangle");
}

/* True of most names: there is no dependent name, and each reference could double the length. */
static bool needs_no_limit(const char *name)
{
    uint64_t length = strlen(name), bound = length;
    for (const char *at = name; *at && bound <= MAX_LENGTH; at++) {
        if (*at == 'S' || *at == 'T')
            bound *= at[1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_' ? 2 : 1;
        else if ((*at == 'D' || *at == 's') && at[1] == 'p') /* a pack expansion */
            bound *= length;
    }
    return bound <= MAX_LENGTH && !strstr(name, "sr");
}

struct request {
    const char *mangled;
    char *text;
};

static void demangle(void *argument)
{
    struct request *request = argument;
    int status;
    request->text = cxa_demangle(request->mangled, NULL, NULL, &status);
}

char *image_run_demangler(const char *mangled)
{
    static Once once = ONCE_INIT;
    run_once(&once, open_demangler);
    struct request request = {mangled, NULL};
    if (!cxa_demangle || strlen(mangled) > MAX_MANGLED_LENGTH)
        return NULL;
    if (needs_no_limit(mangled))
        demangle(&request);
    else if (stops < MAX_STOPS &&
             call_with_time_limit(demangle, &request, library, TIME_LIMIT) == CALL_STOPPED)
        stops++;
    /* So that the answer does not depend on the machine's speed. */
    if (request.text && strlen(request.text) > MAX_LENGTH) {
        free(request.text);
        return NULL;
    }
    return request.text;
}
