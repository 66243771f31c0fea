/* The one pass that a transfer makes over its host array: strides, byte order and conversion. */
#ifndef CX_RUNTIME_TRANSFER_HOST_PASS_H
#define CX_RUNTIME_TRANSFER_HOST_PASS_H

#include <fenv.h>

#include "base/conversion.h"
#include "runtime/transfer/host_copy.h"

/* What a transfer returns if its conversion has declined. */
enum { DECLINED = 1 };

typedef struct {
    Layout layout;
    size_t swap;                  /* as for host_gather */
    const Conversion *conversion; /* or NULL */
    bool only_checks;             /* the conversion's results are dropped */
} HostSide;

/* Whether its conversion may meet a value that does not fit, which must then change nothing. */
bool host_side_may_overflow(const HostSide *host);

/* Between the host array and packed elements of the device's format. */
typedef struct {
    HostArray array;
    size_t nbytes; /* packed */
    bool gathers, only_checks;
    const Conversion *conversion;
    fenv_t rounding; /* of the calling thread, for a conversion */
} HostPass;

void host_pass_init(HostPass *pass, const HostSide *host, bool gathers);
/* Whether the host array is just the packed bytes. */
bool host_pass_is_plain(const HostPass *pass);
/* As host_array_grain. */
size_t host_pass_grain(const HostPass *pass);
/* The most bytes up to `limit`, a power of two, at which parts may be cut. */
size_t host_pass_cut(const HostPass *pass, size_t limit);
/* `part` holds the packed bytes [begin, end). False if the conversion declines. Thread-safe. */
bool host_pass_run(const HostPass *pass, char *part, size_t begin, size_t end, CacheUse use);

#endif
