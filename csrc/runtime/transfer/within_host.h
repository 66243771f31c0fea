/* What the host does alone. These return 0, -1 or DECLINED. */
#ifndef CX_RUNTIME_TRANSFER_WITHIN_HOST_H
#define CX_RUNTIME_TRANSFER_WITHIN_HOST_H

#include "runtime/transfer/copy.h"
#include "runtime/transfer/host_pass.h"

/* For pinned and managed memory, which the host reaches itself once the work on it is over. */
int copy_within_host(const Region *region, const HostSide *host, bool uploads);
/* Tries the conversion of an upload on every value. */
int check_upload(const HostSide *host);

#endif
