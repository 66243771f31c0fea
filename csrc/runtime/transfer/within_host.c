#include "runtime/transfer/within_host.h"

#include <stdlib.h>

#include "runtime/order/wait.h"
#include "runtime/transfer/copy_threads.h"

static int check_values(const HostSide *host, void *packed, bool gathers)
{
    HostSide checking = *host;
    checking.only_checks = true;
    return host_side_may_overflow(host) ? shared_pass_run(&checking, packed, gathers) : 0;
}

static int check_and_copy(const HostSide *host, void *packed, bool gathers)
{
    return check_values(host, packed, gathers) ? DECLINED : shared_pass_run(host, packed, gathers);
}

static int copy_through(void *packed, const HostSide *target, const HostSide *source)
{
    return shared_pass_run(source, packed, true) ? DECLINED : check_and_copy(target, packed, false);
}

int copy_within_host(const Region *region, const HostSide *host, bool uploads)
{
    HostSide own = {.layout = region->layout};
    size_t nbytes = layout_count(&own.layout) * own.layout.itemsize;
    if (wait_for_resource(region->resource) < 0)
        return -1;
    if (nbytes == 0)
        return 0;
    bool apart = !layouts_may_overlap(&own.layout, &host->layout);
    bool own_is_packed = apart && layout_is_contiguous(&own.layout),
         host_is_packed = apart && !host->conversion && layout_is_contiguous(&host->layout);
    void *packed = own_is_packed || host_is_packed ? NULL : allocate(nbytes);
    if (!own_is_packed && !host_is_packed && !packed)
        return -1;
    bool is_long = nbytes > LOCKED_HOST_COPY_BYTES;
    void *paused = is_long ? blocking_begin() : NULL;
    int status;
    if (packed) {
        status = uploads ? copy_through(packed, &own, host) : copy_through(packed, host, &own);
    } else if (own_is_packed) {
        status = check_and_copy(host, (void *)own.layout.address, uploads);
    } else {
        own.swap = host->swap;
        status = shared_pass_run(&own, (void *)host->layout.address, !uploads);
    }
    if (is_long)
        blocking_end(paused);
    free(packed);
    return status;
}

int check_upload(const HostSide *host)
{
    void *paused = blocking_begin();
    int status = check_values(host, NULL, true);
    blocking_end(paused);
    return status;
}
